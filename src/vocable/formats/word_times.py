"""Word times from CTM and TextGrid files."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from vocable.formats.praat import read_textgrid
from vocable.formats.tables import read_text
from vocable.values.errors import VocableError
from vocable.values.folders import atomic
from vocable.values.spans import Interval

WordTimes = dict[str, list[Interval]]  # by an utterance's id, or else its file's stem


def read_ctm(path: Path) -> WordTimes:
    """Lines of `recording channel start duration word [confidence]`; `;;` begins a comment."""
    times: WordTimes = defaultdict(list)
    channels: dict[str, str] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith(";;"):
            continue
        try:
            name, channel, start, duration, word, *_ = line.split()
            interval = Interval(float(start), float(start) + float(duration), word)
            if not 0 <= interval.start <= interval.end < math.inf:
                raise ValueError
        except ValueError:
            raise VocableError(f"{path}, line {number}: expected 'recording channel start duration word'") from None
        if channels.setdefault(name, channel) != channel:
            raise VocableError(f"{path}, line {number}: {name} has words in two channels; make each an utterance")
        times[name].append(interval)
    return {name: sorted(words, key=lambda word: word.start) for name, words in times.items()}


def write_ctm(path: Path, times: Mapping[str, Sequence[Interval]]) -> None:
    with atomic(path) as scratch, open(scratch, "w", encoding="utf-8") as file:
        for name, words in times.items():
            file.writelines(f"{name} 1 {word.start:.3f} {word.end - word.start:.3f} {word.label}\n" for word in words)


def _word_tier(path: Path) -> list[Interval]:
    tiers = read_textgrid(path)
    named = [name for name in tiers if "word" in name.lower()] or list(tiers)
    if len(named) != 1:
        raise VocableError(f"{path} needs one interval tier named 'words'; it has {list(tiers)}")
    return tiers[named[0]]


def read_word_times(path: Path) -> WordTimes:
    """Read a CTM file, or a folder with a TextGrid for each recording."""
    if not path.exists():
        raise VocableError(f"the word times {path} are missing")
    if not path.is_dir():
        return read_ctm(path)
    grids = [file for file in sorted(path.rglob("[!.]*")) if file.suffix.lower() == ".textgrid"]
    return {file.stem: _word_tier(file) for file in grids}
