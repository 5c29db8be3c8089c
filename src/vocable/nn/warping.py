"""Dynamic time warping between two whole sequences."""

import numba
import numpy as np
from numpy.typing import NDArray

from vocable.values.signals import Floats


@numba.njit(cache=True, nogil=True)
def warp_path(similarity: Floats) -> NDArray[np.int64]:
    """The cheapest corner-to-corner path through [row, column] cosines, as [step, 2], first step first."""
    rows, columns = similarity.shape
    cost = np.full((rows + 1, columns + 1), np.inf)
    cost[0, 0] = 0
    for i in range(rows):
        for j in range(columns):
            cost[i + 1, j + 1] = 1 - similarity[i, j] + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    path = np.empty((rows + columns, 2), np.int64)
    i, j, step = rows, columns, len(path)
    while i > 0 and j > 0:
        step -= 1
        path[step] = i - 1, j - 1
        diagonal, up, left = cost[i - 1, j - 1], cost[i - 1, j], cost[i, j - 1]
        if diagonal <= min(up, left):
            i, j = i - 1, j - 1
        elif up <= left:
            i -= 1
        else:
            j -= 1
    return path[step:]


@numba.njit(cache=True, nogil=True)
def counterparts(
    similarity: Floats, words: NDArray[np.int64], other_words: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each frame of a word, the most similar of the other clip's frames that warping aligns to it.

    similarity: [pair, frame, other frame]; words, other_words: [pair, 2], each word's first and end frame.
    Returns [pair, frame] and [pair, other frame], with -1 outside the words.
    """
    pairs, frames, other_frames = similarity.shape
    forward, backward = np.full((pairs, frames), -1), np.full((pairs, other_frames), -1)
    for pair in range(pairs):
        (top, bottom), (left, right), cosines = words[pair], other_words[pair], similarity[pair]
        for row, column in warp_path(cosines[top:bottom, left:right]):
            i, j = top + row, left + column
            if forward[pair, i] < 0 or cosines[i, j] > cosines[i, forward[pair, i]]:
                forward[pair, i] = j
            if backward[pair, j] < 0 or cosines[i, j] > cosines[backward[pair, j], j]:
                backward[pair, j] = i
    return forward, backward
