"""Published codecs, through transformers."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from vocable.models.codec import Codec, piece_clock
from vocable.models.folders import load_foreign
from vocable.values.errors import VocableError

_CONTEXT_SECONDS = 2.0


class _Bypass(nn.Module):
    """Stands in for a model's quantiser, so that its public `encode` and `decode` give and take latents."""

    def encode(self, latents: Tensor, *_: Any) -> Tensor:
        return latents.transpose(0, 1)

    def decode(self, latents: Tensor) -> Tensor:
        return latents


class _Published(Codec):
    """These models hold latents as [clip, dimension, frame], and codes as [stage, clip, frame]."""

    def __init__(self, model: Any, rate: int, hop: int, stages: int) -> None:
        super().__init__()
        self.model, self.quantizer = model, model.quantizer
        self.stages, self.codebook_size, self.dimension = stages, model.config.codebook_size, model.config.hidden_size
        reach = math.ceil(_CONTEXT_SECONDS * rate / hop)
        self.clock, self.decoder_reach = piece_clock(rate, hop, reach), (reach, reach)

    @classmethod
    def load(cls: Callable[[Any], Codec], folder: Path) -> Codec:
        return cls(load_foreign(transformers.AutoModel, folder, use_safetensors=True, dtype="float32"))

    def _encoder(self, waveforms: Tensor) -> Tensor:
        return self.model.encoder(waveforms)

    def _decoder(self, latents: Tensor) -> Tensor:
        return self.model.decoder(latents)

    def piece_latents(self, waveforms: Tensor) -> Tensor:
        return self._encoder(waveforms[:, None]).mT

    def piece_codes(self, latents: Tensor, stages: int) -> Tensor:
        return self.quantizer.encode(latents.mT)[:stages].permute(1, 2, 0)

    def piece_lookup(self, codes: Tensor) -> Tensor:
        return self.quantizer.decode(codes.permute(2, 0, 1)).mT

    def piece_sound(self, latents: Tensor, carry: None, own: slice) -> tuple[Tensor, None]:
        sound = self._decoder(latents.mT)[:, 0]
        return F.pad(sound, (0, latents.shape[1] * self.clock.hop - sound.shape[1])), None


class Encodec(_Published):
    def __init__(self, model: Any) -> None:
        if model.config.normalize or model.config.audio_channels != 1:
            raise VocableError("this EnCodec codes stereo, with a gain beside its codes: use facebook/encodec_24khz")
        super().__init__(model, model.config.sampling_rate, model.config.hop_length, model.config.num_quantizers)


class Dac(_Published):
    def __init__(self, model: Any) -> None:
        super().__init__(
            model, model.config.sampling_rate, math.prod(model.config.downsampling_ratios), model.config.n_codebooks
        )

    def piece_codes(self, latents: Tensor, stages: int) -> Tensor:
        return self.quantizer(latents.mT, stages)[1].mT

    def piece_lookup(self, codes: Tensor) -> Tensor:
        return self.quantizer.from_codes(codes.mT)[0].mT


class XCodec(_Published):
    def __init__(self, model: Any) -> None:
        super().__init__(model, model.config.sample_rate, model.config.hop_length, model.config.num_quantizers)
        model.quantizer = _Bypass()

    def _encoder(self, waveforms: Tensor) -> Tensor:
        return self.model.encode(waveforms, return_dict=False)

    def _decoder(self, latents: Tensor) -> Tensor:
        return self.model.decode(latents.transpose(0, 1), return_dict=False)


class Mimi(_Published):
    decodes_unquantised = False  # Its two quantisers project into spaces of their own.

    def __init__(self, model: Any) -> None:
        rate = model.config.sampling_rate
        super().__init__(model, rate, round(rate / model.config.frame_rate), model.config.num_quantizers)
        model.quantizer = _Bypass()

    def _encoder(self, waveforms: Tensor) -> Tensor:
        return self.model.encode(waveforms)[0]

    def _decoder(self, latents: Tensor) -> Tensor:
        return self.model.decode(latents)[0]

    def piece_lookup(self, codes: Tensor) -> Tensor:
        return self.quantizer.decode(codes.mT).mT
