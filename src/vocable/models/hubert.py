"""HuBERT, on a codec's summed codebook vectors or on the waveform."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vocable.models.codec import Codec, open_codec
from vocable.models.folders import load_model
from vocable.models.representation import Representation
from vocable.nn.transformer import Dropout, PostNormLayer, TransformerConfig
from vocable.values.errors import VocableError
from vocable.values.model_folders import MODEL, kept_codec
from vocable.values.signals import Floats

KIND = "speech-encoder"  # transformers has a model type called "hubert".
_CONVOLUTIONS = ((10, 5), (3, 2), (3, 2), (3, 2), (3, 2), (2, 2), (2, 2))  # kernel, stride
_OVERHANG = 40  # Together they see 400 samples for each hop of 320.


@dataclass(frozen=True)
class HubertConfig:
    transformer: TransformerConfig
    position_kernel: int = 128
    position_groups: int = 16
    layer_drop: float = 0.05
    standardise: bool = False  # each dimension of a codec's vectors over the clip, as the waveform front end does
    channels: tuple[int, ...] = (512,) * len(_CONVOLUTIONS)  # of the waveform front end's convolutions

    def __post_init__(self) -> None:
        if self.transformer.width % self.position_groups:
            raise ValueError("position_groups must divide the width")
        if len(self.channels) != len(_CONVOLUTIONS):
            raise ValueError(f"channels must list {len(_CONVOLUTIONS)} sizes")


class WaveformFront(nn.Module):
    def __init__(self, channels: tuple[int, ...]) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Linear(kernel * inputs, outputs, bias=False)
            for (inputs, outputs), (kernel, _) in zip(pairwise((1, *channels)), _CONVOLUTIONS, strict=True)
        )
        self.norm = nn.GroupNorm(channels[0], channels[0])
        for layer in self.convolutions:
            nn.init.kaiming_normal_(layer.get_parameter("weight"))

    def forward(self, waveforms: Tensor) -> Tensor:
        """[clip, whole frames of samples] -> [clip, frame, channel]. Matrix products are the fastest convolutions."""
        x = F.pad(F.layer_norm(waveforms, waveforms.shape[1:], eps=1e-9), (_OVERHANG, _OVERHANG))[..., None]
        for number, (layer, (kernel, stride)) in enumerate(zip(self.convolutions, _CONVOLUTIONS, strict=True)):
            last = (x.shape[1] - kernel) // stride * stride
            x = layer(torch.cat([x[:, tap : tap + last + 1 : stride] for tap in range(kernel)], dim=2))
            x = F.gelu(x if number else self.norm(x.mT).mT)
        return x


class Hubert(nn.Module):
    def __init__(self, config: HubertConfig, latents: int | None) -> None:
        """`latents` is the width of a codec's vectors. Without it, the model reads waveforms."""
        super().__init__()
        self.config, width, inputs = config, config.transformer.width, latents or config.channels[-1]
        self.front = nn.Identity() if latents else WaveformFront(config.channels)
        self.input = nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, width), Dropout(config.transformer.dropout))
        self.hidden_frame = nn.Parameter(torch.rand(width))
        kernel = config.position_kernel
        position = nn.Conv1d(width, width, kernel, padding=kernel // 2, groups=config.position_groups)
        nn.init.normal_(position.weight, std=2 / (kernel * width) ** 0.5)
        self.position = nn.utils.parametrizations.weight_norm(position, dim=2)
        self.norm = nn.Sequential(nn.LayerNorm(width), Dropout(config.transformer.dropout))
        self.layers = nn.ModuleList(PostNormLayer(config.transformer) for _ in range(config.transformer.layers))
        for part in self.layers.modules():
            if isinstance(part, nn.Linear):
                nn.init.normal_(part.weight, std=0.02)
                nn.init.zeros_(part.bias)

    def forward(self, inputs: Tensor, hidden: Tensor | None = None, depth: int | None = None) -> list[Tensor]:
        """[clip, frame, latent] or [clip, sample] -> [clip, frame, width] before the first layer, and after each.

        hidden: [clip, frame], True for the frames that the model must guess.
        """
        if self.config.standardise and inputs.ndim == 3:
            inputs = F.layer_norm(inputs.mT, inputs.shape[1:2]).mT
        x = self.input(self.front(inputs))
        x = x if hidden is None else torch.where(hidden[..., None], self.hidden_frame.to(x.dtype), x)
        outputs = [self.norm(x + F.gelu(self.position(x.mT).mT[:, : x.shape[1]]))]
        for layer in list(self.layers)[:depth]:
            dropped = self.training and torch.rand(()) < self.config.layer_drop
            outputs.append(outputs[-1] if dropped else layer(outputs[-1]))
        return outputs


class HubertFrames(Representation):
    def __init__(self, folder: Path, layer: int | None, device: str) -> None:
        fields = MODEL.read(folder)
        model = load_model(folder, KIND, HubertConfig, lambda config: Hubert(config, fields.get("latents")))
        if layer is not None and not 1 <= layer <= len(model.layers):
            raise VocableError(f"the model in {folder} has layers 1 to {len(model.layers)}, not {layer}")
        self._model, self._depth, self._device = model.to(device), layer, device
        self._codec: Codec | None = None
        if fields.get("latents"):
            self._codec, self._stages = open_codec(kept_codec(folder)).to(device), fields["stages"]

    def _layers(self, clips: Floats) -> list[Tensor]:
        clips = self._codec.summed(clips, self._stages) if self._codec else clips
        layers: list[Tensor] = self._model(torch.tensor(clips, device=self._device), depth=self._depth)
        return layers


def span_mask(clips: int, frames: int, span: int, share: float, random: np.random.Generator) -> Tensor:
    """[clip, frame]. `share` / `span` of the frames begin a span, and spans may overlap."""
    hidden, places = np.zeros((clips, frames + span), bool), max(frames - span, 1)
    for row in hidden:
        count = min(max(2 if share else 0, int(share * frames / span + random.random())), places)
        row[random.choice(places, count, replace=False)[:, None] + np.arange(span)] = True
    return torch.from_numpy(hidden[:, :frames])
