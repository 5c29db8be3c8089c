"""Changes to an index. Each is one transaction, and they all run under the writer's lock."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vocable.index.catalogue import Recording, add_segment, put_recording, read_segments
from vocable.index.ingest import Encoded
from vocable.index.segments import SEGMENTS, SegmentWriter, open_segment
from vocable.index.store import Store

_COMMIT_SECONDS = 15.0
_COPY_BYTES = 1 << 22
_FULL_FRAMES = 1 << 26  # About 370 hours.
_MOST_SMALL_SEGMENTS = 32


class Writer:
    def __init__(self, store: Store, row_bytes: int) -> None:
        self._store, self._row_bytes = store, row_bytes
        self._segment: SegmentWriter | None = None
        self._waiting: list[tuple[Recording, list[tuple[int, int, int, int]]]] = []
        self._committed = time.monotonic()

    def add(self, encoded: Encoded) -> None:
        """The file is in the index once `commit` has run."""
        segment = self._segment = self._segment or SegmentWriter(self._store.folder, self._row_bytes)
        stretches = []
        for number, channel in encoded.channels.items():
            row = segment.frames
            for start, frames in channel.stretches:
                stretches.append((number, start, frames, row))
                row += frames
            with channel.rows as rows:
                rows.seek(0)
                while data := rows.read(_COPY_BYTES):
                    segment.write(data)
        self._waiting.append((encoded.recording, stretches))

    def commit_if_due(self) -> None:
        if time.monotonic() - self._committed > _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        segment, waiting = self._segment, self._waiting
        self._segment, self._waiting, self._committed = None, [], time.monotonic()
        if segment and waiting:
            sealed = segment.seal()
            with self._store.catalogue.writing() as connection:
                number = add_segment(connection, sealed)
                for recording, stretches in waiting:
                    file = put_recording(connection, recording)
                    rows = [(file, channel, start, frames, number, row) for channel, start, frames, row in stretches]
                    connection.executemany("INSERT INTO stretches VALUES (?, ?, ?, ?, ?, ?)", rows)

    def move(self, moves: dict[int, tuple[Path, int]]) -> None:
        """Give files a new path and modification time."""
        rows = [(os.fsencode(path), modified, file) for file, (path, modified) in moves.items()]
        with self._store.catalogue.writing() as connection:
            connection.executemany("UPDATE files SET path = ?, modified = ? WHERE id = ?", rows)

    def remove(self, files: Iterable[int]) -> None:
        with self._store.catalogue.writing() as connection:
            connection.executemany("DELETE FROM files WHERE id = ?", [(file,) for file in files])

    def tidy(self, thorough: bool = False) -> None:
        """Join small segments, rewrite half-dead ones (with `thorough`, any with a dead frame), and delete litter."""
        with self._store.catalogue.reading() as connection:
            segments = read_segments(connection)
            live = dict(connection.execute("SELECT segment, sum(frames) FROM stretches GROUP BY segment"))
        chosen = {n for n in live if live[n] < segments[n].frames * (1 if thorough else 0.5)}
        small = sorted((n for n in live if live[n] < _FULL_FRAMES), key=live.__getitem__)
        if len(small) > _MOST_SMALL_SEGMENTS:
            # The largest are left out until others match them, so that each frame is copied only a few times.
            while len(small) > _MOST_SMALL_SEGMENTS // 2 and live[small[-1]] > sum(live[n] for n in small[:-1]):
                small.pop()
            chosen.update(small)
        group: list[int] = []
        for number in sorted(chosen):
            group.append(number)
            if number == max(chosen) or sum(live[n] for n in group) >= _FULL_FRAMES:
                self._rewrite(group)
                group = []
        self._sweep()

    def _rewrite(self, numbers: list[int]) -> None:
        store = self._store
        with store.catalogue.reading() as connection:
            segments = read_segments(connection)
            query = "SELECT file, channel, start, frames, row FROM stretches WHERE segment = ?"
            stretches = {number: connection.execute(query, (number,)).fetchall() for number in numbers}
        target, moved = SegmentWriter(store.folder, self._row_bytes), []
        for number in numbers:
            rows = open_segment(store.folder, segments[number], self._row_bytes)
            for file, channel, start, frames, row in stretches[number]:
                moved.append((target.frames, file, channel, start))
                target.write(rows[row : row + frames].data)
        sealed = target.seal()
        with store.catalogue.writing() as connection:
            new = add_segment(connection, sealed)
            statement = "UPDATE stretches SET segment = ?, row = ? WHERE file = ? AND channel = ? AND start = ?"
            connection.executemany(statement, [(new, *place) for place in moved])

    def _sweep(self) -> None:
        with self._store.catalogue.writing() as connection:
            connection.execute("DELETE FROM segments WHERE id NOT IN (SELECT segment FROM stretches)")
            kept = {segment.name for segment in read_segments(connection).values()}
        for path in (self._store.folder / SEGMENTS).glob("*.codes"):
            if path.name not in kept:
                with suppress(PermissionError):  # On Windows a reader may still map it; the next sweep gets it.
                    path.unlink()
