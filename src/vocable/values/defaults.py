"""Defaults and choices that help texts show. Nothing slow is imported here, so help appears at once."""

from typing import Literal

FolderFormat = Literal["eaf", "textgrid", "audacity", "clips"]
FileFormat = Literal["tsv", "csv", "jsonl", "kwslist", FolderFormat]
QueryKind = Literal["words", "phrases", "parts"]
Matcher = Literal["dtw", "jaccard"]
# Each has a module of its name in evaluation/probes, and becomes a verb of `vocable evaluate`.
PROBES = {
    "recognition": "Train a recogniser on a frozen model, and measure its errors.",
    "emotion": "Train an emotion classifier on a frozen model, and measure its recall.",
}
STUDY_BASELINE = "waveform"
NIST_BETA = 999.9
SURE_SCORE, _SMALL_SECONDS = 0.8, 1200
ADAPT_HOURS, ADAPT_STEPS = 2.0, 800
DEFAULT_PORT = 8642
DEFAULT_WHISPER = "openai/whisper-small"


def default_min_score(seconds: float) -> float:
    """Keeps the chance of any false hit near 1 in 10. A few minutes of speech hold fewer, so a lower score will do."""
    odds: float = SURE_SCORE / (1 - SURE_SCORE) * min(max(seconds, 30) / _SMALL_SECONDS, 1) ** 1.4
    return round(odds / (1 + odds), 3)
