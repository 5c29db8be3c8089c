"""One recording, from file to packed frames, in memory that does not grow with its length."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from vocable.audio.decode import UnreadableAudio, reading, tracks
from vocable.index.catalogue import Recording
from vocable.index.packing import Packing, Rows
from vocable.values.protocols import Clock, Tokenizer
from vocable.values.signals import Floats

_PIECE_STRIDES = 24
_SPOOL_BYTES = 1 << 20
_COPY_RESIDUE = 1e-4  # A channel is a copy if under this share of its power is its own, in every stride.


@dataclass
class Channel:
    """Its packed frames, and the [first frame, frames] of each stretch that they make up."""

    rows: "SpooledTemporaryFile[bytes]"
    stretches: list[list[int]] = field(default_factory=list)

    def append(self, first: int, rows: Rows) -> None:
        self.rows.write(rows.data)
        if self.stretches and sum(self.stretches[-1]) == first:
            self.stretches[-1][1] += len(rows)
        else:
            self.stretches.append([first, len(rows)])


@dataclass(frozen=True)
class Encoded:
    recording: Recording
    channels: dict[int, Channel]
    problem: str | None


def digest(path: Path) -> str:
    """Of the whole file, so that a copy with one word silenced is never taken for the original."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def pieces(blocks: Iterable[Floats], clock: Clock, strides: int = _PIECE_STRIDES) -> Iterator[Floats]:
    """Recut [channel, sample] blocks into pieces of whole strides, each with its context on both sides."""
    length, context = strides * clock.stride, clock.context
    waiting = None
    for block in blocks:
        before = np.repeat(block[:, :1], context, axis=1) if waiting is None else waiting
        waiting = np.concatenate([before, block], axis=1)
        while waiting.shape[1] >= length + 2 * context:
            yield waiting[:, : length + 2 * context]
            waiting = waiting[:, length:]
    if waiting is not None and waiting.shape[1] > context:
        yield np.pad(waiting, ((0, 0), (0, context)), "edge")


def distinct_channels(piece: Floats, stride: int) -> list[int]:
    """The rows that are neither silent nor a louder row at another level or phase."""
    sounding = [row for row, samples in enumerate(piece) if samples.min() < samples.max()]
    if len(sounding) < 2:
        return sounding
    changes = np.diff(piece)
    changes = np.pad(changes, ((0, 0), (0, -changes.shape[1] % stride))).reshape(len(piece), -1, stride)
    by_stride = changes.transpose(1, 0, 2)
    products = np.einsum("sat,sbt->sab", by_stride, by_stride).astype(np.float64)
    kept: list[int] = []
    power = products.sum(axis=0).diagonal()
    # Rows of about the top level keep their order, so a copy on both sides is always channel 1.
    for row in sorted(sounding, key=lambda row: -min(power[row], power.max() / 2)):
        own = products[:, row, row]
        explained = (products[:, row, other] ** 2 / (products[:, other, other] + 1e-60) for other in kept)
        if not any((own - shared <= _COPY_RESIDUE * own).all() for shared in explained):
            kept.append(row)
    return kept


@dataclass(frozen=True)
class Ingester:
    """Decodes on the calling thread, and encodes on `encoders`, so that one long file uses every core."""

    tokenizer: Tokenizer
    packing: Packing
    encoders: Executor
    lookahead: int
    scratch: Path
    advance: Callable[[Path, float, float | None], None]  # told a file's seconds done, and its stated length

    def _encode(self, samples: Floats) -> Rows:
        return self.packing.pack(self.tokenizer.encode(samples).codes)

    def __call__(self, path: Path) -> Encoded:
        clock = self.tokenizer.clock
        channels: dict[int, Channel] = {}
        running: deque[tuple[int, int, Future[Rows]]] = deque()

        def collect(leave: int) -> None:
            while len(running) > leave:
                number, first, future = running.popleft()
                if number not in channels:
                    channels[number] = Channel(SpooledTemporaryFile(_SPOOL_BYTES, dir=str(self.scratch)))  # noqa: SIM115
                channels[number].append(first, future.result())

        with reading(path):
            status = path.stat()
        longest, count, problem = 0, 0, None
        for track in tracks(path):
            done = 0
            for piece in pieces(track.blocks(clock.sample_rate), clock):
                for row in distinct_channels(piece, clock.stride):
                    future = self.encoders.submit(self._encode, piece[row])
                    running.append((track.first_channel + row, done // clock.hop, future))
                    collect(self.lookahead)
                done += piece.shape[1] - 2 * clock.context
                self.advance(path, max(done, longest) / clock.sample_rate, track.stated_seconds)
            longest, count, problem = max(longest, done), count + track.channels, problem or track.problem
        collect(0)
        if not channels:
            raise UnreadableAudio(path, "is silent" if longest else problem or "holds no samples")
        with reading(path):
            facts = status.st_size, status.st_mtime_ns, digest(path), longest / clock.sample_rate, count
        return Encoded(Recording(path, *facts), channels, problem)
