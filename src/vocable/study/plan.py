"""From a study file to its conditions, and the steps that measure them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from vocable.data.bank import FRAME_RATE
from vocable.evaluation.probes.probe import probe_named
from vocable.recipes.codec.config import CodecRecipe
from vocable.recipes.hubert.config import HubertRecipe
from vocable.recipes.settings import find_recipe, read_settings, read_toml
from vocable.study import work
from vocable.study.config import ALL, LabelKind, Split, Study, Task
from vocable.study.corpora import Corpora
from vocable.study.steps import Step
from vocable.values.defaults import STUDY_BASELINE
from vocable.values.errors import VocableError
from vocable.values.model_folders import local_fingerprint
from vocable.values.settings import Settings


@dataclass(frozen=True)
class Cell:
    """One figure of the study."""

    condition: str
    task: str
    language: str
    dataset: str
    seed: int
    step: Step


def _recipe(settings: type[Settings], kind: str, name: str, study: Path) -> Settings:
    """The study gives it its corpora."""
    path = study.parent / name if (study.parent / name).is_file() else find_recipe(name)
    if read_toml(path).get("kind") != kind:
        raise VocableError(f"{path} must be a recipe of kind = {kind!r}")
    return read_settings(settings, path, corpora=[])


class Plan:
    def __init__(self, study: Study, path: Path, corpora: Corpora) -> None:
        self.study, self._corpora, self._content = study, corpora, cache(local_fingerprint)
        self._codec_recipe = _recipe(CodecRecipe, "codec", study.codecs.recipe, path)
        recipe = _recipe(HubertRecipe, "hubert", study.pretraining.recipe, path)
        self._recipe = replace(recipe, codec=None, rounds=recipe.rounds[: study.pretraining.rounds])
        if any(own.labels.file for own in self._recipe.rounds):
            raise VocableError(f"{study.pretraining.recipe} takes labels from a file, which cannot fit every language")
        layer, layers = study.pretraining.waveform_layer, self._recipe.model.transformer.layers
        if layer is not None and not 1 <= layer <= layers:
            raise VocableError(f"{path}: waveform_layer is {layer}, but the model has layers 1 to {layers}")

    def _split(self, name: str, split: Split, probe: str | None) -> Step:
        inputs, content = {"split": split, "probe": probe}, self._corpora.content(split.corpora, probe)
        return Step(f"list {name}", work.choose, inputs, split.hours or 0, content)

    def _speech(self, language: str, hours: float) -> Step:
        return self._split(f"{language} {hours:.3g} h", Split(self.study.languages[language], hours), None)

    def _codec(self, language: str, seed: int) -> Step:
        languages = list(self.study.languages) if language == ALL else [language]
        speech = [self._speech(own, self.study.codecs.hours / len(languages)) for own in languages]
        frames = sum(stage.schedule.steps * stage.batch * stage.frames for stage in self._codec_recipe.stages)
        inputs = {"recipe": replace(self._codec_recipe, seed=seed), "speech": speech}
        return Step(f"codec {language}", work.train_codec, inputs, frames / FRAME_RATE / 3600)

    def _model(self, language: str, seed: int, codec: str | None = None, labels: LabelKind = "own") -> Step:
        recipe, settings = replace(self._recipe, seed=seed), self.study.pretraining
        if labels == "waveform":
            last = recipe.rounds[-1]
            wanted = replace(last.labels, model="mfcc", layer=settings.waveform_layer or last.labels.layer)
            recipe = replace(recipe, rounds=(replace(last, labels=wanted),))
        inputs = {
            "recipe": recipe,
            "speech": self._speech(language, settings.hours),
            "codec": codec and self._codec(codec, seed),
            "teacher": self._model(language, seed) if labels == "waveform" else None,
        }
        hours = sum(own.schedule.steps * own.seconds for own in recipe.rounds) / 3600
        name = f"pretrain {language} on {f'codec {codec}' if codec else 'waveforms'}"
        return Step(name, work.pretrain, inputs, hours, [self._content(own.labels.model) for own in recipe.rounds])

    def _untrained(self, seed: int, codec: str | None) -> Step:
        inputs = {"recipe": replace(self._recipe, seed=seed), "codec": codec and self._codec(codec, seed)}
        return Step(f"untrained on {f'codec {codec}' if codec else 'waveforms'}", work.leave_untrained, inputs)

    def _conditions(self, language: str, seed: int) -> Iterator[tuple[str, Step | str, Step | str | None]]:
        """For a task in `language`: each condition, its frozen model, and the codec that its audio goes through."""
        study, languages = self.study, list(self.study.languages)
        own = language if language in languages else languages[0]
        yield STUDY_BASELINE, self._model(own, seed), None
        yield "log-mels", "mels", None
        yield "untrained waveform", self._untrained(seed, None), None
        if {"RQ2", "RQ3"} & set(study.questions):
            yield "untrained codec", self._untrained(seed, ALL), None
        for codec in (*languages, ALL) if "RQ1" in study.questions else ():
            yield f"RQ1 codec {codec}", self._model(own, seed), self._codec(codec, seed)
        for name in study.codecs.published if "RQ1" in study.questions else ():
            yield f"RQ1 {name}", self._model(own, seed), name
        for other in languages if "RQ2" in study.questions else ():
            yield f"RQ2 waveform {other}", self._model(other, seed), None
        for other in languages if "RQ2" in study.questions else ():
            yield f"RQ2 pretraining {other}", self._model(other, seed, ALL, study.pretraining.rq2_labels), None
        for codec in (*languages, ALL) if "RQ3" in study.questions else ():
            yield f"RQ3 codec {codec}", self._model(own, seed, codec, study.pretraining.rq3_labels), None

    def _probe(self, task: Task, model: Step | str, through: Step | str | None, seed: int) -> Step:
        names = (own.name if isinstance(own, Step) else own for own in filter(None, (model, through)))
        inputs = {
            "probe": task.probe,
            "model": model,
            "through": through,
            "splits": [self._split(f"{task.dataset} {role}", split, task.probe) for role, split in task.splits.items()],
            "folds": task.folds,
            "language": task.code or task.language,
            "config": (config := self.study.settings_of(task)),
            "seed": seed,
        }
        hours, codec = (
            probe_named(task.probe).hours(config),
            self._content(through) if isinstance(through, str) else None,
        )
        return Step(f"{task.dataset}: {', through '.join(names)}", work.run_probe, inputs, hours, codec)

    def cells(self) -> list[Cell]:
        return [
            Cell(
                name,
                probe_named(task.probe).task,
                task.language,
                task.dataset,
                seed,
                self._probe(task, model, through, seed),
            )
            for seed in self.study.seeds
            for task in self.study.tasks
            for name, model, through in self._conditions(task.language, seed)
        ]
