"""What a probe is. Each has a module here with its PROBE, and a line in `values.defaults.PROBES`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, NamedTuple

from vocable.formats.corpora import Utterance
from vocable.metrics.bootstrap import Rate
from vocable.models.representation import Representation
from vocable.values.defaults import PROBES
from vocable.values.errors import VocableError
from vocable.values.settings import Settings

TEST = "test"
_CHECKED = 200  # labels of each split, to see that they are in its language
Rates = dict[str, dict[str, Rate]]  # errors, by test set and by figure; a study reports the first figure


class Fold(NamedTuple):
    train: Sequence[Utterance]
    tests: Mapping[str, Sequence[Utterance]]


@dataclass(frozen=True)
class Job:
    model: Representation
    folds: Sequence[Fold]  # Their test sets of one name are pooled.
    language: str
    work: Path  # for checkpoints and features
    device: str
    seed: int = 0


@dataclass(frozen=True)
class Probe(Generic[Settings]):
    task: str  # its name in a study's results
    config: type[Settings]  # with a `schedule`, and a default for everything
    read: Callable[[Path, str | None], list[Utterance]]  # a corpus in a layout; each text is a label
    run: Callable[[Job, Settings], Rates]
    # It refuses labels that are not in the given language.
    check: Callable[[Sequence[Utterance], str, Settings], object] = lambda *_: None
    hours: Callable[[Settings], float] = lambda _: 0.0  # of speech that its training goes through
    longest_seconds: float = math.inf  # A study tests it early; `run` calls `check_length` too.
    as_recall: bool = False  # People quote 100 less the error.

    def check_some(self, utterances: Sequence[Utterance], language: str, config: Settings) -> None:
        self.check(utterances[:: len(utterances) // _CHECKED + 1], language, config)

    def check_length(self, utterance: Utterance, seconds: float) -> None:
        if seconds > self.longest_seconds:
            raise VocableError(f"{utterance.span} is over {self.longest_seconds:g} s long: cut it into sentences")


def probe_named(name: str) -> Probe[Any]:
    if name not in PROBES:
        raise VocableError(f"there is no probe called {name!r}: choose from {', '.join(PROBES)}")
    probe: Probe[Any] = import_module(f"{__package__}.{name}").PROBE
    return probe


def check_apart(trained: Sequence[Utterance], tested: Sequence[Utterance], training: str, test: str) -> None:
    """Where a corpus names no speakers, at least its recordings must differ."""
    if shared := sorted({x.speaker for x in trained} & {x.speaker for x in tested} - {""}):
        more = f" and {len(shared) - 1} more" if len(shared) > 1 else ""
        raise VocableError(f"{training} and {test} share the speaker {shared[0]}{more}")
    for one, other in ((trained, tested), (tested, trained)):
        nameless = {x.file.resolve() for x in one if not x.speaker}
        if nameless and (same := next((x for x in other if x.file.resolve() in nameless), None)):
            raise VocableError(f"{training} and {test} share the recording {same.file}")


def folds_of(utterances: Sequence[Utterance], count: int) -> list[Fold]:
    """Of speakers in the order of their names, as IEMOCAP's sessions are."""
    speakers = sorted({utterance.speaker for utterance in utterances})
    if not 2 <= count <= len(speakers):
        raise VocableError(
            f"the {len(speakers)} speakers near {utterances[0].file} cannot make {count} folds: give a test set"
        )
    fold = {speaker: number * count // len(speakers) for number, speaker in enumerate(speakers)}
    return [
        Fold([x for x in utterances if fold[x.speaker] != n], {TEST: [x for x in utterances if fold[x.speaker] == n]})
        for n in range(count)
    ]
