"""The codec that Vocable trains."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from vocable.models.codec import Codec, piece_clock
from vocable.models.folders import load_model
from vocable.nn.quantizers import ResidualQuantizer
from vocable.nn.spectral_codec import SpectralConfig, SpectralDecoder, SpectralEncoder
from vocable.nn.waveform_codec import WaveformConfig, WaveformDecoder, WaveformEncoder
from vocable.values.signals import SPEECH_RATE


@dataclass(frozen=True)
class CodecConfig:
    dimension: int
    stages: int
    codes: int = 1024
    code_width: int = 8
    cosine: bool = True  # match codes by direction, as DAC does; otherwise by distance
    spectral: SpectralConfig | None = None
    waveform: WaveformConfig | None = None

    def __post_init__(self) -> None:
        if (self.spectral is None) == (self.waveform is None):
            raise ValueError("give either [model.spectral] or [model.waveform]")


class OwnCodec(Codec):
    encoder: SpectralEncoder | WaveformEncoder
    decoder: SpectralDecoder | WaveformDecoder

    def __init__(self, config: CodecConfig) -> None:
        super().__init__()
        self.config = config
        self.stages, self.codebook_size, self.dimension = config.stages, config.codes, config.dimension
        if config.spectral:
            self.encoder = SpectralEncoder(config.spectral, config.dimension)
            self.decoder = SpectralDecoder(config.spectral, config.dimension)
        elif config.waveform:
            self.encoder = WaveformEncoder(config.waveform, config.dimension)
            self.decoder = WaveformDecoder(config.waveform, config.dimension)
        self.quantizer = ResidualQuantizer(
            config.dimension, config.stages, config.codes, config.code_width, config.cosine
        )
        self.clock = piece_clock(SPEECH_RATE, self.encoder.hop, self.encoder.reach)
        self.decoder_reach = self.decoder.reach

    @classmethod
    def load(cls, folder: Path) -> "OwnCodec":
        return load_model(folder, "codec", CodecConfig, cls)

    def piece_latents(self, waveforms: Tensor) -> Tensor:
        return self.encoder(waveforms)

    def piece_codes(self, latents: Tensor, stages: int) -> Tensor:
        return self.quantizer.encode(latents, stages)

    def piece_lookup(self, codes: Tensor) -> Tensor:
        return self.quantizer.lookup(codes)

    def piece_sound(self, latents: Tensor, carry: Any, own: slice) -> tuple[Tensor, Any]:
        return self.decoder(latents, carry, own)
