"""What the public functions share: paths, devices, and the message for a missing extra."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from vocable.audio.files import absolute
from vocable.values.errors import VocableError

PathLike = str | os.PathLike[str]
_EXTRAS = {"phonemizer": "align", "pykakasi": "align", "pypinyin": "align", "ray": "ray"}


def as_paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


@contextmanager
def needs_extras() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(error.name or "", "torch")
        remedy = f'in Vocable\'s folder, run: pip install ".[{extra}]"'
        raise VocableError(f"this needs {error.name}, from the {extra} extra; {remedy}") from error


def new_folder(out: PathLike) -> Path:
    folder = absolute(Path(out))
    if folder.is_file() or any(folder.glob("*")):
        raise VocableError(f"{out} exists: choose a new folder for --out")
    return folder


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def device_name(device: str, ray: str | None = None) -> str:
    """A cluster's workers may have GPUs that this computer lacks, so there `auto` means their processors."""
    if device == "cpu" or (ray and device == "cuda"):
        return device
    if ray and device == "auto":
        return "cpu"
    with needs_extras():
        from vocable.training.processes import pick_device

    return str(pick_device(device))
