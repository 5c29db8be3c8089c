"""wav2tok 2.0's ablation at a small, equal budget, on LibriSpeech with no teacher.

python benchmarks/ablation.py SEARCH_SET TRANSCRIBED_CORPUS --data corpora --out runs/ablation
"""

import copy
import json
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import get_args

import torch
from measuring import parser

import vocable
from vocable.api.codecs import read_utterances
from vocable.data.augment import AugmentConfig
from vocable.data.pronounce import pronounce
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
from vocable.values.defaults import Matcher
from vocable.values.protocols import Tokenizer

FIRST = Stage("Stage I", Schedule(3000, 40, end=0.3), 64, contrast=1.0, commitment=0.1)
LATER = replace(FIRST, schedule=Schedule(300, 5, start=0.3, end=0.0))
LOSSES = {
    "Stage I": LATER,
    "with CTC": replace(LATER, ctc=0.5),
    "with CTC and prediction": replace(LATER, ctc=0.5, prediction=1.0),
}
RUNS = [(name, codes, stage) for codes in (128, 256, 512, 1024) for name, stage in LOSSES.items()]
RUNS += [("with Sinkhorn", 512, replace(LATER, balance=1.0))]
AUGMENT = AugmentConfig(equalizer_db=4.0, warp=1.15, masks=0.2)  # It stands in for the many voices that are lacking.
QUESST_BETA = 12.49  # At NIST's, models this small all score 0.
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
    pairs = PairConfig(tight=True, skew=0.5, align_on="input", negatives=256, temperature=0.2)
    smaller = replace(preset.model, layers=4)
    recipe = replace(preset, model=smaller, corpora=corpora, augment=AUGMENT, noise=None)
    material = Material(recipe, options.data, options.cache or options.out / "cache", device)
    # Half of the query words are kept out of the pairs.
    asked, labelled = sorted(set(SearchSet(options.set).queries.values())), material.labelled
    sounds = ["".join(words[0]) for words in pronounce(asked, "en")]
    hidden = set(sounds[::2])
    trained = [[word for word in own if word.label not in hidden] for own in labelled.words]
    sampler, heard = (
        replace(labelled, words=trained).sampler(pairs, 1.0, recipe.model),
        {x.label for x in chain(*trained)},
    )
    seen = {word for word, sound in zip(asked, sounds, strict=True) if sound in heard}
    pool, words, _ = aligned_corpus(read_utterances(options.corpus), "en", 0.5, options.out / "aligned")

    def report(name: str, codes: int, tokenizer: Tokenizer) -> None:
        trial, row = Trial(SearchSet(options.set), tokenizer), measure_tokens(tokenizer, pool, words)
        row = {key: row[key] for key in ("unigram Jaccard", "bigram Jaccard", "entropy")}
        for matcher in get_args(Matcher):
            for group, outcomes in by_vocabulary(trial.run(matcher), seen).items():
                own = figures(outcomes, trial.seconds, 0, QUESST_BETA)
                row |= {f"{matcher} {group} {key}": own[key] for key in ("queries", "MAP", "MRR", "MTWV")}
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
