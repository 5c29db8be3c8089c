"""Hits as files: one listing, an annotation file for each recording, or a clip for each hit."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from vocable.audio.decode import read_audio
from vocable.audio.encode import wav_bytes
from vocable.formats.audacity import label_lines
from vocable.formats.elan import elan_document
from vocable.formats.listings import LISTINGS
from vocable.formats.names import numbered, output_names, safe_name
from vocable.formats.praat import textgrid_bytes
from vocable.values.defaults import FileFormat
from vocable.values.errors import VocableError
from vocable.values.folders import atomic
from vocable.values.spans import Hit, Interval

# With ".hits", a result never takes the name of the user's own annotations of a recording.
_SUFFIXES = {"eaf": ".hits.eaf", "textgrid": ".hits.TextGrid", "audacity": ".hits.txt"}
Render = Callable[[Path | None], bytes]  # Gives a file's bytes, told the folder that it will lie in if that is known.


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


def _clip(hit: Hit, length: float | None, home: Path | None) -> bytes:
    return wav_bytes(read_audio(hit.span, None, length))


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
        if gone := [file for file in names if not file.is_file()]:
            raise VocableError(f"{gone[0]} is no longer there: run `vocable index` on its new place, or with --prune")
        stems = (Path(safe_name(h.label or h.query), f"{names[h.file].name}_{h.start:.2f}_ch{h.channel}") for h in hits)
        return {
            Path(f"{stem}.wav"): partial(_clip, hit, lengths.get(hit.file))
            for stem, hit in zip(numbered(stems), hits, strict=True)
        }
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
