"""What the index needs from a model, whichever kind it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from vocable.values.errors import VocableError
from vocable.values.signals import Floats, Latents, Tokens


@dataclass(frozen=True)
class Clock:
    """How a model steps through sound. Lengths count samples."""

    sample_rate: int
    hop: int  # from one frame to the next
    stride: int  # a recording may be cut into pieces at multiples of this
    context: int  # what a piece needs from its neighbours, on each side

    @property
    def frame_rate(self) -> float:
        return self.sample_rate / self.hop

    def check_piece(self, piece: Floats) -> None:
        if len(piece) <= 2 * self.context:
            raise VocableError(
                f"{len(piece)} samples leave nothing to encode, as {self.context} at each end are only context:"
                ' add those with np.pad(samples, clock.context, "edge")'
            )


@dataclass(frozen=True)
class Calibration:
    """The weights by which `vocable.index.scores` turns a match into the chance that it is the query's word."""

    closeness: float
    length: float
    commonness: float
    constant: float


class Tokenizer(Protocol):
    """Its methods may be called from several threads at once."""

    @property
    def clock(self) -> Clock: ...

    @property
    def piece_strides(self) -> int:
        """How many strides it likes to encode at once."""

    @property
    def codebooks(self) -> Sequence[Floats]:
        """[code, dimension] each. A frame's vector is the sum of one row from every book."""

    @property
    def calibration(self) -> Calibration | None:
        """Without one, scores rise with the similarity but are not chances."""

    def encode(self, piece: Floats) -> Tokens:
        """Tokens for [sample], less the `clock.context` samples at each end."""

    def embed(self, clip: Floats) -> Latents:
        """Unquantised vectors for a short [sample] clip that stands alone."""
