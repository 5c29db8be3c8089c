"""PyTorch models in model folders. Each is rebuilt from its folder alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import nn

from vocable.values.errors import VocableError
from vocable.values.model_folders import MODEL, WEIGHTS
from vocable.values.settings import Settings, parse_settings

Model = TypeVar("Model", bound=nn.Module)


def save_weights(folder: Path, model: nn.Module) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    halved = {name: x.half() if x.is_floating_point() else x for name, x in model.state_dict().items()}
    # Written as bytes, because safetensors' own files can be read by their owner alone.
    (folder / WEIGHTS).write_bytes(safetensors.torch.save({name: x.contiguous() for name, x in halved.items()}))


def save_model(folder: Path, kind: str, config: Any, model: nn.Module, **fields: Any) -> None:
    save_weights(folder, model)
    MODEL.write(folder, {"kind": kind, "config": asdict(config), **fields})


def load_model(folder: Path, kind: str, config: type[Settings], build: Callable[[Settings], Model]) -> Model:
    fields = MODEL.read(folder)
    if fields.get("kind") != kind:
        raise VocableError(f"the model in {folder} is a {fields.get('kind')}, where a {kind} is needed")
    with torch.random.fork_rng([]):  # Loading a model must not change a caller's random numbers.
        model = build(parse_settings(config, fields.get("config", {}), MODEL.manifest(folder)))
    try:
        model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise VocableError(f"the weights in {folder} are missing or damaged") from error
    return model.eval()


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """It warns of its own defaults, and of the heads that an encoder leaves unused."""
    from transformers import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_foreign(loader: Any, name: str | Path, **options: Any) -> Any:
    """Through a transformers `from_pretrained`, with one line for a failure."""
    try:
        with quiet_transformers():
            return loader.from_pretrained(str(name), trust_remote_code=False, **options)
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise VocableError(f"cannot load {name}: {str(error).partition(chr(10))[0]}") from error
