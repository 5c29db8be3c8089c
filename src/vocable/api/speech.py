"""Text to speech, and typed words as spoken queries."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from vocable.api.arguments import PathLike, device_name, needs_extras
from vocable.audio.encode import write_wav
from vocable.values.errors import VocableError
from vocable.values.model_folders import DEFAULT_SPEECH, find_model
from vocable.values.signals import Audio
from vocable.values.spans import Query, Span

if TYPE_CHECKING:
    from vocable.models.speech.speaker import Speaker, Speech

LONGEST_TYPED_QUERY = 200  # characters
_QUERY_SEEDS = 2


def load_speaker(
    model: str | Path | None = None, device: str = "auto", exact: bool = False, codec: str | Path | None = None
) -> "Speaker":
    """By shipped name, folder or Hugging Face id.

    On a processor a large model's weights become int8, unless `exact`. `codec` stands in for SLED's EnCodec.
    """
    with needs_extras():
        from vocable.models.speech.folders import open_speaker

        return open_speaker(find_model(model, DEFAULT_SPEECH), device_name(device), exact, codec)


def speak(
    text: str | Iterable[str],
    out: PathLike | None = None,
    model: "str | Path | Speaker | None" = None,
    voice: str | Path | Span | Audio | None = None,
    seed: int = 0,
    voice_text: str = "",
    prefix: bool = False,
    guidance: float | None = None,
    temperature: float | None = None,
    adaptive: bool = False,
    speed: float = 1.0,
    device: str = "auto",
) -> "Speech":
    """Speak a string, or pieces of text as they arrive. Without `out`, iterate over the result or take its `audio()`.

    `voice` is a name or a recording, and `voice_text` what the recording says. With `prefix`, `text` begins with that.
    """
    if not (0.5 <= speed <= 2 and 0 <= (guidance or 0) <= 10 and 0 <= (temperature or 0) <= 3):
        raise VocableError("--speed must be from 0.5 to 2, --guidance from 0 to 10, and --temperature from 0 to 3")
    if out is not None:
        target, prompt = Path(out), voice.file if isinstance(voice, Span) else voice
        if target.suffix.lower() != ".wav" or target.is_dir():
            raise VocableError(f"{out} must be a file name that ends in .wav")
        if isinstance(prompt, str | Path) and Path(prompt).exists() and target.exists() and target.samefile(prompt):
            raise VocableError(f"{out} is the voice prompt, which is never replaced: choose another --out")
    speaker = load_speaker(model, device) if model is None or isinstance(model, str | Path) else model
    from vocable.models.speech.config import Sampling

    speech = speaker.say(
        text, speaker.voice(voice, voice_text, prefix), Sampling(seed, guidance, temperature, adaptive, speed)
    )
    if out is not None:
        write_wav(Path(out), speech, speech.rate)
    return speech


_shipped_speaker = lru_cache(maxsize=1)(load_speaker)


def spoken_query(text: str) -> Query:
    """A word or phrase, spoken twice in each shipped voice, as one query."""
    if len(text) > LONGEST_TYPED_QUERY:
        raise VocableError(f"a typed query may have {LONGEST_TYPED_QUERY} characters at most")
    own = _shipped_speaker()
    takes = product(own.voices, range(_QUERY_SEEDS))
    return Query(text, tuple(speak(text, None, own, voice, seed).audio() for voice, seed in takes), text)
