"""Hits as files: one listing, an annotation file for each recording, or a clip for each hit."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from vocable.audio.decode import read_audio
from vocable.audio.encode import wav_bytes
from vocable.formats.audacity import label_lines
from vocable.formats.elan import elan_document
from vocable.formats.listings import LISTINGS
from vocable.values.errors import VocableError
from vocable.values.folders import atomic
from vocable.values.spans import Hit, Interval

ANNOTATIONS = {"eaf": ".eaf", "textgrid": ".TextGrid", "audacity": ".txt"}
FORMATS = (*LISTINGS, *ANNOTATIONS, "clips")
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)
_NAME_BYTES = 200
Plan = dict[Path, Callable[[Path], object]]  # how to write each file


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
    shared = len(os.path.commonprefix(folders)) if folders else 0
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


def _write_annotations(form: str, hits: Sequence[Hit], seconds: float, folder: Path, path: Path) -> None:
    tiers = _tiers(hits)
    if form == "eaf":
        path.write_bytes(elan_document(tiers, hits[0].file, folder))
    elif form == "textgrid":
        from vocable.formats.praat import write_textgrid

        write_textgrid(path, tiers, seconds)
    else:
        path.write_bytes(label_lines(x for tier in tiers.values() for x in tier).encode(errors="replace"))


def _write_clip(hit: Hit, path: Path) -> None:
    path.write_bytes(wav_bytes(read_audio(hit.span, rate=None)))


def _plan(hits: Sequence[Hit], form: str, out: Path, lengths: Mapping[Path, float]) -> Plan:
    if form in LISTINGS:
        # Excel reads a CSV file as UTF-8 only if it has the mark.
        data = LISTINGS[form](hits).encode("utf-8-sig" if form == "csv" else "utf-8", "surrogateescape")
        return {out: lambda path: path.write_bytes(data)}
    names = output_names(hit.file for hit in hits)
    if form == "clips":
        stems = (Path(_safe(h.label or h.query), f"{names[h.file].name}_{h.start:.2f}_ch{h.channel}") for h in hits)
        return {
            out / f"{stem}.wav": partial(_write_clip, hit) for stem, hit in zip(_numbered(stems), hits, strict=True)
        }
    by_file = defaultdict(list)
    for hit in hits:
        by_file[hit.file].append(hit)
    plan: Plan = {}
    for file, own in by_file.items():
        target = out / f"{names[file]}{ANNOTATIONS[form]}"
        plan[target] = partial(_write_annotations, form, own, lengths.get(file, 0.0), target.parent)
    return plan


def write_hits(
    hits: Sequence[Hit],
    form: str,
    out: Path,
    lengths: Mapping[Path, float],
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> list[Path]:
    """Every target is checked before the first is written. Recordings and `inputs` are never replaced."""
    if form not in FORMATS:
        raise VocableError(f"unknown format {form!r}: choose from {', '.join(FORMATS)}")
    plan = _plan(hits, form, out, lengths)
    if existing := [target for target in plan if os.path.lexists(target)]:
        protected = {os.path.realpath(path) for path in (*inputs, *lengths)}
        for target in existing:
            if os.path.realpath(target) in protected or not target.is_file():
                raise VocableError(
                    f"{target} is an input or not a plain file, and is never replaced: choose another --out"
                )
        if not overwrite:
            raise VocableError(f"{existing[0]} exists: choose another --out, or pass --overwrite")
    for target, write in plan.items():
        with atomic(target) as scratch:
            write(scratch)
    return list(plan)
