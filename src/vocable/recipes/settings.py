"""Recipe files: TOML, checked against typed settings."""

import json
import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vocable.formats.tables import read_text
from vocable.values.errors import VocableError
from vocable.values.folders import Format
from vocable.values.settings import Settings, parse_settings

PRESETS = Path(__file__).parent / "presets"
_RUN = Format("run", 1)


def find_recipe(name: str | Path) -> Path:
    for path in (PRESETS / f"{name}.toml", Path(name)):
        if path.is_file():
            return path
    presets = ", ".join(sorted(path.stem for path in PRESETS.glob("*.toml")))
    raise VocableError(f"{name} is neither a recipe file nor a preset ({presets})")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise VocableError(f"{path} is not a TOML file: {error}") from error


def read_settings(kind: type[Settings], path: Path, **overrides: Any) -> Settings:
    """The file's own `kind` key says which model it trains, and is no setting."""
    fields = {key: value for key, value in read_toml(path).items() if key != "kind"}
    return parse_settings(kind, fields | overrides, path)


def pin_settings(settings: Any, out: Path) -> None:
    """Refuse to go on from checkpoints that other settings made."""
    fields = json.loads(json.dumps(asdict(settings)))
    # What is trained in the cache is named after its own settings.
    if all(out / "cache" in path.parents for path in out.rglob("checkpoint.safetensors")):
        if (out / "model").exists() and not _RUN.manifest(out).exists():
            raise VocableError(f"{out / 'model'} would be overwritten: choose another --out")
        _RUN.write(out, fields)
    elif changed := [key for key, value in _RUN.read(out).items() if fields.get(key) != value]:
        raise VocableError(f"the run in {out} began with other settings for {', '.join(changed)}: choose another --out")
