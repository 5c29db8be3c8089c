"""The exported search tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from safetensors.numpy import load_file

from vocable.values.errors import VocableError
from vocable.values.model_folders import ENCODER, MODEL, QUANTIZER, TABLES
from vocable.values.protocols import Calibration, Clock
from vocable.values.signals import Floats, Latents, Tokens

onnxruntime.disable_telemetry_events()


def open_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # One stream on each core is faster than several threads on one stream.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])


def read_calibration(folder: Path) -> Calibration | None:
    try:
        weights = MODEL.read(folder).get("scores")
        return weights and Calibration(**weights)
    except TypeError as error:
        raise VocableError(f"{MODEL.manifest(folder)} is damaged: restore it from a backup") from error


def spread_books(books: Mapping[str, Floats]) -> list[Floats]:
    """The tokens, then a product quantiser's [part, code, width] as additive books, each zero outside its columns."""
    parts, _, width = (centres := books["residuals"]).shape
    return [
        books["tokens"],
        *(np.pad(centres[n], ((0, 0), (n * width, (parts - 1 - n) * width))) for n in range(parts)),
    ]


def _swapped(windows: Floats) -> Floats:
    """[window, frame, dimension], with the halves of each changed over"""
    return np.roll(windows, windows.shape[1] // 2, axis=1)


class WindowedTokenizer(ABC):
    """Runs an encoder on half-overlapping windows and fades between them, as each is least sure at its ends."""

    clock: Clock
    codebooks: list[Floats]
    calibration: Calibration | None
    piece_strides = 24
    _step: int  # samples in a step of the encoder

    @abstractmethod
    def _vectors(self, steps: Floats) -> Floats:
        """[window, step, sample] -> [window, frame, dimension]"""

    @abstractmethod
    def _codes(self, vectors: Floats) -> NDArray[np.int64]:
        """[frame, dimension] -> [frame, book]"""

    def _run(self, windows: Floats) -> Floats:
        """[window, sample] -> [window, frame, dimension]"""
        surplus = -windows.shape[1] % self._step
        steps = (np.pad(windows, ((0, 0), (0, surplus)), "edge") if surplus else windows).reshape(
            len(windows), -1, self._step
        )
        return self._vectors(np.ascontiguousarray(steps))

    def _inner_vectors(self, piece: Floats) -> Floats:
        hop, stride = self.clock.hop, self.clock.stride
        whole = np.pad(piece, (0, -len(piece) % stride), "edge")
        windows = np.lib.stride_tricks.sliding_window_view(whole, 2 * stride)[::stride]
        # A window that is half padding hears nothing that its neighbour does not, so the neighbour stands in for it.
        bare_start = int(not np.ptp(piece[:stride]))
        bare_end = int(not np.ptp(piece[-stride:]) and len(windows) - bare_start > 1)
        run = self._run(windows[bare_start : len(windows) - bare_end])
        vectors = np.concatenate([_swapped(run[:bare_start]), run, _swapped(run[len(run) - bare_end :])])
        half = stride // hop
        rising = ((np.arange(half, dtype=np.float32) + 0.5) / half)[:, None]
        mixed = (vectors[:-1, half:] * (1 - rising) + vectors[1:, :half] * rising).reshape(-1, vectors.shape[2])
        mixed = mixed[: -((2 * stride - len(piece)) // hop)]
        return (mixed / np.linalg.norm(mixed, axis=1, keepdims=True).clip(min=1e-6)).astype(np.float32)

    def encode(self, piece: Floats) -> Tokens:
        return Tokens(self._codes(self._inner_vectors(piece)), self.clock.frame_rate)

    def embed(self, clip: Floats) -> Latents:
        clock = self.clock
        if len(clip) > 2 * clock.stride:
            return Latents(self._inner_vectors(np.pad(clip, clock.context, "edge")), clock.frame_rate)
        return Latents(self._run(clip[None])[0, : max(round(len(clip) / clock.hop), 1)], clock.frame_rate)


class OnnxTokenizer(WindowedTokenizer):
    def __init__(self, folder: Path) -> None:
        fields = MODEL.read(folder)
        self._folder = folder
        try:
            self.clock = Clock(**fields["clock"])
            self._encoder = open_session(folder / ENCODER)
            self.codebooks = spread_books(load_file(folder / TABLES))
        except Exception as error:  # ONNX Runtime's and safetensors' errors share no other base.
            raise VocableError(f"the model in {folder} is damaged, or is not a search tokenizer") from error
        self.calibration = read_calibration(folder)
        self._step = self._encoder.get_inputs()[0].shape[-1]

    @cached_property
    def _quantizer(self) -> onnxruntime.InferenceSession:
        return open_session(self._folder / QUANTIZER)

    def _vectors(self, steps: Floats) -> Floats:
        vectors: Floats = self._encoder.run(None, {"steps": steps})[0]
        return vectors

    def _codes(self, vectors: Floats) -> NDArray[np.int64]:
        codes: NDArray[np.int64] = self._quantizer.run(None, {"vectors": vectors})[0]
        return codes
