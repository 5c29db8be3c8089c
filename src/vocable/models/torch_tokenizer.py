"""A search tokenizer run through its PyTorch definition, which can use a GPU."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from vocable.models.folders import load_model
from vocable.models.tokenizer import SearchTokenizer, TokenizerConfig
from vocable.runtime.opening import EXPORTED
from vocable.runtime.tokenizer import WindowedTokenizer, read_calibration, spread_books
from vocable.values.protocols import Calibration
from vocable.values.signals import Floats


def load_encoder(folder: Path) -> SearchTokenizer:
    return load_model(folder, EXPORTED, TokenizerConfig, SearchTokenizer)


class TorchTokenizer(WindowedTokenizer):
    def __init__(self, model: SearchTokenizer, calibration: Calibration | None = None) -> None:
        self._model, self._device = model, model.codebook.sums.device
        self.clock, self.codebooks, self.calibration = model.config.clock, spread_books(model.books()), calibration
        self._grain = model.config.grain
        if self._device.type != "cpu":
            self.piece_strides = 256

    @classmethod
    def open(cls, folder: Path, device: str) -> "TorchTokenizer":
        return cls(load_encoder(folder).to(device), read_calibration(folder))

    @torch.inference_mode()
    def _vectors(self, halves: Floats) -> Floats:
        return self._model.overlapping(torch.tensor(halves, device=self._device)).cpu().numpy()

    @torch.inference_mode()
    def _codes(self, vectors: Floats) -> NDArray[np.int64]:
        return self._model.quantize(torch.tensor(vectors, device=self._device)).cpu().numpy()
