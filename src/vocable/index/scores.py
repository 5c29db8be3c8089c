"""From the mean similarity of a match to a score that means the same for every query."""

from dataclasses import dataclass

import numpy as np

from vocable.values.protocols import Calibration
from vocable.values.signals import Floats

_PERFECT = 1.01  # a little over any similarity
_LONGEST_FRAMES = 60
# For a model that brings no weights of its own. Scores then rank hits, but are not chances.
_UNCALIBRATED = Calibration(closeness=1.0, length=-2.0, commonness=0.0, constant=0.0)


def closeness(similarities: Floats) -> np.ndarray:
    """Halving the distance that is left adds the same evidence each time."""
    return -np.log(_PERFECT - similarities.astype(np.float64))


def token_cosines(query: Floats, centres: Floats) -> Floats:
    """[frame, token]. Not by BLAS, whose threads would go on spinning beside the scan."""
    cosines: Floats = np.einsum("fd,cd->fc", query, centres) / np.linalg.norm(centres, axis=1)
    return cosines


def traits(query: Floats, centres: Floats) -> tuple[float, float]:
    """What makes a query easy to match by accident: being short, and being made of common sounds."""
    return min(len(query), _LONGEST_FRAMES) ** 0.5, float(token_cosines(query, centres).max(axis=1).mean())


@dataclass(frozen=True)
class Scale:
    """One query's map between similarities and scores. The log-odds of a right match are linear in its closeness."""

    slope: float
    offset: float

    @classmethod
    def of(cls, query: Floats, centres: Floats, calibration: Calibration | None) -> "Scale":
        (length, commonness), weights = traits(query, centres), calibration or _UNCALIBRATED
        offset = weights.length * length + weights.commonness * commonness + weights.constant
        return cls(weights.closeness * length, offset)

    def scores(self, similarities: Floats) -> list[float]:
        return list(map(float, 1 / (1 + np.exp(-self.slope * closeness(similarities) - self.offset))))

    def least_similarity(self, score: float) -> float:
        score = min(max(score, 1e-300), 1 - 1e-15)
        needed = (float(np.log(score / (1 - score))) - self.offset) / self.slope
        return _PERFECT - float(np.exp(min(-needed, 3.0))) - 1e-5
