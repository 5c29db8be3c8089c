"""Loading and training models."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vocable.runtime.folders import find_model
from vocable.runtime.tokenizer import OnnxTokenizer
from vocable.values.errors import VocableError
from vocable.values.protocols import Tokenizer

PathLike = str | os.PathLike[str]


@contextmanager
def needs_extras() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        extra = "align" if error.name in ("phonemizer", "pykakasi", "pypinyin") else "torch"
        remedy = f'in Vocable\'s folder, run: pip install ".[{extra}]"'
        raise VocableError(f"this needs {error.name}, from the {extra} extra; {remedy}") from error


def load_tokenizer(model: str | Path | None = None) -> Tokenizer:
    """A search tokenizer, by shipped name, folder or Hugging Face id."""
    return OnnxTokenizer(find_model(model))


def train(
    recipe: PathLike,
    data: PathLike = "corpora",
    out: PathLike | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
) -> Path:
    """Run a preset or a recipe file, and return the model's folder. Call it again to go on after a stop."""
    with needs_extras():
        from vocable.recipes.settings import find_recipe, read_settings
        from vocable.recipes.tokenizer.config import TokenizerRecipe
        from vocable.recipes.tokenizer.train import train_tokenizer

        path = find_recipe(os.fspath(recipe))
        folder = Path("runs", path.stem) if out is None else Path(out)
        shared = folder / "cache" if cache is None else Path(cache)
        return train_tokenizer(read_settings(TokenizerRecipe, path), Path(data), folder, shared, device)
