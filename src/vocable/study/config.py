"""What a study file holds."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from vocable.data.sources import speaker_number
from vocable.evaluation.probes.probe import TEST, probe_named
from vocable.values.settings import parse_settings

ALL, VALIDATION = "all", "validation"
LabelKind = Literal["own", "waveform"]


@dataclass(frozen=True)
class Part:
    path: str  # under the data folder
    layout: str | None = None
    speakers: tuple[float, float] = (0.0, 1.0)  # Each speaker's name gives a number from 0 to 1; these are taken.

    def takes(self, speaker: str) -> bool:
        return self.speakers[0] <= speaker_number(speaker) < self.speakers[1]


@dataclass(frozen=True)
class Split:
    corpora: tuple[Part, ...]
    hours: PositiveFloat | None = None  # at most; by default all


@dataclass(frozen=True)
class Codecs:
    recipe: str  # a preset, or a file beside the study's
    hours: PositiveFloat  # for each codec; that of all languages takes an equal share of each
    published: tuple[str, ...] = ()  # more codecs for RQ1


@dataclass(frozen=True)
class Pretraining:
    recipe: str
    hours: PositiveFloat  # for each model
    rounds: PositiveInt | None = None  # only this many of the recipe's
    # "own": the recipe's rounds. "waveform": its last round only, on a layer of that language's waveform model.
    rq2_labels: LabelKind = "own"
    rq3_labels: LabelKind = "own"
    waveform_layer: int | None = None


@dataclass(frozen=True)
class Task:
    probe: str
    language: str  # A language that is not pretrained on is probed on the first one's models.
    dataset: str
    train: Split
    test: Split | None = None  # Without one, `train` is tested in folds of speakers.
    validation: Split | None = None
    folds: int = 5
    code: str | None = None  # for pronouncing, if it is not the language's name
    settings: dict[str, Any] = field(default_factory=dict)  # of the probe, over the study's

    def __post_init__(self) -> None:
        if self.validation and not self.test:
            raise ValueError("a validation set needs a test set")

    @property
    def splits(self) -> dict[str, Split]:
        roles = {"train": self.train, TEST: self.test, VALIDATION: self.validation}
        return {role: split for role, split in roles.items() if split}


def _bare(language: str) -> str:
    return language.casefold().replace("_", "-").partition("-")[0]


@dataclass(frozen=True)
class Study:
    languages: dict[str, tuple[Part, ...]]  # the speech that codecs and models learn from
    codecs: Codecs
    pretraining: Pretraining
    tasks: tuple[Task, ...]
    probes: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's settings
    questions: tuple[Literal["RQ1", "RQ2", "RQ3"], ...] = ("RQ1", "RQ2", "RQ3")
    seeds: tuple[int, ...] = (0,)

    def __post_init__(self) -> None:
        if not self.languages or ALL in self.languages:
            raise ValueError(f"[languages] must name some, and none of them {ALL!r}")
        if not self.tasks or not self.seeds:
            raise ValueError("a study needs a seed and a task")
        for name in (*self.probes, *(task.probe for task in self.tasks)):
            probe_named(name)  # refuses an unknown one
        if len({(task.probe, task.language, task.dataset) for task in self.tasks}) < len(self.tasks):
            raise ValueError("two tasks have the same probe, language and dataset")
        bare = {_bare(name): name for name in self.languages}
        for name in (task.language for task in self.tasks):
            if name not in self.languages and _bare(name) in bare:
                raise ValueError(f"a task's language is {name!r}, but [languages] has {bare[_bare(name)]!r}")

    def settings_of(self, task: Task) -> Any:
        fields = self.probes.get(task.probe, {}) | task.settings
        return parse_settings(probe_named(task.probe).config, fields, f"the {task.probe} probe of {task.dataset}")
