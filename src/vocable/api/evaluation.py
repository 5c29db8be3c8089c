"""Measuring models."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from vocable.api.arguments import PathLike, device_name, needs_extras, new_folder, scratch_folder
from vocable.api.codecs import load_codec, read_utterances
from vocable.api.models import load_tokenizer
from vocable.api.speech import load_speaker
from vocable.values.defaults import DEFAULT_WHISPER, NIST_BETA, Matcher, QueryKind, default_min_score
from vocable.values.errors import VocableError

if TYPE_CHECKING:
    from vocable.evaluation.codec import CodecScores
    from vocable.models.speech.speaker import Speaker

log = logging.getLogger(__name__)


def _picture(path: PathLike | None) -> Path | None:
    if path is not None and Path(path).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise VocableError(f"the picture {path} must end in .png, .pdf or .svg")
    return None if path is None else Path(path)


def evaluate_search(
    search_set: PathLike,
    model: str | Path | None = None,
    matcher: Matcher = "dtw",
    together: bool = False,
    min_score: float | None = None,
    beta: float = NIST_BETA,
    seen: PathLike | Iterable[PathLike] | None = None,
    picture: PathLike | None = None,
    device: str = "cpu",
) -> dict[str, dict[str, float]]:
    """Figures for all queries, and with the corpora that the model has `seen`, for their words and the rest."""
    from vocable.data.pronounce import written_words
    from vocable.evaluation.search import Trial, by_vocabulary, draw_det, figures
    from vocable.formats.search_sets import SearchSet

    drawing, trial = _picture(picture), Trial(SearchSet(Path(search_set)), load_tokenizer(model, device))
    if seen and any(word.startswith("/") for word in trial.set.queries.values()):
        raise VocableError(f"--seen needs written words, and {search_set} names its queries by their phones")
    known = {word for x in read_utterances(seen) for word in written_words(x.text)} if seen else None
    groups = by_vocabulary(trial.run(matcher, together), known)
    if drawing:
        with needs_extras():
            draw_det(drawing, groups, trial.seconds)
    threshold = default_min_score(trial.seconds) if min_score is None else min_score
    return {name: figures(outcomes, trial.seconds, threshold, beta) for name, outcomes in groups.items()}


def make_search_set(
    corpus: PathLike | Iterable[PathLike],
    out: PathLike,
    language: str,
    queries: QueryKind = "words",
    examples: int = 1,
    hours: float = 2.0,
) -> Path:
    """Write a set for `evaluate_search` from a transcribed corpus that names its speakers."""
    folder, utterances = new_folder(out), read_utterances(corpus)
    with needs_extras(), scratch_folder() as work:
        from vocable.evaluation.aligned import aligned_corpus
        from vocable.evaluation.search_sets import write_search_set

        pool, words, phones = aligned_corpus(utterances, language, hours, work)
        if not write_search_set(folder, pool.banks[0], (words, phones), queries, examples):
            raise VocableError(f"no {queries} are said by different speakers: give more speech, or name its speakers")
    return folder


def evaluate_tokens(
    corpus: PathLike | Iterable[PathLike],
    language: str,
    model: str | Path | None = None,
    hours: float = 1.0,
    device: str = "cpu",
) -> dict[str, float]:
    """How steady a search tokenizer's tokens are over the voices of a transcribed corpus."""
    utterances, tokenizer = read_utterances(corpus), load_tokenizer(model, device)
    with needs_extras(), scratch_folder() as work:
        from vocable.evaluation.aligned import aligned_corpus
        from vocable.evaluation.tokens import measure_tokens

        return measure_tokens(tokenizer, *aligned_corpus(utterances, language, hours, work)[:2])


def evaluate_codec(
    audio: PathLike | Iterable[PathLike],
    model: str | Path | None = None,
    codebooks: int | None = None,
    limit: int = 40,
    shortest: float = 1.0,
    whisper: str | None = DEFAULT_WHISPER,
    language: str = "en",
    picture: PathLike | None = None,
    device: str = "auto",
) -> "CodecScores":
    """Scores on `limit` utterances of at least `shortest` seconds. Whisper is used only if they have transcripts."""
    drawing = _picture(picture)
    utterances, codec = read_utterances(audio), load_codec(model, device)
    codec.checked_stages(codebooks)
    with needs_extras():
        from vocable.evaluation.codec import measure_codec
        from vocable.models.recognizer import Recognizer

        transcribed = any(utterance.text for utterance in utterances)
        if whisper and not transcribed:
            log.warning("The error rate is left out: these recordings have no transcripts")
        recognizer = Recognizer(whisper, language, device_name(device)) if whisper and transcribed else None
        return measure_codec(codec, utterances, codebooks, limit, shortest, recognizer, drawing)


def evaluate_speech(
    corpus: PathLike | Iterable[PathLike],
    model: "str | Path | Speaker | None" = None,
    voice: str | Path | None = None,
    clone: bool = False,
    limit: int = 100,
    longest: float = 20.0,
    whisper: str | None = DEFAULT_WHISPER,
    language: str = "en",
    xvector: str | None = None,
    guidance: float | None = None,
    temperature: float | None = None,
    adaptive: bool = False,
    device: str = "auto",
) -> dict[str, dict[str, float]]:
    """Speak the transcripts of `limit` utterances of up to `longest` seconds, in `voice` or in each voice in turn.

    With `clone`, each is prompted by another recording of its speaker, and the voices are compared.
    """
    utterances = read_utterances(corpus)
    speaker = load_speaker(model, device) if model is None or isinstance(model, str | Path) else model
    with needs_extras():
        from vocable.evaluation.speech import measure_speech
        from vocable.evaluation.voices import xvectors
        from vocable.models.recognizer import Recognizer
        from vocable.models.speech.config import Sampling

        voices = (
            None
            if clone
            else [speaker.voice(own) for own in ([voice] if voice or not speaker.voices else speaker.voices)]
        )
        recognizer = Recognizer(whisper, language, device_name(device)) if whisper else None
        embed = xvectors(xvector, device_name(device)) if xvector and clone else None
        sampling = Sampling(0, guidance, temperature, adaptive)
        return measure_speech(speaker, utterances, voices, sampling, limit, longest, recognizer, embed)
