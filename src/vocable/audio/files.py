"""Turning what a user names into a list of files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def absolute(path: Path) -> Path:
    """One spelling for each file, however its folder was reached. A linked file keeps its own name."""
    return Path(os.path.realpath(path)) if os.path.isdir(path) else Path(os.path.realpath(path.parent)) / path.name


def walk(paths: Iterable[Path], avoid: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield files in order, each folder once however links lead to it. No extension is ruled out.

    A path that is missing or cannot be listed is yielded too, so that opening it reports the cause.
    """
    seen = {os.path.realpath(folder) for folder in avoid}

    def visit(path: Path, is_folder: bool) -> Iterator[Path]:
        if not is_folder:
            yield path
        elif (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            try:
                entries = sorted(os.scandir(path), key=lambda entry: (entry.is_symlink(), entry.name))
            except OSError:
                yield path
                return
            for entry in entries:
                if not entry.name.startswith("._") and entry.name not in _SYSTEM_FILES:
                    yield from visit(path / entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())

    for path in paths:
        yield from visit(path, os.path.isdir(path))
