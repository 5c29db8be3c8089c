"""Loading and training models."""

import os
from pathlib import Path

from vocable.api.arguments import PathLike, device_name, needs_extras
from vocable.runtime.opening import open_tokenizer
from vocable.values.model_folders import find_model
from vocable.values.protocols import Tokenizer


def load_tokenizer(model: str | Path | None = None, device: str = "cpu") -> Tokenizer:
    """A search tokenizer, by shipped name, folder or Hugging Face id. The default needs PyTorch only on a GPU."""
    with needs_extras():
        return open_tokenizer(find_model(model), device_name(device))


def train(
    recipe: PathLike,
    data: PathLike = "corpora",
    out: PathLike | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
) -> Path:
    """Run a preset or a recipe file, and return the model's folder. Call it again to go on after a stop."""
    with needs_extras():
        from vocable.recipes.run import run_recipe
        from vocable.recipes.settings import find_recipe

        path = find_recipe(os.fspath(recipe))
        folder = Path("runs", path.stem) if out is None else Path(out)
        shared = folder / "cache" if cache is None else Path(cache)
        return run_recipe(path, Path(data), folder, shared, device)
