"""The contract that every codec meets, and the list of codecs."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from vocable.audio.decode import resample
from vocable.audio.pieces import pieces
from vocable.values.errors import VocableError
from vocable.values.model_folders import model_kind
from vocable.values.protocols import Clock
from vocable.values.signals import Audio, Floats

PIECE_SECONDS = 10
_MOST_CODES = 1 << 16  # A store gives each two bytes.
Codes = NDArray[np.int64]


class Codec(nn.Module, ABC):
    """A subclass says how one piece is computed. This class runs batches of any length through those steps.

    N samples always give ceil(N / hop) frames, and each frame gives `hop` samples back.
    """

    clock: Clock  # its context is the encoder's
    decoder_reach: tuple[int, int]  # frames of the past, and of the future, that a frame's sound depends on
    stages: int
    codebook_size: int
    dimension: int
    decodes_unquantised = True  # whether the decoder can take the encoder's latents as they are

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> "Codec": ...

    @abstractmethod
    def piece_latents(self, waveforms: Tensor) -> Tensor:
        """[clip, whole frames of samples] -> [clip, frame, dimension], before quantisation"""

    @abstractmethod
    def piece_codes(self, latents: Tensor, stages: int) -> Tensor:
        """[clip, frame, dimension] -> [clip, frame, stage]"""

    @abstractmethod
    def piece_lookup(self, codes: Tensor) -> Tensor:
        """[clip, frame, stage] -> [clip, frame, dimension]: the sum of the stages' vectors"""

    @abstractmethod
    def piece_sound(self, latents: Tensor, carry: Any, own: slice) -> tuple[Tensor, Any]:
        """[clip, frame, dimension] -> [clip, sample], and whatever the piece after the frames `own` must know"""

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    def bitrate(self, stages: int | None = None) -> float:
        return self.checked_stages(stages) * float(np.log2(self.codebook_size)) * self.clock.frame_rate

    def checked_stages(self, stages: int | None) -> int:
        if stages is not None and not 1 <= stages <= self.stages:
            raise VocableError(f"this codec has 1 to {self.stages} codebooks, not {stages}")
        return stages or self.stages

    def _tensor(self, values: np.ndarray, kind: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), dtype=kind, device=self.device)

    @torch.inference_mode()
    def _stream_latents(self, blocks: Iterable[Floats]) -> Iterator[Tensor]:
        clock = self.clock
        for piece in pieces(blocks, clock.stride, clock.context, clock.context):
            latents = self.piece_latents(F.pad(self._tensor(piece.values), (0, -piece.values.shape[1] % clock.hop)))
            yield latents[:, piece.own.start // clock.hop : -(-piece.own.stop // clock.hop)]

    @torch.inference_mode()
    def encode_stream(self, blocks: Iterable[Floats], stages: int | None = None) -> Iterator[Codes]:
        """[clip, sample] blocks -> [clip, frame, stage] blocks"""
        stages = self.checked_stages(stages)
        for latents in self._stream_latents(blocks):
            yield self.piece_codes(latents, stages).cpu().numpy()

    @torch.inference_mode()
    def decode_stream(self, blocks: Iterable[Floats], eager: bool = False) -> Iterator[Floats]:
        """[clip, frame, dimension] blocks -> [clip, sample] blocks. With `eager`, sound leaves as soon as it can."""
        carry, hop = None, self.clock.hop
        for piece in pieces(blocks, None if eager else self.clock.stride // hop, *self.decoder_reach):
            sound, carry = self.piece_sound(self._tensor(piece.values), carry, piece.own)
            yield sound[:, piece.own.start * hop : piece.own.stop * hop].cpu().numpy()

    def encode(self, waveforms: Floats, stages: int | None = None) -> Codes:
        """[clip, sample] -> [clip, frame, stage]"""
        none = np.zeros((len(waveforms), 0, self.checked_stages(stages)), np.int64)
        return np.concatenate([none, *self.encode_stream([waveforms], stages)], axis=1)

    def embed(self, waveforms: Floats) -> Floats:
        """[clip, sample] -> [clip, frame, dimension], before quantisation"""
        none = np.zeros((len(waveforms), 0, self.dimension), np.float32)
        return np.concatenate([none, *(part.cpu().numpy() for part in self._stream_latents([waveforms]))], axis=1)

    @torch.inference_mode()
    def lookup(self, codes: NDArray[np.integer]) -> Floats:
        """[clip, frame, stage] -> [clip, frame, dimension]. Any number of leading stages will do."""
        self.checked_stages(codes.shape[2])
        if not codes.size:
            return np.zeros((*codes.shape[:2], self.dimension), np.float32)
        if not 0 <= codes.min() <= codes.max() < self.codebook_size:
            raise VocableError(f"this codec's codes run from 0 to {self.codebook_size - 1}")
        return self.piece_lookup(self._tensor(codes, torch.int64)).cpu().numpy()

    @torch.inference_mode()
    def quantise(self, latents: Floats, stages: int | None = None) -> Floats:
        """[clip, frame, dimension] -> the sum of the codes nearest to it"""
        return self.piece_lookup(self.piece_codes(self._tensor(latents), self.checked_stages(stages))).cpu().numpy()

    def decode(self, latents: Floats, samples: int | None = None) -> Floats:
        """[clip, frame, dimension] -> [clip, sample], cut to the input's `samples` if they are given."""
        none = np.zeros((len(latents), 0), np.float32)
        return np.concatenate([none, *self.decode_stream([latents])], axis=1)[:, :samples]

    def summed(self, waveforms: Floats, stages: int | None = None) -> Floats:
        """[clip, sample] at 16 kHz -> [clip, frame, dimension]: the sums of its codes' vectors"""
        return self.lookup(self.encode(resample(Audio(waveforms), self.clock.sample_rate).samples, stages))

    def round_trip(self, waveforms: Floats, stages: int | None = None) -> Floats:
        return self.decode(self.lookup(self.encode(waveforms, stages)), waveforms.shape[1])


def piece_clock(rate: int, hop: int, context_frames: int) -> Clock:
    return Clock(rate, hop, PIECE_SECONDS * rate // hop * hop, context_frames * hop)


# By a model folder's kind, or its transformers `model_type`: a class under `vocable.models`.
CODECS = {
    "codec": "own_codec:OwnCodec",
    "encodec": "public_codecs:Encodec",
    "dac": "public_codecs:Dac",
    "xcodec": "public_codecs:XCodec",
    "mimi": "public_codecs:Mimi",
}


def open_codec(folder: Path) -> Codec:
    if (kind := model_kind(folder)) not in CODECS:
        raise VocableError(f"the model in {folder} is a {kind}, where a codec is needed ({', '.join(CODECS)})")
    codec: Codec = pkgutil.resolve_name(f"vocable.models.{CODECS[kind]}").load(folder)
    if codec.codebook_size > _MOST_CODES:
        raise VocableError(f"the codec in {folder} has codebooks of over {_MOST_CODES:,} codes")
    return codec.eval()
