"""Segments: files of packed frames that are written once and never changed."""

import uuid
import zlib
from pathlib import Path

import numpy as np

from vocable.index.catalogue import Segment
from vocable.index.packing import Rows
from vocable.values.errors import VocableError
from vocable.values.folders import flush_to_disk

SEGMENTS = "segments"


class DamagedSegment(VocableError):
    def __init__(self, folder: Path, name: str, cause: str) -> None:
        super().__init__(
            f"segment {name} of the index {folder} is {cause}: run `vocable verify --repair`, then index again"
        )


class SegmentWriter:
    """Its file means nothing until the catalogue names it, so a crash leaves only litter."""

    def __init__(self, folder: Path, row_bytes: int) -> None:
        self._path = folder / SEGMENTS / f"{uuid.uuid4().hex}.codes"
        self._path.touch(exist_ok=False)
        self._row_bytes, self._checksum, self._size = row_bytes, 0, 0

    @property
    def frames(self) -> int:
        return self._size // self._row_bytes

    def write(self, data: bytes | memoryview) -> None:
        with open(self._path, "r+b") as file:
            file.seek(self._size)
            size = file.write(data)
        self._checksum, self._size = zlib.crc32(data, self._checksum), self._size + size

    def seal(self) -> Segment:
        with open(self._path, "r+b") as file:
            file.truncate(self._size)  # A write that failed midway left bytes that the checksum lacks.
        flush_to_disk(self._path)
        flush_to_disk(self._path.parent)
        return Segment(self._path.name, self.frames, self._checksum)


def open_segment(folder: Path, segment: Segment, row_bytes: int) -> Rows:
    """Map a segment into memory, having checked every byte."""
    path = folder / SEGMENTS / segment.name
    try:
        if path.stat().st_size != segment.frames * row_bytes:
            raise DamagedSegment(folder, segment.name, "the wrong size")
        rows = np.asarray(np.memmap(path, np.uint8, "r", shape=(segment.frames, row_bytes)))
    except FileNotFoundError:
        raise DamagedSegment(folder, segment.name, "missing") from None
    if zlib.crc32(rows.data) != segment.checksum:
        raise DamagedSegment(folder, segment.name, "damaged")
    return rows
