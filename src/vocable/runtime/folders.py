"""Model folders: finding one by name, and telling two apart."""

import hashlib
import re
from pathlib import Path

from vocable.values.errors import VocableError
from vocable.values.folders import Format

MODEL = Format("model", 1)
SHIPPED = Path(__file__).parents[1] / "shipped"
DEFAULT_MODEL = "fast"
ENCODER, QUANTIZER = "encoder.onnx", "quantizer.onnx"
TABLES, WEIGHTS = "tables.safetensors", "weights.safetensors"
MODEL_FILES = ("model.json", ENCODER, QUANTIZER, TABLES, WEIGHTS)


def find_model(name: str | Path | None = None) -> Path:
    """A shipped name, a folder, or a Hugging Face id."""
    name = DEFAULT_MODEL if name is None else name
    shipped = sorted(manifest.parent.name for manifest in SHIPPED.glob("*/model.json"))
    if name in shipped:
        return SHIPPED / name
    if Path(name).is_dir():
        return Path(name)
    if isinstance(name, Path) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or Path(name).parent.is_dir():
        raise VocableError(f"the model {name} is not a shipped name ({', '.join(shipped)}), a folder or a hub id")
    try:
        import huggingface_hub
    except ImportError:
        raise VocableError(f"{name} is not a folder; to download it, first pip install huggingface_hub") from None
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(MODEL_FILES)))
    except Exception as error:  # The hub client passes on whatever its HTTP library raises.
        raise VocableError(
            f"{name} is not a folder, and Hugging Face did not give it ({type(error).__name__})"
        ) from error


def fingerprint(folder: Path) -> str:
    """Equal for two folders only if they give the same tokens."""
    clock = MODEL.read(folder).get("clock")
    digest = hashlib.sha256(repr(clock).encode())
    for name in (ENCODER, QUANTIZER, TABLES):
        if not (folder / name).is_file():
            raise VocableError(f"the model in {folder} lacks {name}")
        digest.update((folder / name).read_bytes())
    return digest.hexdigest()[:32]
