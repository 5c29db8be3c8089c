"""A search tokenizer on top of other models' frames: a head, then codes."""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vocable.data.bank import HOP, at_bank_level
from vocable.models.backbones import Backbone
from vocable.models.folders import load_model
from vocable.models.representation import WINDOW, Representation, windows
from vocable.models.tokenizer import CodeConfig, Quantising
from vocable.runtime.opening import ON_FEATURES
from vocable.runtime.tokenizer import read_calibration, spread_books
from vocable.values.protocols import Clock
from vocable.values.signals import SPEECH_RATE, Floats, Latents, Tokens


class Head(nn.Module):
    """A projection of standardised features, and with `width` an MLP beside it."""

    mean: Tensor
    scale: Tensor

    def __init__(self, inputs: int, width: int, dimension: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.direct = nn.Linear(inputs, dimension)
        layers = (nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, dimension)) if width else None
        self.deep = layers and nn.Sequential(*layers)

    @torch.no_grad()
    def fit(self, sample: Tensor) -> "Head":
        """Project onto the principal components of [frame, feature], half whitened."""
        self.mean.copy_(sample.mean(dim=0))
        self.scale.copy_(sample.std(dim=0) + 1e-3)
        variances, directions = torch.linalg.eigh(torch.cov((sample / self.scale).T))
        basis = (directions / (variances.clamp(min=0) + 0.01) ** 0.25).flip(1).T[: len(self.direct.weight)]
        self.direct.weight.zero_()[: len(basis)] = basis
        self.direct.bias.zero_()
        return self

    def project(self, features: Tensor) -> Tensor:
        inputs = (features - self.mean) / self.scale
        return self.direct(inputs) + self.deep(inputs) if self.deep else self.direct(inputs)

    def forward(self, features: Tensor) -> Tensor:
        """[..., feature] -> [..., dimension], of unit length"""
        return F.normalize(self.project(features).float(), dim=-1)


@dataclass(frozen=True, kw_only=True)
class FeatureConfig(CodeConfig):
    backbones: tuple[Backbone, ...]
    inputs: int
    width: int


class FeatureModel(Quantising):
    def __init__(self, config: FeatureConfig) -> None:
        super().__init__(config)
        self.config = config
        self.head = Head(config.inputs, config.width, config.dimension)


class FeatureTokenizer:
    clock = Clock(SPEECH_RATE, HOP, WINDOW - 2 * SPEECH_RATE, SPEECH_RATE)
    piece_strides = 1

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self._folder, self._device = folder, device
        self._model = load_model(folder, ON_FEATURES, FeatureConfig, FeatureModel).to(device)
        self.codebooks, self.calibration = spread_books(self._model.books()), read_calibration(folder)
        self._turn = threading.Lock()  # PyTorch gives every core to each call.

    @cached_property
    def _backbones(self) -> list[Representation]:
        """Only work on sound needs them."""
        return [backbone.open(self._device, self._folder) for backbone in self._model.config.backbones]

    @torch.no_grad()
    def _vectors(self, clip: Floats) -> Tensor:
        pieces = [at_bank_level(x - x.mean())[None] for x in windows(np.pad(clip, (0, -len(clip) % HOP), "edge"))]
        with self._turn:
            features = [torch.cat([backbone(x)[0] for x in pieces]).to(self._device) for backbone in self._backbones]
            return self._model.head(torch.cat(features, dim=1))

    def encode(self, piece: Floats) -> Tokens:
        self.clock.check_piece(piece)
        context = self.clock.context // HOP
        codes = self._model.quantize(self._vectors(piece)[context:-context])
        return Tokens(codes.cpu().numpy(), self.clock.frame_rate)

    def embed(self, clip: Floats) -> Latents:
        return Latents(self._vectors(clip)[: max(round(len(clip) / HOP), 1)].cpu().numpy(), self.clock.frame_rate)
