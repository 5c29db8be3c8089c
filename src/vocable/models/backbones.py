"""Any model, by name, as a source of frames."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vocable.audio.decode import resample
from vocable.data.bank import HOP
from vocable.models import hubert
from vocable.models.codec import CODECS, Codec, open_codec
from vocable.models.representation import Representation
from vocable.nn import mel
from vocable.nn.cepstra import cepstra, with_deltas
from vocable.nn.quantizers import nearest
from vocable.runtime.opening import TOKENIZERS, open_tokenizer
from vocable.values.errors import VocableError
from vocable.values.folders import name_from
from vocable.values.model_folders import FOREIGN_CONFIG, find_model, keep_model, local_fingerprint, model_kind
from vocable.values.protocols import Tokenizer
from vocable.values.signals import SPEECH_RATE, Audio, Floats

_MEL_BANDS = 80


class _Cepstra(Representation):
    standardises = False

    def _layers(self, clips: Floats) -> list[Tensor]:
        values = cepstra(torch.tensor(clips))
        values[..., 0] -= values[..., 0].amax(dim=1, keepdim=True)  # The level must not matter.
        return [with_deltas(values)[:, ::2]]


class _Mels(Representation):
    standardises = False

    def __init__(self) -> None:
        self._mels = mel.LogMel(_MEL_BANDS)

    def _layers(self, clips: Floats) -> list[Tensor]:
        return [self._mels(torch.tensor(clips)).unflatten(1, (-1, 2)).flatten(2)]


class _CodecLatents(Representation):
    standardises = False

    def __init__(self, folder: Path, device: str) -> None:
        self._codec = open_codec(folder).to(device)

    def _layers(self, clips: Floats) -> list[Tensor]:
        return [torch.from_numpy(self._codec.summed(clips))]


class _SearchVectors(Representation):
    """With layer 1, each frame is only its token's vector."""

    standardises = False

    def __init__(self, tokenizer: Tokenizer, layer: int | None) -> None:
        if layer not in (None, 1):
            raise VocableError(f"a search tokenizer has only layer 1, its tokens, and no layer {layer}")
        self._tokenizer, self._book = tokenizer, torch.tensor(tokenizer.codebooks[0]) if layer else None

    def _layers(self, clips: Floats) -> list[Tensor]:
        vectors = torch.from_numpy(np.stack([self._tokenizer.embed(clip).vectors for clip in clips]))
        return [vectors if self._book is None else self._book[nearest(vectors, F.normalize(self._book, dim=1))]]


class Reconstructed(Representation):
    """Another representation, of what a codec makes of the sound."""

    def __init__(self, inner: Representation, codec: Codec) -> None:
        self._inner, self._codec, self.standardises = inner, codec, inner.standardises

    def _layers(self, clips: Floats) -> list[Tensor]:
        rate = self._codec.clock.sample_rate
        made = resample(Audio(self._codec.round_trip(resample(Audio(clips), rate).samples), rate), SPEECH_RATE).samples
        return self._inner._layers(np.pad(made, ((0, 0), (0, HOP)))[:, : clips.shape[1]])


SPECTRA = {"mfcc": _Cepstra, "mels": _Mels}


@dataclass(frozen=True)
class Backbone:
    model: str  # mfcc, mels, a shipped name, a folder or a Hugging Face id
    layer: int | None = None  # by default, the last
    revision: str | None = None

    @cached_property
    def name(self) -> str:
        """Fit for a file's name, and new for each version of the model."""
        version = self.revision or local_fingerprint(self.model)
        ending = f"-{self.layer}-{name_from(version)}" if version else f"-{self.layer}"
        return re.sub(r"[/\\:]", "_", self.model)[-100:] + ending

    def open(self, device: str = "cpu", within: Path | None = None) -> Representation:
        """`within` is the folder that `kept` was given."""
        if self.model in SPECTRA:
            return SPECTRA[self.model]()
        folder = within / self.model if within and not self.revision else find_model(self.model, revision=self.revision)
        kind = model_kind(folder)
        if kind in TOKENIZERS:
            return _SearchVectors(open_tokenizer(folder, device), self.layer)
        if kind == hubert.KIND:
            return hubert.HubertFrames(folder, self.layer, device)
        if kind in CODECS:
            return _CodecLatents(folder, device)
        if not (folder / FOREIGN_CONFIG).exists():
            raise VocableError(f"{self.model} is a {kind}, where a speech encoder or a codec is needed")
        from vocable.models.pretrained import PretrainedEncoder  # transformers takes seconds to load.

        return PretrainedEncoder(folder, self.layer, device)

    def kept(self, folder: Path, number: int) -> "Backbone":
        """For a model's folder to refer to: pinned if it is on the hub, and otherwise copied into the folder."""
        if self.model in SPECTRA or self.revision:
            return self
        revision = keep_model(self.model, folder / f"backbone{number}")
        return replace(self, revision=revision) if revision else replace(self, model=f"backbone{number}")
