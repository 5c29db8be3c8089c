"""Places in recordings."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from vocable.values.errors import VocableError
from vocable.values.signals import Audio

_SAME_UTTERANCE = 0.4


@dataclass(frozen=True)
class Span:
    """Seconds `start` to `end` of a file. Channels count from 1; None means any."""

    file: Path
    start: float = 0.0
    end: float | None = None
    channel: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < (math.inf if self.end is None else self.end) or self.end == math.inf:
            raise VocableError(f"{self}: a span must start at 0 or later, and end after it starts")

    def __str__(self) -> str:
        if self.end is None and not self.start:
            return str(self.file)
        return f"{self.file}@{self.start:.10g}-{'' if self.end is None else format(self.end, '.10g')}"


@dataclass(frozen=True)
class Interval:
    """A labelled stretch of time, as annotation files hold them."""

    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Hit:
    """A place where `query` is spoken. The score runs from 0 to 1 and means the same for every query."""

    query: str
    file: Path
    channel: int
    start: float
    end: float
    score: float
    label: str = ""  # what annotations call the query, where that is not its name
    accepted: bool | None = None  # None until a reviewer decides

    @property
    def span(self) -> Span:
        return Span(self.file, self.start, self.end, self.channel)


@dataclass(frozen=True)
class Query:
    """One word or phrase, given by one or more spoken examples."""

    name: str
    examples: tuple[Span | Audio, ...]
    label: str = ""  # what annotations call it, where that is not its name
    optional: bool = False  # It came with a folder or a list, so an unusable example is skipped, not an error.


class Timed(Protocol):
    @property
    def start(self) -> float: ...

    @property
    def end(self) -> float: ...


def same_utterance(one: Timed, other: Timed) -> bool:
    """Whether two hits in one recording, on any channels, share enough of the shorter one to be one word."""
    shared = min(one.end, other.end) - max(one.start, other.start)
    return shared > _SAME_UTTERANCE * min(one.end - one.start, other.end - other.start)
