"""One stage of a codec's training: its batches and its losses."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from vocable.models.own_codec import OwnCodec
from vocable.nn import sound_losses as losses
from vocable.nn.discriminators import Discriminators
from vocable.nn.spectra import analyse, power
from vocable.nn.spectral_codec import SpectralDecoder
from vocable.nn.voice import WINDOW
from vocable.recipes.codec.clips import Clips
from vocable.recipes.codec.config import CodecRecipe, CodecStage
from vocable.training.loop import Update

_DISCRIMINATOR_CLIP = 10.0


@dataclass(eq=False)
class Batch:
    real: Tensor  # [clip, sample]
    stages: Tensor  # [clip]
    # The codec runs once a step, and both sides of the contest use its result.
    made: Tensor | None = None
    terms: dict[str, Tensor] = field(default_factory=dict)


@dataclass(eq=False)
class CodecTask:
    codec: OwnCodec
    discriminators: Discriminators
    clips: Clips
    recipe: CodecRecipe
    stage: CodecStage

    @cached_property
    def model(self) -> nn.Module:
        judges = {"discriminators": self.discriminators} if self.stage.is_adversarial else {}
        return nn.ModuleDict({"codec": self.codec, **judges})

    def batch(self, random: np.random.Generator, progress: float) -> Batch:
        stage, codec = self.stage, self.codec
        real = self.clips.draw(stage.batch, stage.frames * codec.clock.hop, random)
        stages = torch.full((stage.batch,), codec.stages)
        dropped = round(stage.batch * stage.dropout)
        stages[stage.batch - dropped :] = torch.randint(1, codec.stages + 1, (dropped,))
        return Batch(real.to(codec.device), stages.to(codec.device))

    def updates(self) -> list[Update[Batch]]:
        trained = self.codec.decoder if self.stage.train == "decoder" else self.codec
        generator = Update(self.recipe.optimizer.build(trained), self._generator_losses, self.recipe.clip)
        if not self.stage.is_adversarial:
            return [generator]
        optimizers = self.recipe.discriminator_optimizer.build(self.discriminators)
        return [Update(optimizers, self._discriminator_losses, _DISCRIMINATOR_CLIP), generator]

    def _latents(self, batch: Batch) -> Tensor:
        stage = self.stage
        latents = self.codec.encoder(batch.real)
        if stage.quantizer == "off":
            return latents
        with torch.autocast(latents.device.type, enabled=False):
            latents, commitment, codebook = self.codec.quantizer(latents, batch.stages)
        if stage.train == "all":
            batch.terms |= {"commitment": stage.commitment * commitment, "codebook": stage.codebook * codebook}
        return latents

    def _reconstruct(self, batch: Batch) -> None:
        stage, decoder = self.stage, self.codec.decoder
        with torch.set_grad_enabled(stage.train == "all"):
            latents = self._latents(batch)
        exact = torch.autocast(latents.device.type, enabled=False)
        if not isinstance(decoder, SpectralDecoder):
            batch.made = decoder(latents, None, slice(0, 1))[0]
        else:
            voice = decoder.describe(latents)
            with exact:
                if stage.spectrum:
                    distance = losses.loudness_distance(voice.magnitudes.square(), power(analyse(batch.real, WINDOW)))
                    batch.terms["spectrum"] = stage.spectrum * distance
                if stage.loudness or stage.mel or stage.is_adversarial:
                    batch.made = decoder.vocoder(voice)[0]
        if batch.made is None:
            return
        with torch.autocast(latents.device.type, enabled=False):
            if stage.mel:
                batch.terms["mel"] = stage.mel * losses.mel_distance(batch.made, batch.real, stage.windows)
            if stage.loudness:
                spectra = (
                    [losses.short_time_power(x, size) for x in (batch.made, batch.real)] for size in stage.windows
                )
                batch.terms["loudness"] = (
                    stage.loudness * torch.stack([losses.loudness_distance(*x) for x in spectra]).mean()
                )

    def _discriminator_losses(self, batch: Batch) -> dict[str, Tensor]:
        self._reconstruct(batch)
        assert batch.made is not None
        made, real = (self.discriminators(x[: self.stage.judged].detach()) for x in (batch.made, batch.real))
        return {"discriminator": losses.discriminator_loss(made, real)}

    def _generator_losses(self, batch: Batch) -> dict[str, Tensor]:
        stage = self.stage
        if not stage.is_adversarial:
            self._reconstruct(batch)
            return batch.terms
        assert batch.made is not None
        made = self.discriminators(batch.made[: stage.judged])
        with torch.no_grad():
            real = self.discriminators(batch.real[: stage.judged])
        feature, adversarial = losses.feature_loss(made, real), losses.adversarial_loss(made)
        return batch.terms | {"feature": stage.feature * feature, "adversarial": stage.adversarial * adversarial}
