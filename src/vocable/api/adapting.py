"""Fitting a search tokenizer to a user's recordings."""

from collections.abc import Iterable
from pathlib import Path

from vocable.api.arguments import PathLike, as_paths, device_name, needs_extras, new_folder, scratch_folder
from vocable.api.library import Index
from vocable.api.reviewing import Reviewer
from vocable.audio.files import absolute, walk
from vocable.runtime.opening import EXPORTED, ON_FEATURES
from vocable.values.defaults import ADAPT_HOURS, ADAPT_STEPS
from vocable.values.errors import VocableError
from vocable.values.folders import atomic, copy_files
from vocable.values.model_folders import DEFAULT_MODEL, find_model, model_files, model_kind


def adapt(
    audio: PathLike | Iterable[PathLike],
    out: PathLike,
    model: str | Path | None = None,
    index: PathLike | None = None,
    hours: float = ADAPT_HOURS,
    steps: int = ADAPT_STEPS,
    layer: int | None = None,
    codes: int = 512,
    device: str = "auto",
) -> Path:
    """Write a model for `Index(folder, model=out)`, from up to `hours` of the recordings.

    A search tokenizer is tuned on words that repeat, and on the hits that were accepted in `index`.
    Any other `model`, such as a speech encoder, a codec or "mfcc", becomes a tokenizer by k-means on its `layer`.
    """
    folder, given, device = new_folder(out), as_paths(audio), device_name(device)
    files = list(dict.fromkeys(map(absolute, walk(given, avoid=as_paths(index or [])))))
    confirmed = [] if index is None else Reviewer(Index(index)).accepted()
    with needs_extras(), scratch_folder() as work:
        from vocable.models.backbones import SPECTRA, Backbone
        from vocable.recipes.tokenizer.adaptation import cluster, tune

        name = str(model or DEFAULT_MODEL)
        kind = name if name in SPECTRA else model_kind(find_model(model))
        if kind == ON_FEATURES:
            raise VocableError(f"{name} rests on frozen encoders, and cannot be adapted: leave out --model")
        if kind == EXPORTED:
            made = tune(find_model(model), files, confirmed, hours, steps, work, device)
        elif index is not None:
            raise VocableError(f"k-means on {name} cannot use accepted hits: leave out --index")
        else:
            made = cluster(Backbone(name, layer), files, hours, codes, work, device)
        with atomic(folder) as scratch:
            copy_files(model_files(made), scratch)
    return folder
