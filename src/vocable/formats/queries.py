"""What a user can name as a query: files, folders, spans, annotation files and word lists."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from vocable.audio.decode import has_sound
from vocable.audio.files import walk
from vocable.formats.audacity import is_label_file, read_labels
from vocable.formats.elan import read_elan
from vocable.formats.praat import read_textgrid
from vocable.formats.tables import Times, read_table
from vocable.values.errors import VocableError
from vocable.values.signals import Audio
from vocable.values.spans import Interval, Query, Span

log = logging.getLogger(__name__)
QueryLike = str | os.PathLike[str] | Span | Audio | Query
MOST_EXAMPLES = 20_000
_SECONDS = r"([0-9]+[.,]?[0-9]*|[.,][0-9]+)"
_SPAN = re.compile(rf"(.+)@{_SECONDS}-{_SECONDS}(?:#([0-9]+))?", re.DOTALL)
_WORD_LIST = [
    ("word", "label", "term", "query", "keyword", "text"),
    ("file", "path", "audio", "recording", "filename", "file name", "audio file"),
    ("start", "start time", "begin", "begin time", "from", "onset", "tmin", "xmin"),
    ("end", "end time", "stop", "to", "offset", "tmax", "xmax"),
    ("channel",),
]
Labelled = list[tuple[str, Span]]


def _chosen_tier(path: Path, tiers: Mapping[str, list[Interval]], tier: str | None) -> list[Interval]:
    used = [name for name in tiers if tiers[name]]
    if tier in tiers or (tier is None and len(used) == 1):
        return tiers[used[0] if tier is None else tier]
    if not used:
        raise VocableError(f"{path} has no labelled intervals")
    raise VocableError(f"{path}: choose one of its tiers with --tier: {', '.join(map(repr, used))}")


def _recording_beside(path: Path) -> Path:
    stems = {path.stem.casefold(), path.with_suffix("").stem.casefold()}
    near = [file for file in sorted(path.parent.iterdir()) if file.stem.casefold() in stems and file != path]
    near = [file for file in near if file.stem == path.stem and has_sound(file)] or list(filter(has_sound, near))
    if len(near) != 1:
        found = f"could belong to {' or '.join(file.name for file in near)}" if near else "has no recording beside it"
        raise VocableError(f"{path} {found}: name the recording with --audio")
    return near[0]


def _spans(intervals: Sequence[Interval], recording: Path, origin: float = 0.0) -> Labelled:
    shifted = ((x.label, max(round(x.start + origin, 6), 0), round(x.end + origin, 6)) for x in intervals)
    spans = [(label, Span(recording, start, end)) for label, start, end in shifted if end > start]
    if points := len(intervals) - len(spans):
        log.warning("skipped %d labels of %s that mark a point, not a stretch of sound", points, recording.name)
    return spans


def _from_elan(path: Path, tier: str | None, audio: Path | None) -> Labelled:
    document = read_elan(path)
    if shared := document.untimed.get(tier or ""):
        cause = f"{shared} labels on the tier {tier!r} subdivide their parent, and have no times of their own"
        if not document.tiers[tier or ""]:
            raise VocableError(f"{path}: {cause}: choose a time-aligned tier")
        log.warning("skipped in %s: %s", path, cause)
    intervals = _chosen_tier(path, document.tiers, tier)
    linked = [(place, medium.origin) for medium in document.media for place in medium.places]
    if audio is None and (found := next((link for link in linked if os.path.isfile(link[0])), None)):
        return _spans(intervals, *found)
    recording = audio or _recording_beside(path)
    origins = [origin for place, origin in linked if place.name == recording.name] or [origin for _, origin in linked]
    return _spans(intervals, recording, origins[0] if origins else 0.0)


def _from_word_list(path: Path) -> Labelled:
    rows = read_table(path, _WORD_LIST, required=2)
    times = Times([row.cells[column] for row in rows for column in ("start", "end")])
    labelled = []
    for row in rows:
        cells = row.cells
        if not cells["word"] or not cells["file"] or bool(cells["start"]) != bool(cells["end"]):
            raise row.error("each row needs a word and a file, and both a start and an end or neither")
        if not re.fullmatch(r"([1-9][0-9]*([.,]0+)?)?", cells["channel"]):
            raise row.error(f"channel {cells['channel']!r} is not a whole number from 1")
        channel = int(re.split("[.,]", cells["channel"])[0]) if cells["channel"] else None
        start, end = (times.seconds(row, "start"), times.seconds(row, "end")) if cells["end"] else (0.0, None)
        if end is not None and end <= start:
            raise row.error(f"the end, {cells['end']}, is not after the start, {cells['start']}")
        if not os.path.isfile(row.file("file")):
            raise row.error(f"there is no file {row.file('file')}")
        labelled.append((cells["word"], Span(row.file("file"), start, end, channel)))
    if not any(row.cells["end"] for row in rows) and len({span for _, span in labelled}) < len(set(labelled)):
        raise VocableError(f"{path} gives one whole file for several words: add the columns 'start' and 'end'")
    return labelled


def _labelled(path: Path, tier: str | None, audio: Path | None) -> Labelled | None:
    """None if the file is not an annotation file or a word list."""
    match path.suffix.lower() if os.path.isfile(path) else None:
        case ".eaf":
            return _from_elan(path, tier, audio)
        case ".textgrid":
            return _spans(_chosen_tier(path, read_textgrid(path), tier), audio or _recording_beside(path))
        case ".txt" if is_label_file(path):
            return _spans(_chosen_tier(path, {"": read_labels(path)}, None), audio or _recording_beside(path))
        case ".csv" | ".tsv" | ".txt":
            return _from_word_list(path)
    return None


def _plain(given: QueryLike) -> Iterator[Query]:
    if isinstance(given, Query):
        yield given
    elif isinstance(given, Audio):
        yield Query(str(given.source or "audio"), (given,))
    elif isinstance(given, Span):
        yield Query(str(given), (given,), given.file.stem)
    elif os.path.isdir(given):
        yield from (Query(str(file), (Span(file),), file.stem, optional=True) for file in walk([Path(given)]))
    elif not os.path.lexists(given) and (parts := _SPAN.fullmatch(os.fspath(given))):
        start, end = (float(time.replace(",", ".")) for time in parts.group(2, 3))
        span = Span(Path(parts[1]), start, end, int(parts[4]) if parts[4] else None)
        yield Query(os.fspath(given), (span,), Path(given).name)
    else:
        yield Query(os.fspath(given), (Span(Path(given)),), Path(given).stem)


def read_queries(
    given: Sequence[QueryLike], together: bool = False, tier: str | None = None, audio: Path | None = None
) -> list[Query]:
    """Equal labels form one query, in however many files they stand."""
    queries: list[Query] = []
    by_label: dict[str, list[Span]] = defaultdict(list)
    for item in given:
        labelled = _labelled(Path(item), tier, audio) if isinstance(item, str | os.PathLike) else None
        if labelled is not None:
            for label, span in labelled:
                by_label[unicodedata.normalize("NFC", " ".join(label.split()))].append(span)
        else:
            queries += _plain(item)
    # Labels name tiers and folders, so cat/1.wav and dog/1.wav must not share one.
    labels = Counter([*by_label, *(query.label for query in queries)])
    queries = [
        replace(query, label=query.name) if query.label and labels[query.label] > 1 else query for query in queries
    ]
    queries += [Query(label, tuple(spans), optional=True) for label, spans in by_label.items()]
    if not queries:
        raise VocableError(f"there is no query in {', '.join(map(str, given)) or 'an empty list'}")
    examples = tuple(example for query in queries for example in query.examples)
    if len(examples) > MOST_EXAMPLES:
        raise VocableError(f"{len(examples)} examples are too many for one search: the limit is {MOST_EXAMPLES}")
    if together:
        return [Query(queries[0].name, examples, queries[0].label, any(query.optional for query in queries))]
    return queries
