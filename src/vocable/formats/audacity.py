"""Audacity label files."""

import re
from collections.abc import Iterable
from pathlib import Path

from vocable.formats.tables import read_text
from vocable.values.errors import VocableError
from vocable.values.spans import Interval

_NUMBER = r" *(-?[0-9]+(?:[.,][0-9]*)?) *"
_LABEL_LINE = re.compile(rf"{_NUMBER}\t{_NUMBER}(?:\t(.*))?")


def is_label_file(path: Path) -> bool:
    return bool(re.match(rf"{_NUMBER}\s{_NUMBER}(\s|$)", read_text(path).lstrip()))


def read_labels(path: Path) -> list[Interval]:
    intervals = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip() and not line.startswith("\\"):  # A backslash marks the frequency range of the label above.
            if not (fields := _LABEL_LINE.fullmatch(line)):
                raise VocableError(f"{path}, line {number}: expected a start, an end and a label, with tabs between")
            start, end = (float(time.replace(",", ".")) for time in fields.group(1, 2))
            intervals.append(Interval(start, end, (fields[3] or "").strip()))
    return [interval for interval in intervals if interval.label]


def label_lines(intervals: Iterable[Interval]) -> str:
    in_order = sorted(intervals, key=lambda interval: interval.start)
    return "".join(f"{x.start:.6f}\t{x.end:.6f}\t{' '.join(x.label.split())}\n" for x in in_order)
