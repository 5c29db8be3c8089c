"""How alike two voices are."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
import transformers

from vocable.index.queries import unit
from vocable.models.folders import load_foreign
from vocable.nn.cepstra import cepstra
from vocable.nn.pitch import PitchTracker
from vocable.values.signals import SPEECH_RATE, Floats

Embedder = Callable[[Floats], Floats]  # [sample] at 16 kHz -> a unit vector
_PIECE = 2 * SPEECH_RATE
_SHRINKAGE = 0.1


def xvectors(name: str, device: str) -> Embedder:
    model = load_foreign(transformers.AutoModelForAudioXVector, name, use_safetensors=True, dtype="float32").to(device)
    extractor = load_foreign(transformers.AutoFeatureExtractor, name)

    @torch.inference_mode()
    def embed(samples: Floats) -> Floats:
        long_enough = np.resize(samples, max(len(samples), SPEECH_RATE))
        inputs = extractor(long_enough, sampling_rate=SPEECH_RATE, return_tensors="pt").to(device)
        return unit(model(**inputs).embeddings[0].cpu().numpy())

    return embed


class VoiceProbe:
    """Discriminant analysis of cepstral and pitch statistics, fitted on a few real recordings of each speaker.

    It knows a speaker's microphone as much as their voice, so it suits comparisons within one corpus.
    """

    def __init__(self, clips: Sequence[Floats], speakers: Sequence[str]) -> None:
        self._tracker = PitchTracker()
        groups: dict[str, list[Floats]] = defaultdict(list)
        for clip, speaker in zip(clips, speakers, strict=True):
            groups[speaker] += map(self._statistics, np.array_split(clip, max(len(clip) // _PIECE, 1)))
        pieces = np.concatenate(list(groups.values()))
        self._mean, scale = pieces.mean(axis=0), pieces.std(axis=0) + 1e-6
        within = np.concatenate([own - np.mean(own, axis=0) for own in groups.values()]) / scale
        variances, directions = np.linalg.eigh(within.T @ within / len(within) + _SHRINKAGE * np.eye(len(scale)))
        self._basis = directions / np.sqrt(variances) / scale[:, None]

    def _statistics(self, samples: Floats) -> Floats:
        waveform = torch.tensor(samples)[None]
        frames, (octaves, strengths) = cepstra(waveform, 25)[0], self._tracker(waveform)
        loud = frames[frames[:, 0] >= frames[:, 0].median(), 1:]
        pitch = octaves[strengths >= strengths.quantile(0.6)].median()
        return torch.cat([loud.mean(dim=0), loud.std(dim=0, correction=0), pitch[None]]).numpy()

    def __call__(self, samples: Floats) -> Floats:
        return unit((self._statistics(samples) - self._mean) @ self._basis)
