"""The whole recipe: corpora in, a model folder out."""

import logging
import shutil
from pathlib import Path

import numpy as np
import torch

from vocable.models.tokenizer import SearchTokenizer
from vocable.recipes.settings import pin_settings
from vocable.recipes.tokenizer.config import TokenizerRecipe
from vocable.recipes.tokenizer.finish import finish
from vocable.recipes.tokenizer.material import Material
from vocable.recipes.tokenizer.phones import PhoneLoss, phone_labels
from vocable.recipes.tokenizer.task import StageTask
from vocable.recipes.tokenizer.teacher import Features, Head, HeadTask
from vocable.training.loop import fit
from vocable.training.processes import first_process_first, joined, rank
from vocable.values.folders import atomic

log = logging.getLogger(__name__)


def teacher_targets(material: Material, out: Path) -> Features | None:
    recipe, device = material.recipe, material.device
    if recipe.teacher is None:
        return None
    features, dimension = material.teacher_features, recipe.model.dimension
    if recipe.teacher.head is None:
        return [material.components(torch.tensor(x).float(), dimension).half().numpy() for x in features]
    torch.manual_seed(recipe.seed)
    head = Head(material.components, recipe.teacher.head_width, dimension)
    task = HeadTask(head, features, material.sampler, recipe.teacher.head_batch)
    fit(task, recipe.teacher.head, out / "teacher", device, recipe.seed)
    with torch.no_grad():
        return [head(torch.tensor(x).to(device).float()).half().cpu().numpy() for x in features]


def train_stages(material: Material, out: Path) -> SearchTokenizer:
    recipe = material.recipe
    targets = teacher_targets(material, out)
    torch.manual_seed(recipe.seed)
    model = SearchTokenizer(recipe.model)
    phones = None
    if any(stage.phones for stage in recipe.stages):
        phones = PhoneLoss(recipe.model.dimension), phone_labels(material.pool.entries, material.units("phones"))
    for number, stage in enumerate(recipe.stages):
        task = StageTask(
            model,
            stage,
            recipe.optimizer,
            material.sampler,
            material.augmenter,
            targets,
            phones if stage.phones else None,
        )
        seed = int(np.random.default_rng([recipe.seed, number]).integers(2**31))
        fit(task, stage.schedule, out / "stages" / stage.name, material.device, seed)
    return model.cpu().eval()


def train_tokenizer(recipe: TokenizerRecipe, data: Path, out: Path, cache: Path, device_name: str) -> Path:
    """Every step is kept in `out` or `cache`, so a second call goes on where the first one stopped."""
    with joined(device_name) as device:
        with first_process_first():
            material = Material(recipe, data, cache, device)
            pin_settings(recipe, out)
            material.prepare()
        model = train_stages(material, out)
        if rank() == 0:
            log.info("Exporting")
            with atomic(out / "model") as scratch:
                finish(model, material, scratch)
                shutil.rmtree(out / "model", ignore_errors=True)
    return out / "model"
