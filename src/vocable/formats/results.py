"""Hits as files: one listing, an annotation file for each recording, or a clip for each hit."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import get_args

from vocable.audio.decode import read_audio
from vocable.audio.encode import wav_bytes
from vocable.formats.audacity import label_lines
from vocable.formats.elan import elan_document
from vocable.formats.listings import LISTINGS
from vocable.formats.praat import textgrid_bytes
from vocable.values.defaults import FileFormat
from vocable.values.errors import VocableError
from vocable.values.folders import atomic
from vocable.values.spans import Hit, Interval

_SUFFIXES = {"eaf": ".eaf", "textgrid": ".TextGrid", "audacity": ".txt"}
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)
_NAME_BYTES = 200
Render = Callable[[Path | None], bytes]  # Gives a file's bytes, told the folder that it will lie in if that is known.


def _safe(name: str) -> str:
    """A file name that Windows, macOS and Linux all take."""
    return _UNSAFE.sub("_", name.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore")) or "_"


def _numbered(wanted: Iterable[Path]) -> list[Path]:
    """Keep the names apart, also where letter case makes no difference."""
    taken, names = set(), []
    for name in wanted:
        free, number = name, 1
        while str(free).casefold() in taken:
            free = name.with_name(f"{name.name}-{(number := number + 1)}")
        taken.add(str(free).casefold())
        names.append(free)
    return names


def output_names(files: Iterable[Path]) -> dict[Path, Path]:
    """Each file's stem, in subfolders where stems collide."""
    ordered = sorted(set(files))
    stems = Counter(file.stem.casefold() for file in ordered)
    folders = [file.parent.parts for file in ordered if stems[file.stem.casefold()] > 1]
    shared = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))
    parts = ((*(file.parent.parts[shared:] if stems[file.stem.casefold()] > 1 else ()), file.stem) for file in ordered)
    return dict(zip(ordered, _numbered(Path(*map(_safe, own)) for own in parts), strict=True))


def _tiers(hits: Sequence[Hit]) -> dict[str, list[Interval]]:
    """A tier for each query and channel. Where two hits on one overlap, they meet in the middle."""
    groups: dict[tuple[str, int], list[Hit]] = defaultdict(list)
    for hit in hits:
        groups[" ".join((hit.label or hit.query).split()), hit.channel].append(hit)
    several = any(channel > 1 for _, channel in groups)
    tiers = {}
    for (label, channel), own in groups.items():
        intervals: list[Interval] = []
        for hit in sorted(own, key=lambda hit: (hit.start, -hit.end)):
            start = hit.start
            if intervals and start < intervals[-1].end:
                if hit.end <= intervals[-1].end:
                    continue
                start = round((max(start, intervals[-1].start) + intervals[-1].end) / 2, 3)
                intervals[-1] = replace(intervals[-1], end=start)
            intervals.append(Interval(start, hit.end, label))
        tiers[f"{label} (channel {channel})" if several else label] = intervals
    return tiers


def _annotations(form: str, hits: Sequence[Hit], seconds: float, home: Path | None) -> bytes:
    tiers = _tiers(hits)
    if form == "eaf":
        return elan_document(tiers, hits[0].file, home or hits[0].file.parent)
    if form == "textgrid":
        return textgrid_bytes(tiers, seconds)
    return label_lines(x for tier in tiers.values() for x in tier).encode(errors="replace")


def _clip(hit: Hit, home: Path | None) -> bytes:
    return wav_bytes(read_audio(hit.span, rate=None))


def result_files(hits: Sequence[Hit], form: str, lengths: Mapping[Path, float]) -> dict[Path, Render]:
    """The files that hold the hits in a format, by relative name."""
    if form not in get_args(FileFormat):
        raise VocableError(f"unknown format {form!r}: choose from {', '.join(get_args(FileFormat))}")
    if form in LISTINGS:
        # Excel reads a CSV file as UTF-8 only if it has the mark.
        data = LISTINGS[form](hits).encode("utf-8-sig" if form == "csv" else "utf-8", "surrogateescape")
        return {Path("hits.kwslist.xml" if form == "kwslist" else f"hits.{form}"): lambda home: data}
    names = output_names(hit.file for hit in hits)
    if form == "clips":
        stems = (Path(_safe(h.label or h.query), f"{names[h.file].name}_{h.start:.2f}_ch{h.channel}") for h in hits)
        return {Path(f"{stem}.wav"): partial(_clip, hit) for stem, hit in zip(_numbered(stems), hits, strict=True)}
    by_file = defaultdict(list)
    for hit in hits:
        by_file[hit.file].append(hit)
    return {
        Path(f"{names[file]}{_SUFFIXES[form]}"): partial(_annotations, form, own, lengths.get(file, 0.0))
        for file, own in by_file.items()
    }


def write_hits(
    hits: Sequence[Hit],
    form: str,
    out: Path,
    lengths: Mapping[Path, float],
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> list[Path]:
    """Every target is checked before the first is written. Recordings and `inputs` are never replaced."""
    plan = {
        out if form in LISTINGS else out / name: render for name, render in result_files(hits, form, lengths).items()
    }
    if existing := [target for target in plan if os.path.lexists(target)]:
        protected = {os.path.realpath(path) for path in (*inputs, *lengths)}
        for target in existing:
            if os.path.realpath(target) in protected or not target.is_file():
                raise VocableError(
                    f"{target} is an input or not a plain file, and is never replaced: choose another --out"
                )
        if not overwrite:
            raise VocableError(f"{existing[0]} exists: choose another --out, or pass --overwrite")
    for target, render in plan.items():
        with atomic(target) as scratch:
            scratch.write_bytes(render(target.parent))
    return list(plan)
