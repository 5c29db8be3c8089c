"""Audio to codec tokens and back."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from vocable.api.arguments import PathLike, as_paths, device_name, needs_extras, new_folder
from vocable.audio.files import absolute, walk
from vocable.data.store import TokenStore, holds_store
from vocable.formats.corpora import Utterance, layout_of, read_corpus
from vocable.formats.names import output_names, safe_name
from vocable.values.errors import VocableError
from vocable.values.folders import atomic
from vocable.values.model_folders import DEFAULT_CODEC, find_model, fingerprint
from vocable.values.reports import Progress, Report
from vocable.values.workers import workers

if TYPE_CHECKING:
    from vocable.models.codec import Codec

log = logging.getLogger(__name__)


def load_codec(model: str | Path | None = None, device: str = "auto") -> "Codec":
    """By shipped name, folder or Hugging Face id."""
    with needs_extras():
        from vocable.models.codec import open_codec

        return open_codec(find_model(model, DEFAULT_CODEC)).to(device_name(device))


def read_utterances(
    audio: PathLike | Iterable[PathLike], layout: str | None = None, avoid: Iterable[Path] = ()
) -> list[Utterance]:
    """From files, folders and corpora."""
    given, utterances = as_paths(audio), []
    for path in given:
        try:
            with needs_extras():
                own = layout or layout_of(path)
                utterances += [Utterance(x) for x in walk([path], avoid)] if own == "folder" else read_corpus(path, own)
        except VocableError as error:
            if layout or len(given) == 1 or path.is_dir():
                raise
            log.warning("skipped %s", error)  # Notes beside the recordings, which a shell's * brought along.
    if not utterances:
        raise VocableError(f"there are no files in {', '.join(map(str, given)) or 'an empty list'}")
    return [utterance.absolute() for utterance in utterances]


def _open_store(folder: Path, model: str | Path | None) -> TokenStore:
    store = TokenStore(folder)
    if model is not None and fingerprint(find_model(model)) != store.header.fingerprint:
        raise VocableError(f"the store {folder} was made with another model than {model}: leave out --model")
    return store


def encode(
    audio: PathLike | Iterable[PathLike],
    out: PathLike,
    model: str | Path | None = None,
    codebooks: int | None = None,
    layout: str | None = None,
    device: str = "auto",
    ray: str | None = None,
    progress: Progress | None = None,
) -> Report:
    """Add files, folders and corpora to the token store `out`. A second call takes only what is new or changed."""
    folder = Path(out)
    utterances = read_utterances(audio, layout, [folder])
    with needs_extras():
        from vocable.models.coding import create_store, encode_corpus

        device = device_name(device, ray)
        if not holds_store(folder):
            if not any(utterance.file.exists() for utterance in utterances):
                return Report(skipped={x.file: "no such file or directory" for x in utterances})
            create_store(folder, model, codebooks)
        store = _open_store(folder, model)
        if codebooks not in (None, store.header.stages):
            raise VocableError(f"the store {folder} holds {store.header.stages} codebooks: leave out --codebooks")
        with workers(ray, device == "cuda") as pool:
            return encode_corpus(store, utterances, pool, device, progress)


def _filled(store: TokenStore, out: PathLike) -> TokenStore:
    if not store.items:
        raise VocableError(f"the store {store.folder} is empty: add recordings with `vocable encode`")
    if absolute(Path(out)).is_relative_to(absolute(store.folder)):
        raise VocableError(f"{out} is inside the store: choose another --out")
    return store


def decode(
    store: PathLike,
    out: PathLike,
    model: str | Path | None = None,
    codebooks: int | None = None,
    overwrite: bool = False,
    device: str = "auto",
    progress: Progress | None = None,
) -> list[Path]:
    """Write each item of a store as `out/STEM.wav`, in subfolders where stems collide."""
    opened = _filled(_open_store(Path(store), model), out)
    if codebooks is not None and not 1 <= codebooks <= opened.header.stages:
        raise VocableError(f"the store {store} holds 1 to {opened.header.stages} codebooks, not {codebooks}")
    # The suffix keeps apart the parts of one file that share a label.
    said = [item.utterance for item in opened.items]
    wanted = [x.file.with_name(f"{safe_name(x.name)}.{number:09d}") for number, x in enumerate(said)]
    names = output_names(wanted)
    targets = {item: Path(out, f"{names[name]}.wav") for item, name in zip(opened.items, wanted, strict=True)}
    sources = {(status.st_dev, status.st_ino) for status in (x.file.stat() for x in said if x.file.exists())}
    for target in filter(Path.exists, targets.values()):
        if (target.stat().st_dev, target.stat().st_ino) in sources:
            raise VocableError(f"{target} is an original recording, which is never replaced: choose another --out")
        if not overwrite:
            raise VocableError(f"{target} exists: choose another --out, or pass --overwrite")
    device = device_name(device)
    with needs_extras(), workers(gpu=device == "cuda") as pool:
        from vocable.models.coding import decode_corpus

        decode_corpus(opened, targets, pool, device, codebooks, progress)
    return list(targets.values())


def export_tokens(store: PathLike, form: str, out: PathLike) -> Path:
    """Write a store's codes for fairseq or Lhotse, into the new folder `out`."""
    from vocable.data.exports import EXPORTS

    opened, folder = _filled(TokenStore(store), out), new_folder(out)
    if form not in EXPORTS:
        raise VocableError(f"a store can be written with --format {' or '.join(EXPORTS)}")
    with needs_extras(), atomic(folder) as scratch:
        scratch.mkdir()
        EXPORTS[form](opened, scratch, folder)
    return folder
