"""Reading a study's corpora, and refusing what would spoil it before anything is trained."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from vocable.evaluation.probes.probe import check_apart, folds_of, probe_named
from vocable.formats.corpora import Utterance
from vocable.study.config import Part, Study, Task
from vocable.study.work import listed
from vocable.values.errors import VocableError
from vocable.values.folders import name_from


class Corpora:
    def __init__(self, study: Study, data: Path) -> None:
        self._study = study
        splits = (split.corpora for task in study.tasks for split in task.splits.values())
        paths = dict.fromkeys(part.path for parts in (*study.languages.values(), *splits) for part in parts)
        self.missing = [path for path in paths if not (data / path).exists()]
        self._listed = cache(lambda parts, probe: listed([x for x in parts if x.path not in self.missing], data, probe))
        self.content = cache(self._content)

    def _content(self, parts: tuple[Part, ...], probe: str | None) -> str:
        """Only probes read labels, so a corrected transcript trains no model again."""
        return name_from([(x if probe else replace(x, text="")).facts() for x in self._listed(parts, probe)])

    def _said(self, parts: tuple[Part, ...], probe: str | None, name: str) -> list[Utterance]:
        if not (utterances := self._listed(parts, probe)) and not any(part.path in self.missing for part in parts):
            raise VocableError(f"`speakers` leaves nobody in {name}")
        return utterances

    def _check_task(self, task: Task, pool: list[Utterance]) -> None:
        pretraining, config = f"the {task.language} pretraining corpora", self._study.settings_of(task)
        earlier = {pretraining: pool}
        for role, split in task.splits.items():
            if said := self._said(split.corpora, task.probe, name := f"{task.dataset}'s {role} set"):
                probe_named(task.probe).check_some(said, task.code or task.language, config)
            if said and not task.test:
                folds_of(said, task.folds)
                # Actors are numbered, as the speakers of other corpora are, so only recordings can be compared.
                check_apart(pool, [replace(x, speaker="") for x in said], pretraining, task.dataset)
            # The probe may train on speakers that the model knows. No other set may share any.
            for other, utterances in earlier.items() if role != "train" else ():
                check_apart(utterances, said, other, name)
            earlier[name] = said

    def check(self) -> None:
        """Of the corpora that are there."""
        languages = self._study.languages
        pools = {name: self._said(parts, None, f"the {name} corpora") for name, parts in languages.items()}
        for task in self._study.tasks:
            self._check_task(task, pools.get(task.language, []))
