"""One stage of a speech model's training: its batches and its losses."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vocable.models.codec import Codec
from vocable.models.own_codec import OwnCodec
from vocable.models.speech.config import END, PAD
from vocable.models.speech.network import SpeechNetwork
from vocable.nn.energy import energy_distance
from vocable.nn.sound_losses import mel_distance
from vocable.recipes.speech.config import SpeechStage
from vocable.recipes.speech.examples import Example
from vocable.recipes.speech.latents import speech_of
from vocable.training.loop import Update
from vocable.training.optimizers import OptimizerConfig
from vocable.values.errors import VocableError

_STOP_WEIGHT = 100.0
_NOISE_DRAWS = 64  # Frames share these, which spares most of the head's work and leaves the loss unbiased.
_NEIGHBOURS = 0.1  # A batch comes from this share of all examples by length, so it needs little padding.
_UNPROMPTED = 0.05
_CODEC_RATE, _ANCHOR_WEIGHT, _ANCHOR_FRAMES = 0.05, 5.0, 50


@dataclass(frozen=True, eq=False)
class Row:
    example: Example
    prompt: np.ndarray  # [frame, dimension] of the same voice; it may be empty
    has_text: bool


class SpeechTask:
    def __init__(
        self,
        network: SpeechNetwork,
        codec: Codec,
        examples: Sequence[Example],
        stage: SpeechStage,
        optimizer: OptimizerConfig,
    ) -> None:
        self.network, self.codec, self.stage, self.optimizer = network, codec, stage, optimizer
        self.config = replace(network.config, interleave=None) if stage.offline else network.config
        self.model = nn.ModuleDict({"network": network, **({"codec": codec} if stage.codec_layers else {})})
        self.examples = sorted(examples, key=lambda example: example.length)
        self._cumulative = np.cumsum([example.recorded.weight * example.length**0.5 for example in self.examples])
        self._by_speaker = defaultdict(list)
        for example in self.examples:
            self._by_speaker[example.recorded.speaker].append(example)
        self._progress = 0.0

    def _row(self, example: Example, random: np.random.Generator) -> Row:
        wanted = self.config.prompt_steps * self.config.stack * (random.random() > _UNPROMPTED)
        # Of two draws the longer, as a prompt that a user gives is seldom one word.
        others = self._by_speaker[example.recorded.speaker]
        other = others[random.integers(len(others), size=2).max()]
        first = other.frames.start + random.integers(max(other.length - wanted, 0) + 1)
        prompt = other.recorded.latents[first : min(first + wanted * (other is not example), other.frames.stop)]
        return Row(example, prompt, random.random() >= self.stage.text_dropout)

    def batch(self, random: np.random.Generator, progress: float) -> list[Row]:
        self._progress = progress
        centre, left, rows = random.random(), self.stage.seconds * self.codec.clock.frame_rate, []
        while left > 0:
            place = abs(centre + _NEIGHBOURS * random.uniform(-0.5, 0.5))
            example = self.examples[self._cumulative.searchsorted(min(place, 2 - place) * self._cumulative[-1])]
            rows.append(self._row(example, random))
            left -= example.length + len(rows[-1].prompt) / 2
        return rows

    def updates(self) -> list[Update[list[Row]]]:
        optimizers = self.optimizer.build(self.network)
        if self.stage.codec_layers:
            if not isinstance(self.codec, OwnCodec):
                raise VocableError("codec_layers needs a codec that Vocable trained")
            layers = [x for x in self.codec.encoder.modules() if isinstance(x, nn.Linear | nn.Conv1d | nn.Conv2d)]
            top = nn.ModuleList(layers[-self.stage.codec_layers :])
            optimizers += OptimizerConfig(self.optimizer.rate * _CODEC_RATE).build(top)
        return [Update(optimizers, self._losses)]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self.network.device)

    def _through_codec(self, rows: Sequence[Row]) -> tuple[list[Tensor], Tensor]:
        """Latents that gradients can pass, and a loss that keeps them decodable instead of merely easy."""
        hop, sounds = self.codec.clock.hop, []
        for example in (row.example for row in rows):
            samples = speech_of(example.recorded.utterance, self.codec)
            assert samples is not None
            sounds.append(self._tensor(samples[None, example.frames.start * hop : example.frames.stop * hop]))
        latents = [self.codec.piece_latents(sound)[0] for sound in sounds]
        frames = min(_ANCHOR_FRAMES, *map(len, latents))
        made = self.codec.piece_sound(torch.stack([own[:frames] for own in latents]), None, slice(0, 1))[0]
        return latents, mel_distance(made, torch.cat([sound[:, : frames * hop] for sound in sounds]), (256, 1024))

    def _states(self, rows: Sequence[Row], targets: Sequence[Tensor], terms: dict[str, Tensor]) -> list[Tensor]:
        """Each row's [step + 1, width]."""
        network, timing = self.network, self.network.timing
        texts = [self._tensor(row.example.symbols) for row in rows]
        heard = [own + torch.randn_like(own) * self.stage.feedback_noise * torch.rand(()) for own in targets]
        steps = network.read_steps(torch.cat(heard)).split(list(map(len, heard)))
        if timing:
            vectors, lengths = timing(padded := pad_sequence(texts, batch_first=True, padding_value=PAD))
            ends = [self._tensor(np.asarray(row.example.ends)) for row in rows]
            true = torch.cat([own.diff(prepend=own.new_zeros(1)) for own in ends]).float()
            terms["timing"] = F.poisson_nll_loss(lengths[padded != PAD], true, full=True)
        inputs, places = [], []
        for number, (row, text, own) in enumerate(zip(rows, texts, steps, strict=True)):
            text = text if row.has_text else text.new_full((1,), END)
            order, predictors = (self._tensor(np.array(x)) for x in self.config.layout(len(text), len(own)))
            sequence = torch.cat([network.read_text(text), own])[order]
            if timing and row.has_text:
                frames = torch.arange(len(predictors) * timing.stack, device=own.device)
                sequence = sequence.index_add(
                    0, predictors, timing.hints(vectors[number], ends[number], frames).float()
                )
            if len(row.prompt):
                prompt = network.read_steps(network.space.steps(self._tensor(row.prompt).float()), as_prompt=True)
                sequence, predictors = torch.cat([prompt, sequence]), predictors + len(prompt)
            inputs.append(sequence)
            places.append(predictors)
        states = network.backbone(pad_sequence(inputs, batch_first=True))
        return [own[at] for own, at in zip(states, places, strict=True)]

    def _noise_scale(self) -> float:
        first, last = self.stage.noise_scale or (self.config.noise_scale,) * 2
        return last + (first - last) * (1 + math.cos(math.pi * self._progress)) / 2

    def _losses(self, rows: list[Row]) -> dict[str, Tensor]:
        network, terms = self.network, dict[str, Tensor]()
        if self.stage.codec_layers:
            latents, anchor = self._through_codec(rows)
            terms["codec"] = _ANCHOR_WEIGHT * anchor
        else:
            latents = [self._tensor(row.example.recorded.latents[row.example.frames]).float() for row in rows]
        with torch.autocast(network.device.type, enabled=False):
            targets = list(map(network.space.steps, latents))
        states = self._states(rows, targets, terms)
        logits = network.stop(torch.cat(states))[:, 0].float()
        stops = torch.cat([F.pad(logits.new_ones(1), (len(own), 0)) for own in targets])
        terms["stop"] = F.binary_cross_entropy_with_logits(logits, stops, pos_weight=logits.new_tensor(_STOP_WEIGHT))
        conditions, wanted = torch.cat([own[:-1] for own in states]), torch.cat(targets)
        noise = torch.randn(2, 1, _NOISE_DRAWS, self.config.noise, device=network.device) * self._noise_scale()
        grid = F.pad(conditions, (0, 0, 0, -len(conditions) % _NOISE_DRAWS)).unflatten(0, (-1, _NOISE_DRAWS))
        samples = network.head(grid, network.head.modulations(noise)).flatten(1, 2)[:, : len(wanted)]
        terms["energy"] = energy_distance(samples, wanted)
        if self.stage.continuity:
            errors = (samples - wanted).split(list(map(len, targets)), dim=1)
            jumps = torch.cat([own.diff(dim=1) for own in errors], dim=1)
            terms["continuity"] = self.stage.continuity * torch.linalg.vector_norm(jumps, dim=-1).mean()
        return terms
