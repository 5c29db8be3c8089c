"""Bringing an index up to date with files on disk, on every core."""

import os
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from vocable.audio.decode import UnreadableAudio
from vocable.index.catalogue import Recording
from vocable.index.ingest import Encoded, Ingester, digest
from vocable.index.packing import Packing
from vocable.index.store import Store, writer_lock
from vocable.index.writer import Writer
from vocable.values.machine import core_count
from vocable.values.protocols import Tokenizer

Progress = Callable[[float, float], None]  # seconds of audio done, and an estimate of the total


@dataclass
class IndexReport:
    added: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    moved: list[Path] = field(default_factory=list)  # known by their content at a new path
    skipped: dict[Path, str] = field(default_factory=dict)  # with the cause
    partial: dict[Path, str] = field(default_factory=dict)  # added, but not all of it could be read
    kept: list[Path] = field(default_factory=list)  # skipped, but an earlier version stays in the index
    missing: list[Path] = field(default_factory=list)  # in the index, but no longer on disk
    seconds: float = 0.0  # of audio added

    @property
    def holds_any(self) -> bool:
        return bool(self.added or self.unchanged or self.moved or self.kept)


class _Meter:
    """Estimates the audio still to come from the bytes still to come, so no file is opened twice."""

    def __init__(self, sizes: dict[Path, int], progress: Progress | None) -> None:
        self._sizes, self._progress = sizes, progress
        self._all_bytes = sum(sizes.values())
        self._open: dict[Path, tuple[float, float]] = {}
        self._seconds, self._bytes = 0.0, 0
        self._guard = threading.Lock()
        self.stopped = False

    def advance(self, path: Path, done: float, stated: float | None) -> None:
        if self.stopped:
            raise CancelledError
        with self._guard:
            self._open[path] = done, max(stated or 0, done)
            known = self._seconds + sum(length for _, length in self._open.values())
            known_bytes = self._bytes + sum(self._sizes[file] for file in self._open)
            if self._progress:
                so_far = self._seconds + sum(seconds for seconds, _ in self._open.values())
                self._progress(so_far, known * self._all_bytes / max(known_bytes, 1))

    def finish(self, path: Path) -> None:
        with self._guard:
            if path in self._open:
                self._seconds += self._open.pop(path)[0]
                self._bytes += self._sizes[path]
            else:
                self._all_bytes -= self._sizes[path]


def _has_become(old: Path, new: Path) -> bool:
    """On macOS, a path typed in another letter case still finds the file."""
    spellings = {unicodedata.normalize("NFC", str(path)).casefold() for path in (old, new)}
    return not os.path.exists(old) or (len(spellings) == 1 and os.path.samefile(old, new))


def _sort_out(
    files: Iterable[Path], known: dict[int, Recording], writer: Writer, report: IndexReport
) -> dict[Path, int]:
    """Report unchanged files, follow moved ones, and return the sizes of those to encode."""
    by_path = {recording.path: recording for recording in known.values()}
    by_content: dict[tuple[int, str], list[int]] = defaultdict(list)
    for number, recording in known.items():
        by_content[recording.size, recording.digest].append(number)
    known_sizes = {size for size, _ in by_content}
    sizes, moves = {}, {}
    for path in files:
        sizes[path] = 0
        with suppress(OSError):  # Decoding will name the cause.
            status, before = path.stat(), by_path.get(path)
            sizes[path] = status.st_size
            if before and before.is_current():
                report.unchanged.append(path)
                del sizes[path]
            elif not before and status.st_size in known_sizes and path.is_file():
                twins = by_content[status.st_size, digest(path)]
                gone = [n for n in twins if n not in moves and _has_become(known[n].path, path)]
                if gone:
                    moves[max(gone, key=lambda n: known[n].path.name == path.name)] = path, status.st_mtime_ns
                    report.moved.append(path)
                    del sizes[path]
    writer.move(moves)
    return sizes


def update(
    store: Store, tokenizer: Tokenizer, packing: Packing, files: Sequence[Path], progress: Progress | None = None
) -> IndexReport:
    """Add new and changed files. Whatever stops it, the files that were finished stay in the index."""
    report, cores = IndexReport(), core_count()
    with writer_lock(store.folder), ThreadPoolExecutor(cores) as decoders, ThreadPoolExecutor(cores) as encoders:
        writer, known = Writer(store, packing.row_bytes), store.recordings()
        sizes = _sort_out(files, known, writer, report)
        meter = _Meter(sizes, progress)
        ingest = Ingester(tokenizer, packing, encoders, cores, store.folder, meter.advance)
        queue = iter(sizes)
        running: dict[Future[Encoded], Path] = {}
        try:
            while running := running | {decoders.submit(ingest, p): p for p in islice(queue, 2 * cores - len(running))}:
                # The timeout lets Windows deliver a Ctrl-C.
                for future in wait(running, 0.5, FIRST_COMPLETED).done:
                    path = running.pop(future)
                    meter.finish(path)
                    try:
                        encoded = future.result()
                    except UnreadableAudio as error:
                        report.skipped[path] = error.cause
                        continue
                    writer.add(encoded)
                    report.added.append(path)
                    report.seconds += encoded.recording.seconds
                    if encoded.problem:
                        report.partial[path] = encoded.problem
                writer.commit_if_due()
        finally:
            meter.stopped = True
            writer.commit()
        writer.tidy()
    report.kept = [recording.path for recording in known.values() if recording.path in report.skipped]
    seen = set(files)
    report.missing = [x.path for x in store.recordings().values() if x.path not in seen and not os.path.exists(x.path)]
    return report
