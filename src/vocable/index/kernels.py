"""The compiled inner loops of search. They release the GIL, so plain threads use every core."""

import numba
import numpy as np
from numpy.typing import NDArray

from vocable.values.signals import Floats

WALL = -1e6  # The similarity of the frames that keep stretches apart.
REACH = 2  # The most archive frames that a match advances for one query frame.
STAY, SKIP = np.float32(0.04), np.float32(0.02)  # What advancing by 0 frames, or by 2, costs.
_CACHED_FRAMES, _SLICE = 64, np.uint64(4)  # The shipped models' residual codes each cover 4 dimensions.


@numba.njit(cache=True, nogil=True, fastmath=True)
def unpack(
    tokens: NDArray[np.uint16],
    residuals: NDArray[np.uint8],
    runs: NDArray[np.int64],
    books: NDArray[np.int64],
    table: Floats,
    vectors: Floats,
) -> None:
    """Write stored frames into the zeroed [frame, dimension] `vectors`, at unit length.

    runs: [run, (first row, frames, first vector)]
    books: [book, (first residual byte, bytes, place in `table`, first dimension, dimensions)]
    """
    flat, dimensions = vectors.reshape(-1), np.uint64(vectors.shape[1])
    for run, start in [(n, at) for n in range(len(runs)) for at in range(0, runs[n, 1], _CACHED_FRAMES)]:
        # Unsigned, so that the compiler need not allow for negative indices.
        first, place = np.uint64(runs[run, 0] + start), np.uint64(runs[run, 2] + start)
        frames = np.uint64(min(runs[run, 1] - start, _CACHED_FRAMES))
        for book in range(len(books)):
            byte, is_long = np.uint64(books[book, 0]), books[book, 1] == 2
            rows, column, width = np.uint64(books[book, 2]), np.uint64(books[book, 3]), np.uint64(books[book, 4])
            for frame in range(frames):
                code = np.uint64(residuals[first + frame, byte]) if book else np.uint64(tokens[first + frame])
                if book and is_long:
                    code += np.uint64(residuals[first + frame, byte + np.uint64(1)]) << np.uint64(8)
                source, target = rows + code * width, (place + frame) * dimensions + column
                if width == _SLICE:  # A loop of known length is unrolled.
                    for offset in range(_SLICE):
                        flat[target + offset] += table[source + offset]
                else:
                    for offset in range(width):
                        flat[target + offset] += table[source + offset]
        for frame in range(frames):
            vector = vectors[place + frame]
            energy = np.float32(1e-12)
            for dimension in range(len(vector)):
                energy += vector[dimension] * vector[dimension]
            scale = np.float32(1) / np.sqrt(energy)
            for dimension in range(len(vector)):
                vector[dimension] *= scale


@numba.njit(cache=True, nogil=True, fastmath=True)
def match(totals: Floats, walls: NDArray[np.int64], floor: float, scores: Floats, paths: NDArray[np.int32]) -> int:
    """Subsequence DTW in which every query frame meets exactly one archive frame, so all paths are equally long.

    totals: [query frame, archive frame] cosines, overwritten with the best sum up to each cell.
    A cosine c counts as 1 - (1 - c)^2, so one wrong sound costs more than a slight difference all through.
    walls: the columns that no match may touch; they include the first REACH.
    Fills `scores` and `paths` [match, query frame] with each locally best match whose mean reaches `floor`,
    and returns how many there are. Their ends lie over half a query apart.
    """
    length, frames = totals.shape
    for i in range(length):
        cosines = totals[i]
        for j in range(frames):
            cosines[j] *= np.float32(2) - cosines[j]
        if i:
            row, stay, step, skip = totals[i, 2:], totals[i - 1, 2:], totals[i - 1, 1:], totals[i - 1]
            for j in range(frames - 2):
                row[j] += max(step[j], max(stay[j] - STAY, skip[j] - SKIP))
        for wall in walls:
            totals[i, wall] = WALL
    ends, least, radius = totals[length - 1], max(floor * length, WALL / 2), length // 2 + 1
    count = 0
    for end in range(REACH, frames):
        best = ends[end] >= least
        for way in (-1, 1):
            other = end + way
            while best and abs(other - end) <= radius and other < frames and ends[other] > WALL / 2:
                best = ends[other] < ends[end] or (way == 1 and ends[other] == ends[end])
                other += way
        if best:
            scores[count], j = ends[end] / length, end
            for i in range(length - 1, 0, -1):
                paths[count, i] = j
                stayed, stepped, skipped = totals[i - 1, j] - STAY, totals[i - 1, j - 1], totals[i - 1, j - 2] - SKIP
                j -= 1 if stepped >= max(stayed, skipped) else 0 if stayed >= skipped else 2
            paths[count, 0] = j
            count += 1
    return count
