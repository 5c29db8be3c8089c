"""The whole recipe: corpora in, a codec's folder out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from vocable.data.noise import corpus_noise
from vocable.data.sources import gather
from vocable.models.folders import save_model
from vocable.models.own_codec import OwnCodec
from vocable.nn.discriminators import Discriminators
from vocable.recipes.codec.clips import Clips
from vocable.recipes.codec.config import CodecRecipe
from vocable.recipes.codec.task import CodecTask
from vocable.recipes.run import Trainer
from vocable.training.loop import fit, stage_seed

_FITTING_CLIPS, _FITTING_FRAMES = 50, 40
_FRAMES_FOR_EACH_CODE = 60


@dataclass(frozen=True, eq=False)
class Material:
    recipe: CodecRecipe
    clips: Clips
    device: torch.device


def prepare(recipe: CodecRecipe, data: Path, cache: Path, device: torch.device) -> Material:
    pool = gather(recipe.corpora, data, cache)[1]
    noise = corpus_noise(data / recipe.noise if recipe.noise else None, len(pool.entries), recipe.seed)
    return Material(recipe, Clips(pool, recipe.sound, noise), device)


@torch.no_grad()
def refit_quantizer(codec: OwnCodec, clips: Clips, seed: int) -> None:
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    rounds = _FRAMES_FOR_EACH_CODE * codec.codebook_size // (_FITTING_CLIPS * _FITTING_FRAMES) + 1
    batches = (clips.draw(_FITTING_CLIPS, _FITTING_FRAMES * codec.clock.hop, random) for _ in range(rounds))
    codec.quantizer.fit(torch.cat([codec.encoder(batch.to(codec.device)).flatten(0, 1) for batch in batches]))


def train_stages(material: Material, out: Path) -> OwnCodec:
    recipe, clips, device = material.recipe, material.clips, material.device
    torch.manual_seed(recipe.seed)
    codec, discriminators = OwnCodec(recipe.model).to(device), Discriminators(recipe.discriminators)
    for number, stage in enumerate(recipe.stages):
        folder, seed = out / "stages" / stage.name, stage_seed(recipe.seed, number)
        if stage.quantizer == "refit" and not any(folder.glob("*.safetensors")):
            refit_quantizer(codec, clips, seed)
        fit(CodecTask(codec, discriminators, clips, recipe, stage), stage.schedule, folder, device, seed)
    return codec.cpu().eval()


def finish(codec: OwnCodec, material: Material, folder: Path) -> None:
    save_model(folder, "codec", codec.config, codec)


TRAINER = Trainer(CodecRecipe, prepare, train_stages, finish)
