"""The wav2tok 2.0 tokenizer: log-mels, a bidirectional Mamba-2 encoder, and a cosine codebook."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vocable.nn import mel
from vocable.nn.mamba import MixerConfig, SharedLayer, TwinLayer, rms_norm
from vocable.nn.quantizers import CosineCodebook, ProductQuantizer


@dataclass(frozen=True)
class TokenizerConfig:
    bands: int
    width: int
    layers: int
    mixer: MixerConfig
    dimension: int
    codes: int
    window: int  # mel frames that the encoder sees at once
    hidden: int | None = None  # the MLP's width; without one, layers take the paper's twin form
    stack: int = 1  # mel frames joined into one step of the encoder
    split: int = 1  # output frames that each step gives
    residual_bytes: int = 16
    code_decay: float = 0.7
    dead_below: float = 2.0

    def __post_init__(self) -> None:
        if self.window % (2 * self.stack):
            raise ValueError("window must be an even multiple of stack")
        if self.stack % self.split or self.dimension % self.residual_bytes:
            raise ValueError("split must divide stack, and residual_bytes must divide dimension")

    @property
    def hop(self) -> int:
        """Samples between output frames."""
        return mel.HOP * self.stack // self.split


class Encoder(nn.Module):
    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        self.config = config
        width, stacked, hidden = config.width, config.bands * config.stack, config.hidden
        self.input = nn.Identity() if stacked == width else nn.Linear(stacked, width)
        self.layers = nn.Sequential(*(
            SharedLayer(width, config.mixer, hidden) if hidden else TwinLayer(width, config.mixer)
            for _ in range(config.layers)
        ))  # fmt: skip
        self.norm = rms_norm(width) if hidden else nn.Identity()
        self.output = nn.Linear(width, config.dimension * config.split)

    def forward(self, mels: Tensor) -> Tensor:
        """[clip, mel frame, band] -> [clip, frame, dimension], of unit length"""
        steps = mels.unflatten(1, (-1, self.config.stack)).flatten(2)
        outputs = self.output(self.norm(self.layers(self.input(steps).float())))
        return F.normalize(outputs.float().unflatten(2, (self.config.split, -1)).flatten(1, 2), dim=-1)


class SearchTokenizer(nn.Module):
    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        self.config = config
        self.mels = mel.LogMel(config.bands)
        self.encoder = Encoder(config)
        self.codebook = CosineCodebook(config.codes, config.dimension, config.code_decay, config.dead_below)
        self.residual = ProductQuantizer(config.dimension, config.residual_bytes)

    def forward(self, waveforms: Tensor) -> Tensor:
        """[clip, sample] -> [clip, frame, dimension]"""
        return self.encoder(self.mels(waveforms))

    def remainders(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's token, and what that token leaves unexplained."""
        tokens = self.codebook(vectors).argmax(-1)
        return tokens, vectors - self.codebook.codes[tokens]

    def quantize(self, vectors: Tensor) -> Tensor:
        """[frame, dimension] -> [frame, 1 + residual bytes]"""
        tokens, remainders = self.remainders(vectors)
        return torch.cat([tokens[:, None], self.residual(remainders)], dim=1)
