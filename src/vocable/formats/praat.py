"""Praat TextGrids.

Praat reads its long and short forms alike, as a stream of strings and free-standing numbers, and so does this.
praatio, which searches for field names, misreads times such as 5e-05 and labels that contain those names.
"""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from vocable.values.errors import VocableError
from vocable.values.spans import Interval

_TOKEN = re.compile(r'"((?:[^"]|"")*+)"|![^\n]*|(?<![^\s=])([-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?)(?!\S)')


def _tokens(text: str) -> Iterator[str | float]:
    for token in _TOKEN.finditer(text):
        if token[1] is not None:
            yield token[1].replace('""', '"')
        elif token[2]:
            yield float(token[2])


def _parse(tokens: Iterator[str | float]) -> dict[str, list[Interval]]:
    def string() -> str:
        if not isinstance(token := next(tokens, None), str):
            raise ValueError("expected a string")
        return token

    def number() -> float:
        if not isinstance(token := next(tokens, None), float):
            raise ValueError("expected a number")
        return token

    if not string().startswith("ooTextFile") or string() != "TextGrid":
        raise ValueError("not a TextGrid")
    tiers: dict[str, list[Interval]] = {}
    _, _, count = number(), number(), number()
    for place in range(1, int(count) + 1):
        kind, name, _, _, size = string(), string(), number(), number(), int(number())
        if kind == "IntervalTier":
            intervals = [Interval(number(), number(), string().strip()) for _ in range(size)]
            tiers[f"{name} ({place})" if name in tiers else name] = [x for x in intervals if x.label]
        else:
            for _ in range(size):
                number(), string()
    return tiers


def read_textgrid(path: Path) -> dict[str, list[Interval]]:
    """The labelled intervals of each interval tier. A tier that repeats a name gets its number added."""
    # Praat's rule: UTF-16 always begins with its mark.
    is_utf16 = path.read_bytes().startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    try:
        return _parse(_tokens(path.read_text("utf-16" if is_utf16 else "utf-8-sig")))
    except (ValueError, OverflowError) as error:
        raise VocableError(f"{path} cannot be read as a TextGrid: in Praat, save it again as UTF-8 text") from error


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def textgrid_bytes(tiers: Mapping[str, Sequence[Interval]], seconds: float) -> bytes:
    """The long form, in UTF-8. Each tier's intervals are in order and apart; the gaps become empty intervals."""
    end = max(seconds, *(interval.end for intervals in tiers.values() for interval in intervals))
    domain = ["xmin = 0", f"xmax = {end}"]
    lines = [*domain, "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for place, (name, intervals) in enumerate(tiers.items(), 1):
        edges = [0.0, *(time for interval in intervals for time in (interval.start, interval.end)), end]
        labels = [label for interval in intervals for label in ("", interval.label)] + [""]
        filled = [x for x in map(Interval, edges, edges[1:], labels) if x.end > x.start]
        fields = ['class = "IntervalTier"', f"name = {_quoted(name)}", *domain, f"intervals: size = {len(filled)}"]
        for number, x in enumerate(filled, 1):
            own = (f"xmin = {x.start}", f"xmax = {x.end}", f"text = {_quoted(x.label)}")
            fields += [f"intervals [{number}]:", *(f"    {field}" for field in own)]
        lines += [f"    item [{place}]:", *(f"        {field}" for field in fields)]
    # Other readers rely on the space that Praat leaves after each value.
    body = "".join(line + ("\n" if line.endswith(":") else " \n") for line in lines)
    return f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{body}'.encode(errors="replace")
