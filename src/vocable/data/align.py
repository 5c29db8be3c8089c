"""Forced alignment in any language, learned from the transcripts themselves.

Viterbi training from a flat start: two states a phone, one Gaussian a state, one shared covariance.
That is enough because the features come from a pretrained encoder.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray

from vocable.data.pronounce import Pronunciation
from vocable.values.signals import Floats

_PAUSE = ""
_PRIOR_FRAMES = 20.0  # A language's state starts at the mean of all languages, with this weight.
_PAUSE_COST = 6.0


@dataclass(frozen=True, eq=False)
class Transcribed:
    features: NDArray[np.floating]  # [frame, dimension]
    words: Pronunciation
    language: str

    @property
    def alignable(self) -> bool:
        return 0 < 2 * sum(map(len, self.words)) <= len(self.features)


@cache
def _plain(phone: str) -> str:
    """Tone, length and diacritics matter to labels, but only thin out an aligner's statistics."""
    letters = [c for c in unicodedata.normalize("NFD", phone) if unicodedata.category(c) in ("Ll", "Lo")]
    return "".join(letters) or phone


@numba.njit(cache=True, nogil=True)
def _viterbi(scores: Floats, is_pause: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The best left-to-right path through [frame, state] scores. Pauses can be skipped."""
    frames, states = scores.shape
    best = np.full(states, -np.inf)
    best[:2] = scores[0, :2]
    moves = np.zeros((frames, states), np.int8)
    for frame in range(1, frames):
        for state in range(states - 1, -1, -1):
            value, move = best[state], 0
            if state >= 1 and best[state - 1] - _PAUSE_COST * is_pause[state] > value:
                value, move = best[state - 1] - _PAUSE_COST * is_pause[state], 1
            if state >= 2 and is_pause[state - 1] and best[state - 2] > value:
                value, move = best[state - 2], 2
            best[state], moves[frame, state] = value + scores[frame, state], move
    path = np.empty(frames, np.int64)
    state = states - 1 if best[-1] >= best[-2] else states - 2
    for frame in range(frames - 1, -1, -1):
        path[frame] = state
        state -= moves[frame, state]
    return path


@numba.njit(cache=True, nogil=True)
def _accumulate(features: Floats, states: NDArray[np.int64], sums: NDArray[np.float64]) -> None:
    """Add each frame to its state's row of `sums`, whose last column counts them."""
    for frame, state in enumerate(states):
        for dimension in range(features.shape[1]):
            sums[state, dimension] += features[frame, dimension]
        sums[state, -1] += 1


def _flat_start(frames: int, is_pause: NDArray[np.bool_], margin: int) -> NDArray[np.int64]:
    margin = min(margin, frames // 4)
    spoken = np.flatnonzero(~is_pause)
    middle = spoken[np.arange(frames - 2 * margin) * len(spoken) // (frames - 2 * margin)]
    return np.pad(middle, margin, constant_values=(0, len(is_pause) - 1))


def align(utterances: Sequence[Transcribed], margin: int, iterations: int = 12) -> list[NDArray[np.int64]]:
    """Each phone's first and end frame, [phone, 2]. About `margin` frames at each end should be silent."""
    ids: dict[tuple[str, str, int], int] = {}
    chains, pauses = [], []
    for utterance in utterances:
        units = [(_PAUSE, 0)]
        for word in utterance.words:
            units += [*((_plain(phone), half) for phone in word for half in (0, 1)), (_PAUSE, 0)]
        chains.append(np.array([ids.setdefault((utterance.language, *unit), len(ids)) for unit in units]))
        pauses.append(np.array([phone == _PAUSE for phone, _ in units]))
    _, family = np.unique([f"{phone} {half}" for _, phone, half in ids], return_inverse=True)
    paths = [_flat_start(len(u.features), pause, margin) for u, pause in zip(utterances, pauses, strict=True)]
    dimension = utterances[0].features.shape[1]
    scatter = sum((x := u.features.astype(np.float32)).T @ x for u in utterances) + np.eye(dimension)
    for iteration in range(iterations):
        own = np.zeros((len(ids), dimension + 1))
        for utterance, chain, path in zip(utterances, chains, paths, strict=True):
            _accumulate(utterance.features.astype(np.float32), chain[path], own)
        shared = np.zeros_like(own)
        np.add.at(shared, family, own)
        prior = shared[family, :-1] / (shared[family, -1:] + _PRIOR_FRAMES)
        # Languages part ways only once the shared phones have settled.
        late = iteration >= iterations // 2
        means = (own[:, :-1] + _PRIOR_FRAMES * prior) / (own[:, -1:] + _PRIOR_FRAMES) if late else prior
        explained = own[:, :-1].T @ means
        within = (scatter - explained - explained.T + (means * own[:, -1:]).T @ means) / own[:, -1].sum()
        weights = np.linalg.solve(within, means.T).T.astype(np.float32)
        biases = ((weights * means).sum(axis=1) / -2).astype(np.float32)
        paths = [
            _viterbi(utterance.features.astype(np.float32) @ weights[chain].T + biases[chain], pause)
            for utterance, chain, pause in zip(utterances, chains, pauses, strict=True)
        ]
    results = []
    for path, pause in zip(paths, pauses, strict=True):
        spoken = np.flatnonzero(~pause)
        results.append(np.stack([path.searchsorted(spoken[::2]), path.searchsorted(spoken[1::2], "right")], axis=1))
    return results
