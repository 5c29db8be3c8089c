"""The layers of a transformers speech encoder, as frame features."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor

from vocable.data.bank import HOP
from vocable.models.folders import load_foreign
from vocable.models.representation import Representation
from vocable.nn.precision import has_fast_bfloat16
from vocable.values.errors import VocableError
from vocable.values.signals import SPEECH_RATE, Floats


class PretrainedEncoder(Representation):
    """Whisper's encoder, or wav2vec2 and its kin, cut off after `layer`."""

    def __init__(self, folder: Path, layer: int | None, device: str = "cpu") -> None:
        dtype = torch.bfloat16 if has_fast_bfloat16(torch.device(device)) else torch.float32
        # On a processor, fused attention is half as fast as plain products.
        options = {"dtype": dtype, "use_safetensors": True, "attn_implementation": "eager" if device == "cpu" else None}
        model = load_foreign(transformers.AutoModel, folder, **options)
        self.packs = self._is_whisper = model.config.model_type == "whisper"
        in_step = self._is_whisper or getattr(model.config, "inputs_to_logits_ratio", None) == HOP
        if not (in_step and hasattr(model.encoder, "layers")):
            raise VocableError(
                f"the {model.config.model_type} model in {folder} is not a speech encoder or a codec known here"
            )
        self._extractor = load_foreign(transformers.AutoFeatureExtractor, folder)
        if layer is not None and not 1 <= layer <= len(model.encoder.layers):
            raise VocableError(f"the model in {folder} has layers 1 to {len(model.encoder.layers)}, not {layer}")
        model.encoder.layers = model.encoder.layers[:layer]
        self._model = (model.encoder if self._is_whisper else model).eval().to(device)

    def _layers(self, clips: Floats) -> list[Tensor]:
        # wav2vec2's 400-sample frames are centred on ours once 40 samples are added at each end.
        padded = clips if self._is_whisper else np.pad(clips, ((0, 0), (40, 40)))
        inputs = self._extractor(list(padded), sampling_rate=SPEECH_RATE, return_tensors="pt", padding="longest")
        values = inputs[self._model.main_input_name].to(self._model.device, self._model.dtype)
        if self._is_whisper:
            return self._whisper_layers(values)
        return list(self._model(values, output_hidden_states=True).hidden_states)

    def _whisper_layers(self, mels: Tensor) -> list[Tensor]:
        """Its own forward pass accepts only whole windows of 30 s."""
        model = self._model
        first = F.gelu(model.conv2(F.gelu(model.conv1(mels)))).mT.contiguous()
        layers = [first + model.embed_positions.weight[: first.shape[1]]]
        for layer in model.layers:
            layers.append(layer(layers[-1], None))
        return [*layers[:-1], model.layer_norm(layers[-1])]
