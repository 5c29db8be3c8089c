"""Recutting a stream of blocks into overlapping pieces, at places that do not depend on the blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Piece:
    values: np.ndarray  # [row, step, ...]
    own: slice  # the steps that are not context


def pieces(blocks: Iterable[np.ndarray], length: int | None, before: int, after: int) -> Iterator[Piece]:
    """Each piece owns `length` steps of the [row, step, ...] blocks, or with None as many as have arrived.

    Context is missing only at the ends of the stream.
    """
    waiting, lead = None, 0
    for block in blocks:
        waiting = block if waiting is None else np.concatenate([waiting, block], axis=1)
        while (ready := waiting.shape[1] - lead - after) >= (length or 1):
            end = lead + (length or ready)
            yield Piece(waiting[:, : end + after], slice(lead, end))
            lead = min(end, before)
            waiting = waiting[:, end - lead :]
    if waiting is not None and waiting.shape[1] > lead:
        yield Piece(waiting, slice(lead, waiting.shape[1]))


def skip(steps: int, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The [row, step] blocks, less their first `steps`."""
    for block in blocks:
        if steps < block.shape[1]:
            yield block[:, max(steps, 0) :]
        steps -= block.shape[1]
