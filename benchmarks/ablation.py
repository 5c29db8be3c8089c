"""wav2tok 2.0's ablation at a small, equal budget, on LibriSpeech with no teacher.

python benchmarks/ablation.py SEARCH_SET TRANSCRIBED_CORPUS --data corpora --out runs/ablation
"""

import copy
import json
from dataclasses import replace
from pathlib import Path

import torch
from measuring import parser

import vocable
from vocable.api.codecs import read_utterances
from vocable.data.augment import AugmentConfig
from vocable.data.pronounce import written_words
from vocable.evaluation.aligned import aligned_corpus
from vocable.evaluation.search import Trial, by_vocabulary, figures
from vocable.evaluation.tokens import measure_tokens
from vocable.formats.search_sets import SearchSet
from vocable.models.tokenizer import SearchTokenizer
from vocable.models.torch_tokenizer import TorchTokenizer
from vocable.recipes.settings import find_recipe, read_settings
from vocable.recipes.tokenizer.config import PairConfig, Stage, TokenizerRecipe
from vocable.recipes.tokenizer.finish import fit_residuals
from vocable.recipes.tokenizer.material import Material
from vocable.recipes.tokenizer.task import StageTask
from vocable.training.loop import Schedule, fit
from vocable.values.defaults import NIST_BETA
from vocable.values.protocols import Tokenizer

FIRST = Stage("Stage I", Schedule(1200, 40, end=0.3), 64, contrast=1.0, commitment=0.1)
LATER = replace(FIRST, schedule=Schedule(150, 5, start=0.3, end=0.0))
LOSSES = {
    "Stage I": LATER,
    "with CTC": replace(LATER, ctc=0.5),
    "with CTC and prediction": replace(LATER, ctc=0.5, prediction=1.0),
}
RUNS = [(name, codes, stage) for codes in (128, 256, 512, 1024) for name, stage in LOSSES.items()]
RUNS += [("with Sinkhorn", 512, replace(LATER, balance=1.0))]
BASELINES = {"mfcc": None, "facebook/wav2vec2-base-960h": 6}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("set", type=Path)
    arguments.add_argument("corpus", type=Path, help="English, for the tokens' consistency")
    arguments.add_argument("--data", type=Path, default=Path("corpora"))
    arguments.add_argument("--out", type=Path, required=True)
    arguments.add_argument("--cache", type=Path)
    options, device = arguments.parse_args(), torch.device("cpu")
    preset = read_settings(TokenizerRecipe, find_recipe("search-base"))
    corpora = tuple(source for source in preset.corpora if source.path.startswith("LibriSpeech/train"))
    pairs = PairConfig(tight=True, align_on="input", negatives=256, temperature=0.2)
    smaller = replace(preset.model, layers=4)
    recipe = replace(preset, model=smaller, corpora=corpora, augment=AugmentConfig(), noise=None)
    material = Material(recipe, options.data, options.cache or options.out / "cache", device)
    sampler = material.labelled.sampler(pairs, 1.0, recipe.model)
    seen = {word for entry in material.pool.entries for word in written_words(entry.text)}
    pool, words, _ = aligned_corpus(read_utterances(options.corpus), "en", 0.5, options.out / "aligned")

    def report(name: str, codes: int, tokenizer: Tokenizer) -> None:
        trial, row = Trial(SearchSet(options.set), tokenizer), measure_tokens(tokenizer, pool, words)
        row = {key: row[key] for key in ("unigram Jaccard", "bigram Jaccard", "entropy")}
        for group, outcomes in by_vocabulary(trial.run("jaccard"), seen).items():
            own = figures(outcomes, trial.seconds, 0, NIST_BETA)
            row |= {f"{group} {key}": own[key] for key in ("queries", "MAP", "MRR", "MTWV")}
        row["MAP by DTW"] = figures(trial.run(), trial.seconds, 0, NIST_BETA)["MAP"]
        print(name, codes, json.dumps({key: round(value, 3) for key, value in row.items()}), flush=True)

    def train(model: SearchTokenizer, stage: Stage, name: str, seed: int) -> None:
        task = StageTask(model, stage, recipe.optimizer, sampler, material.augmenter(), None)
        fit(task, stage.schedule, options.out / name, device, seed)

    # Until Stage II the codebook hardly moves the encoder, so all runs share their start.
    torch.manual_seed(0)
    train(shared := SearchTokenizer(recipe.model), FIRST, "shared", 0)
    for name, codes, stage in RUNS:
        model = SearchTokenizer(replace(recipe.model, codes=codes))
        model.encoder = copy.deepcopy(shared.encoder)
        train(model, stage, f"{name} {codes}", 1)
        fit_residuals(model.eval(), material.pool)
        report(name, codes, TorchTokenizer(model))
    for name, layer in BASELINES.items():
        if not (folder := options.out / Path(name).name).exists():
            vocable.adapt(options.data / corpora[0].path, folder, name, hours=0.3, layer=layer)
        report(f"k-means on {name}", 512, vocable.load_tokenizer(folder))


if __name__ == "__main__":
    main()
