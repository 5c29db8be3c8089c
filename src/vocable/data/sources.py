"""The corpora that a recipe names, turned into banks."""

import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from vocable.data.bank import Bank, build_bank
from vocable.data.crops import Pool
from vocable.formats.corpora import Utterance, layout_of, read_corpus
from vocable.values.errors import VocableError
from vocable.values.folders import name_from

log = logging.getLogger(__name__)


def speaker_number(speaker: str) -> float:
    """From 0 to 1, by the name alone, so that a split stays as it is when a corpus grows."""
    return zlib.crc32(speaker.encode()) / 2**32


@dataclass(frozen=True)
class Source:
    path: str  # under the data folder; with a * it names several corpora
    layout: str | None = None  # found from its files, if not given
    language: str | None = None  # needed to align transcripts; a Common Voice folder's name gives it
    exclude: tuple[str, ...] = ()  # folder names that a * leaves out
    hours: float | None = None  # at most this much of each corpus
    held_out: float = 0.0  # the share of speakers that training never hears
    word_times: str | None = None  # a CTM file, or a folder of TextGrids; without it, transcripts are aligned
    weight: float = 1.0  # how much more often than its size suggests it is drawn
    role: Literal["train", "tune"] = "train"  # a tuning corpus is never trained on; it takes the held-out speakers

    @property
    def name(self) -> str:
        return re.sub(r"[/\\:]", "_", self.path)[-100:] + ("-tune" if self.role == "tune" else "")

    def takes(self, speaker: str) -> bool:
        held_out = speaker_number(speaker) < self.held_out
        return not self.held_out or held_out == (self.role == "tune")

    def expand(self, data: Path) -> Iterator["Source"]:
        folders = sorted(filter(Path.is_dir, data.glob(self.path))) if "*" in self.path else [data / self.path]
        folders = [folder for folder in folders if folder.exists() and folder.name not in self.exclude]
        if not folders:
            raise VocableError(f"the corpus {data / self.path} is missing")
        for folder in folders:
            path = folder.relative_to(data).as_posix() if "*" in self.path else self.path
            names_language = (self.layout or layout_of(folder)) == "common-voice" and folder.is_dir()
            yield replace(self, path=path, language=self.language or (folder.name if names_language else None))

    def utterances(self, data: Path) -> list[Utterance]:
        utterances = [u for u in read_corpus(data / self.path, self.layout) if self.takes(u.speaker)]
        if not utterances:
            raise VocableError(f"held_out leaves no speaker of {self.path} to {self.role} on")
        return utterances

    def cache_folder(self, utterances: Sequence[Utterance], cache: Path, *settings: object) -> Path:
        """Its name depends on the corpus's content, so a changed corpus is never read from an old folder."""
        facts = [utterance.facts() for utterance in utterances]
        return cache / f"{self.name}-{name_from((self.hours, facts, *settings))}"

    def bank(self, data: Path, cache: Path) -> Bank:
        """The corpus as a bank in `cache`, built on first use."""
        folder = self.cache_folder(utterances := self.utterances(data), cache)
        return Bank(folder) if folder.exists() else build_bank(folder, utterances, self.hours)


def gather(corpora: Sequence[Source], data: Path, cache: Path) -> tuple[list[Source], Pool]:
    """Each corpus that a recipe names, and their utterances. Tuning corpora are never drawn."""
    sources = [corpus for source in corpora for corpus in source.expand(data)]
    log.info("Reading %d corpora", len(sources))
    weights = [source.weight if source.role == "train" else 0.0 for source in sources]
    if not any(weights):
        raise VocableError("the recipe has no corpus to train on")
    return sources, Pool([source.bank(data, cache) for source in sources], weights)
