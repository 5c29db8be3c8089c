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
_CACHED_FRAMES = 128  # Their distances to every code stay in the processor's cache.
_QUIET = 0.03  # of a window's energy. More than that costs accuracy in short, tightly cut files.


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


def _filled(samples: Floats, unit: int) -> Floats:
    """With the last sample repeated, up to a multiple of `unit`."""
    return np.pad(samples, (0, -len(samples) % unit), "edge")


def _opens_quietly(samples: Floats, stride: int) -> bool:
    """Whether [sample] begins with a stride of padding, and with little sound where a window over that would count."""
    if np.ptp(samples[:stride]):
        return False
    window = samples[stride : 3 * stride]
    power = np.square(window - window.mean())
    return bool((power[:stride] * np.arange(stride, 0, -1, dtype=np.float32)).sum() <= _QUIET * stride * power.sum())


def _swapped(windows: Floats) -> Floats:
    """[window, frame, dimension], with the halves of each changed over"""
    return np.roll(windows, windows.shape[1] // 2, axis=1)


class WindowedTokenizer(ABC):
    """Runs an encoder on half-overlapping windows and fades between them, as each is least sure at its ends."""

    clock: Clock
    codebooks: list[Floats]
    calibration: Calibration | None
    piece_strides = 24
    _grain: int  # Half of a window is a multiple of so many samples.

    @abstractmethod
    def _vectors(self, halves: Floats) -> Floats:
        """[half of a window, grain, sample] -> [window, frame, dimension]"""

    @abstractmethod
    def _codes(self, vectors: Floats) -> NDArray[np.int64]:
        """[frame, dimension] -> [frame, book]"""

    def _run(self, samples: Floats, halves: int) -> Floats:
        """[sample] -> [window, frame, dimension], where each two neighbouring `halves` make a window"""
        return self._vectors(np.ascontiguousarray(samples).reshape(halves, -1, self._grain))

    def _inner_vectors(self, piece: Floats) -> Floats:
        hop, stride = self.clock.hop, self.clock.stride
        whole = _filled(piece, stride)
        # Where a recording opens or closes quietly, the window that is half padding adds nothing to its neighbour.
        bare_start = int(_opens_quietly(whole, stride))
        bare_end = int(len(whole) // stride - bare_start > 2 and _opens_quietly(whole[::-1], stride))
        heard = whole[bare_start * stride : len(whole) - bare_end * stride]
        run = self._run(heard, len(heard) // stride)
        vectors = np.concatenate([_swapped(run[:bare_start]), run, _swapped(run[len(run) - bare_end :])])
        half = stride // hop
        rising = ((np.arange(half, dtype=np.float32) + 0.5) / half)[:, None]
        mixed = (vectors[:-1, half:] * (1 - rising) + vectors[1:, :half] * rising).reshape(-1, vectors.shape[2])
        mixed = mixed[: -((2 * stride - len(piece)) // hop)]
        return (mixed / np.linalg.norm(mixed, axis=1, keepdims=True).clip(min=1e-6)).astype(np.float32)

    def encode(self, piece: Floats) -> Tokens:
        self.clock.check_piece(piece)
        return Tokens(self._codes(self._inner_vectors(piece)), self.clock.frame_rate)

    def embed(self, clip: Floats) -> Latents:
        clock = self.clock
        if len(clip) > 2 * clock.stride:
            return Latents(self._inner_vectors(np.pad(clip, clock.context, "edge")), clock.frame_rate)
        [vectors] = self._run(_filled(clip, 2 * self._grain), 2)
        return Latents(vectors[: max(round(len(clip) / clock.hop), 1)], clock.frame_rate)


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
        [given] = self._encoder.get_inputs()
        # An index's copy of its model may take whole windows, as [window, step, sample].
        self._step = given.shape[-1] if given.name == "steps" else None
        self._grain = self._step // 2 if self._step else given.shape[-1]

    @cached_property
    def _quantizer(self) -> onnxruntime.InferenceSession:
        return open_session(self._folder / QUANTIZER)

    def _vectors(self, halves: Floats) -> Floats:
        if self._step:
            inputs = {"steps": np.hstack([halves[:-1], halves[1:]]).reshape(len(halves) - 1, -1, self._step)}
        else:
            inputs = {"halves": halves}
        vectors: Floats = self._encoder.run(None, inputs)[0]
        return vectors

    def _codes(self, vectors: Floats) -> NDArray[np.int64]:
        parts = np.array_split(vectors, len(vectors) // _CACHED_FRAMES + 1)
        return np.concatenate([self._quantizer.run(None, {"vectors": part})[0] for part in parts])
