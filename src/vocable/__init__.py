"""Search untranscribed recordings, in any language, by a spoken example."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vocable.api.demo import demo as demo
    from vocable.api.library import Index as Index
    from vocable.api.models import load_tokenizer as load_tokenizer
    from vocable.api.models import train as train
    from vocable.api.reviewing import Reviewer as Reviewer
    from vocable.audio.decode import read_audio as read_audio
    from vocable.values.errors import VocableError as VocableError
    from vocable.values.signals import Audio as Audio
    from vocable.values.spans import Hit as Hit
    from vocable.values.spans import Query as Query
    from vocable.values.spans import Span as Span
    from vocable.web.server import serve as serve

# Loaded on first use, so that `import vocable` and `vocable --help` are instant.
_HOMES = {
    "Audio": "values.signals",
    "Hit": "values.spans",
    "Index": "api.library",
    "Query": "values.spans",
    "Reviewer": "api.reviewing",
    "Span": "values.spans",
    "VocableError": "values.errors",
    "demo": "api.demo",
    "load_tokenizer": "api.models",
    "read_audio": "audio.decode",
    "serve": "web.server",
    "train": "api.models",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vocable' has no attribute {name!r}")
    return getattr(import_module(f"vocable.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
