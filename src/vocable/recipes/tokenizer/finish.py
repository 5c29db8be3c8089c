"""After the last stage: fit the residual codes, export, and calibrate."""

import logging
from pathlib import Path

import numpy as np
import torch

from vocable.data.bank import HOP
from vocable.index.queries import unit
from vocable.models.tokenizer import SearchTokenizer
from vocable.nn import mel
from vocable.recipes.tokenizer.export import export, write_tables
from vocable.recipes.tokenizer.material import Material
from vocable.recipes.tokenizer.tuning import (
    TuningSet,
    calibrate,
    mean_average_precision,
    run_queries,
    tape_of,
    tuning_set,
)
from vocable.runtime.tokenizer import OnnxTokenizer

log = logging.getLogger(__name__)
_FITTING_WINDOWS, _SCALE_WINDOWS, _COHORT_FRAMES = 1500, 96, 8192


def tuning_sets(material: Material) -> dict[str, TuningSet]:
    tuned = [number for number, source in enumerate(material.sources) if source.role == "tune"]
    tiers = (material.units("words"), material.units("phones")) if tuned else ()
    sets = {}
    for number in tuned:
        own = np.flatnonzero(material.pool.bank_of == number)
        sets[material.sources[number].path] = tuning_set(
            material.pool.banks[number], *([t[i] for i in own] for t in tiers)
        )
    return {name: tuning for name, tuning in sets.items() if tuning.queries}


@torch.no_grad()
def finish(model: SearchTokenizer, material: Material, folder: Path) -> None:
    pool, random = material.pool, np.random.default_rng(material.recipe.seed)
    torch.manual_seed(material.recipe.seed)
    lengths = np.full(min(_FITTING_WINDOWS, 8 * len(pool.entries)), model.config.window * mel.HOP / HOP)
    windows = pool.samples(pool.random_crops(lengths, random), 0)
    vectors = torch.cat([model(batch).flatten(0, 1) for batch in torch.from_numpy(np.stack(windows)).split(32)])
    model.residual.fit(model.remainders(vectors)[1])
    export(model, folder, windows[:_SCALE_WINDOWS])

    tokenizer, outcomes = OnnxTokenizer(folder), []
    for name, tuning in tuning_sets(material).items():
        own = run_queries(tuning, tape_of(tuning.archive, tokenizer), tokenizer)
        log.info("%s: MAP %.3f over %d queries", name, mean_average_precision(own), len(own))
        outcomes += own
    calibration = calibrate(outcomes, unit(vectors[:_COHORT_FRAMES].numpy())) if outcomes else None
    if calibration is None:
        log.warning("No tuning corpus calibrated the scores: they rank hits, but are not chances")
    write_tables(model, folder, calibration)
