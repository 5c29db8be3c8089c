"""The wav2tok 2.0 tokenizer: log-mels, a bidirectional Mamba-2 encoder, and a cosine codebook."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vocable.nn import mel
from vocable.nn.mamba import MixerConfig, SharedLayer, TwinLayer, rms_norm
from vocable.nn.quantizers import CosineCodebook, ProductQuantizer, best_of
from vocable.values.errors import VocableError
from vocable.values.protocols import Clock
from vocable.values.signals import SPEECH_RATE, Floats


@dataclass(frozen=True, kw_only=True)
class CodeConfig:
    dimension: int
    codes: int
    residual_bytes: int = 16
    code_decay: float = 0.7
    dead_below: float = 2.0

    def __post_init__(self) -> None:
        if self.dimension % self.residual_bytes:
            raise ValueError("residual_bytes must divide dimension")


@dataclass(frozen=True, kw_only=True)
class TokenizerConfig(CodeConfig):
    bands: int
    width: int
    layers: int
    mixer: MixerConfig
    window: int  # mel frames that the encoder sees at once
    hidden: int | None = None  # the MLP's width; without one, layers take the paper's twin form
    stack: int = 1  # mel frames joined into one step of the encoder
    split: int = 1  # output frames that each step gives

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window % (2 * self.stack):
            raise ValueError("window must be an even multiple of stack")
        if self.stack % self.split:
            raise ValueError("split must divide stack")

    @property
    def hop(self) -> int:
        """Samples between output frames."""
        return mel.HOP * self.stack // self.split

    @property
    def grain(self) -> int:
        """The fewest samples that are whole mel frames, and twice which are whole steps."""
        return mel.HOP * math.lcm(self.stack, 2) // 2

    @property
    def clock(self) -> Clock:
        half_window = self.window // 2 * mel.HOP
        return Clock(SPEECH_RATE, self.hop, half_window, half_window)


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


class Quantising(nn.Module):
    """A token for each unit vector, and residual codes for what the token leaves out."""

    def __init__(self, config: CodeConfig) -> None:
        super().__init__()
        self.codebook = CosineCodebook(config.codes, config.dimension, config.code_decay, config.dead_below)
        self.residual = ProductQuantizer(config.dimension, config.residual_bytes)

    def books(self) -> dict[str, Floats]:
        return {"tokens": self.codebook.codes.cpu().numpy(), "residuals": self.residual.centres.cpu().numpy()}

    def remainders(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's token, and what that token leaves unexplained."""
        tokens = best_of(self.codebook(vectors))
        return tokens, vectors - self.codebook.codes[tokens]

    def quantize(self, vectors: Tensor) -> Tensor:
        """[frame, dimension] -> [frame, 1 + residual bytes]"""
        tokens, remainders = self.remainders(vectors)
        return torch.cat([tokens[:, None], self.residual(remainders)], dim=1)


class SearchTokenizer(Quantising):
    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__(config)
        self.config = config
        self.mels = mel.LogMel(config.bands)
        self.encoder = Encoder(config)

    def forward(self, waveforms: Tensor) -> Tensor:
        """[clip, sample] -> [clip, frame, dimension]"""
        return self.encoder(self.mels(waveforms))

    def overlapping(self, halves: Tensor) -> Tensor:
        """[half, grain, sample] -> [window, frame, dimension], for each two neighbouring halves"""
        return self.encoder(self.mels.overlapping(halves.flatten(1)))

    @torch.no_grad()
    def start_from(self, other: "SearchTokenizer") -> None:
        """Compute what `other` does. This one's MLPs may be wider: their new units start out unheard."""
        if replace(other.config, hidden=self.config.hidden) != self.config or (other.config.hidden or 0) > (
            self.config.hidden or 0
        ):
            raise VocableError("a model can start only from one with the same [model], or with a smaller `hidden`")
        own = self.state_dict()
        for name, given in other.state_dict().items():
            if given.shape[1:] != own[name].shape[1:]:
                own[name].zero_()
            own[name][tuple(map(slice, given.shape))] = given
