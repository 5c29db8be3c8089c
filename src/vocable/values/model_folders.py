"""Model folders: finding one by name, and telling two apart."""

import hashlib
import json
import re
from pathlib import Path

from vocable.values.errors import VocableError
from vocable.values.folders import Format, copy_files

MODEL = Format("model", 1)
SHIPPED = Path(__file__).parents[1] / "shipped"
DEFAULT_MODEL, DEFAULT_CODEC, DEFAULT_SPEECH = "fast", "codec", "speech"
ENCODER, QUANTIZER = "encoder.onnx", "quantizer.onnx"
TABLES, WEIGHTS = "tables.safetensors", "weights.safetensors"
LEXICON = "lexicon.xz"
CODEC_FOLDER = "codec"  # where a model keeps the codec that it reads or writes
FOREIGN_CONFIG = "config.json"  # marks a transformers model
_FILES = (
    "model.json",
    ENCODER,
    QUANTIZER,
    TABLES,
    WEIGHTS,
    FOREIGN_CONFIG,
    "model*.safetensors*",
    "*processor_config.json",
    "vocab.json",
    "merges.txt",
    LEXICON,
    "codec/*",
    "backbone*/*.*",
    "backbone*/codec/*",
)


def find_model(name: str | Path | None = None, default: str = DEFAULT_MODEL, revision: str | None = None) -> Path:
    """A shipped name, a folder, or a Hugging Face id."""
    name = default if name is None else name
    shipped = sorted(manifest.parent.name for manifest in SHIPPED.glob("*/model.json"))
    if name in shipped:
        return SHIPPED / name
    if Path(name).is_dir() and not revision:
        return Path(name)
    if not revision and (
        isinstance(name, Path) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or Path(name).parent.is_dir()
    ):
        raise VocableError(f"the model {name} is not a shipped name ({', '.join(shipped)}), a folder or a hub id")
    try:
        import huggingface_hub
    except ImportError:
        raise VocableError(f"{name} is not a folder; to download it, first pip install huggingface_hub") from None
    try:
        return Path(huggingface_hub.snapshot_download(str(name), revision=revision, allow_patterns=list(_FILES)))
    except Exception as error:  # The hub client passes on whatever its HTTP library raises.
        raise VocableError(
            f"{name} is not a folder, and Hugging Face did not give it ({type(error).__name__})"
        ) from error


def model_kind(folder: Path) -> str:
    """One of Vocable's own kinds, or a transformers model type."""
    if not (folder / FOREIGN_CONFIG).exists():
        return str(MODEL.read(folder).get("kind"))
    try:
        return str(json.loads((folder / FOREIGN_CONFIG).read_bytes())["model_type"])
    except (ValueError, KeyError, TypeError) as error:
        raise VocableError(f"{folder / FOREIGN_CONFIG} does not describe a transformers model") from error


def hub_revision(name: str | Path | None, folder: Path) -> str | None:
    """The commit that `find_model` downloaded for `name`, if it came from the hub."""
    return None if name is None or folder in (SHIPPED / name, Path(name)) else folder.name


def model_files(folder: Path) -> list[Path]:
    return [file for pattern in _FILES for file in sorted(folder.glob(pattern))]


def keep_model(name: str, folder: Path) -> str | None:
    """For a model that rests on another: a hub model's revision is returned, and any other is copied to `folder`."""
    if not (revision := hub_revision(name, place := find_model(name))):
        copy_files(model_files(place), folder)
    return revision


def keep_codec(name: str, model: Path) -> dict[str, str] | None:
    """The `codec` field of a model's manifest."""
    return {"id": name, "revision": revision} if (revision := keep_model(name, model / CODEC_FOLDER)) else None


def kept_codec(model: Path) -> Path:
    if hub := MODEL.read(model).get("codec"):
        return find_model(hub["id"], revision=hub["revision"])
    return (SHIPPED if model.parent == SHIPPED else model) / CODEC_FOLDER  # Shipped models share the shipped codec.


def fingerprint(folder: Path) -> str:
    """Equal for two folders only if they hold the same model."""
    digest = hashlib.sha256()
    for path in model_files(folder):
        with open(path, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def local_fingerprint(name: str) -> str | None:
    """Of a model on this computer, which may be trained again under its name."""
    return next((fingerprint(folder) for folder in (SHIPPED / name, Path(name)) if folder.is_dir()), None)
