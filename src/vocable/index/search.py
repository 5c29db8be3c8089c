"""Search: scan, score, and keep one hit for each utterance of the word."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from vocable.index.scan import Matches, Tape, scan
from vocable.index.scores import Scale
from vocable.values.protocols import Calibration
from vocable.values.signals import Floats
from vocable.values.spans import same_utterance

_QUERIES_AT_ONCE = 256


class Found(NamedTuple):
    file: int
    channel: int
    start: int  # frames
    end: int
    cosine: float
    score: float


def _distinct(matches: Matches, scale: Scale, tape: Tape, top: int | None, min_score: float) -> list[Found]:
    """Drop each match that a better one overlaps, in any channel of the file."""
    stretches, starts = tape.locate(matches.paths[:, 0])
    ends = starts + matches.paths[:, -1] - matches.paths[:, 0] + 1
    columns = stretches["file"], stretches["channel"], starts, ends, matches.cosines
    cell = int((ends - starts).max(initial=1))  # No match is longer, so only neighbouring cells can overlap it.
    kept: list[Found] = []
    nearby: dict[tuple[int, int], list[Found]] = defaultdict(list)
    for found in map(Found, *(column.tolist() for column in columns), scale.scores(matches.cosines)):
        if found.score < min_score or len(kept) == top:
            break
        here = found.start // cell
        if not any(
            same_utterance(found, other) for at in (here - 1, here, here + 1) for other in nearby[found.file, at]
        ):
            kept.append(found)
            nearby[found.file, here].append(found)
    return kept


def find(
    tape: Tape, queries: Sequence[Floats], calibration: Calibration | None, top: int | None, min_score: float
) -> list[list[Found]]:
    """Each query's hits, best first."""
    # Each hit can hide a few weaker matches beside it, in every channel.
    keep = top and 4 * top * int(tape.stretches["channel"].max(initial=1))
    results = []
    for first in range(0, len(queries), _QUERIES_AT_ONCE):
        batch = queries[first : first + _QUERIES_AT_ONCE]
        scales = [Scale.of(query, calibration) for query in batch]
        matches = scan(tape, batch, [scale.least_cosine(min_score) for scale in scales], keep)
        results += [_distinct(found, scale, tape, top, min_score) for found, scale in zip(matches, scales, strict=True)]
    return results
