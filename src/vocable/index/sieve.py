"""The first step of search in a large index: the places whose tokens are most like the query."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vocable.index.kernels import REACH
from vocable.index.packing import TOKENS
from vocable.index.scan import Tape, on_every_core
from vocable.index.scores import token_cosines
from vocable.index.sieve_kernel import CELL_FRAMES, LANES, WORST, sift
from vocable.values.signals import Floats

_JOB_CELLS = 1 << 16
_SATURATION = 0.5  # A byte is full at this share of what a match with random tokens costs.
_STAY, _SKIP = 0.2, 0.1  # Dearer than in the exact scan, as tokens are coarser.
_MARGIN_FRAMES = 8
_WIDEST_SHARE = 0.6  # of the tape; past it, the exhaustive scan is as quick


@dataclass(frozen=True, eq=False)
class Pattern:
    """The part of a query that fits the kernel's lanes, as costs."""

    table: NDArray[np.uint8]
    penalties: NDArray[np.uint8]
    end: int  # the query frame after that part

    @classmethod
    def of(cls, query: Floats, centres: Floats) -> "Pattern":
        length = min(len(query) // 2, LANES) * 2
        # Of a long query, the part that changes most: a pause or a held vowel would match everywhere.
        sums = np.cumsum(np.pad(query, ((1, 0), (0, 0))), axis=0)
        end = length + int(np.linalg.norm(sums[length:] - sums[: len(sums) - length], axis=1).argmin())
        costs = (1 - token_cosines(query[end - length : end], centres).T) ** 2
        costs -= costs.min(axis=0)
        scale = WORST / (_SATURATION * float(costs.mean(axis=0).sum()) + 1e-6)
        table, penalties = np.zeros((2, TOKENS, LANES), np.uint8), np.zeros((2, LANES), np.uint8)
        # A short query takes the last lanes. Those before it cost nothing.
        lanes = slice(LANES - length // 2, LANES)
        table[:, : len(costs), lanes] = np.rint(np.stack([costs[:, ::2], costs[:, 1::2]]) * scale).clip(max=WORST)
        penalties[:, lanes] = np.rint(scale * np.array([[_STAY], [_SKIP]])).clip(max=WORST)
        return cls(table, penalties, end)


class Sieve:
    """Cells, of CELL_FRAMES rows each, are numbered through the tape's segments laid end to end."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._stretches = tape.stretches[np.lexsort((tape.stretches["row"], tape.stretches["segment"]))]
        numbers, own = np.unique(self._stretches["segment"], return_inverse=True)
        self._segments = [tape.segments[number] for number in numbers.tolist()]
        self._bounds = np.cumsum([0, *(-(-len(frames.tokens) // CELL_FRAMES) for frames in self._segments)])
        self._starts = self._bounds[own] * CELL_FRAMES + self._stretches["row"]
        self._ends = self._starts + self._stretches["frames"]
        # A cell with no frame on the tape, of a removed file or of one outside the search, starts at the worst cost.
        covered = np.zeros(self._bounds[-1] + 1, np.int8)
        np.add.at(covered, self._starts // CELL_FRAMES, 1)
        np.add.at(covered, -(-self._ends // CELL_FRAMES), -1)
        self._floor = np.where(np.cumsum(covered[:-1], dtype=np.int8), np.uint8(0), np.uint8(WORST))
        self._jobs = [
            (number, slice(first, min(first + _JOB_CELLS, end)))
            for number, end in enumerate(self._bounds[1:].tolist())
            for first in range(self._bounds[number], end, _JOB_CELLS)
            if not self._floor[first : min(first + _JOB_CELLS, end)].all()
        ]
        for number, stretches in enumerate(np.split(self._stretches, np.flatnonzero(np.diff(own)) + 1)):
            self._segments[number].check_tokens(stretches["row"], stretches["frames"])

    def costs(self, pattern: Pattern) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Each cell's cost, and how many cells cost no more than each value."""
        costs, counts = self._floor.copy(), []

        def work(job: tuple[int, slice]) -> None:
            number, cells = job
            counts.append(histogram := np.zeros(WORST + 1, np.int64))
            first = cells.start - self._bounds[number]
            sift(self._segments[number].tokens, first, pattern.table, pattern.penalties, costs[cells], histogram)

        on_every_core(work, self._jobs)
        return costs, np.sum(counts, axis=0).cumsum()

    def around(self, cells: NDArray[np.int64], before: int, after: int) -> Tape:
        """The frames of the tape that lie near these cells."""
        starts = np.sort(cells) * CELL_FRAMES - before
        ends = starts + before + CELL_FRAMES + after
        apart = np.flatnonzero(starts[1:] > ends[:-1])
        starts, ends = starts[np.append(0, apart + 1)], ends[np.append(apart, -1)]
        first = self._ends.searchsorted(starts, "right")
        counts = self._starts.searchsorted(ends) - first
        numbers = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        begins = np.maximum(np.repeat(starts, counts), self._starts[numbers])
        stretches = self._stretches[numbers]
        stretches["frames"] = np.minimum(np.repeat(ends, counts), self._ends[numbers]) - begins
        for column in ("start", "row"):
            stretches[column] += begins - self._starts[numbers]
        return Tape(stretches, self._tape.segments, self._tape.packing)

    def rounds(self, query: Floats, first_cells: int) -> Iterator[Tape]:
        """Ever less likely places, twice as many in all after each round. The last round is the whole tape."""
        pattern = Pattern.of(query, self._tape.packing.centres)
        costs, within = self.costs(pattern)
        before, after = REACH * pattern.end, REACH * (len(query) - pattern.end) + _MARGIN_FRAMES
        done, wanted = 0, first_cells
        while wanted <= min(within[WORST - 1], _WIDEST_SHARE * self._tape.length / (before + CELL_FRAMES + after)):
            cells = np.flatnonzero(costs <= np.uint8(within.searchsorted(wanted)))
            yield self.around(cells[np.argsort(costs[cells], kind="stable")[done:wanted]], before, after)
            done, wanted = wanted, 2 * wanted
        yield self._tape
