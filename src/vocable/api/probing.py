"""Measuring a frozen model by what a small probe can learn from it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocable.api.arguments import PathLike, as_paths, device_name, needs_extras, scratch_folder
from vocable.metrics.bootstrap import Rate, interval
from vocable.values.model_folders import DEFAULT_MODEL
from vocable.values.settings import parse_settings


def _figures(error: Rate, as_recall: bool) -> dict[str, float]:
    percent, *resampled = (100 - x if as_recall else x for x in (error.percent, *error.resampled))
    return dict(zip(("%", "from", "to"), (percent, *interval(resampled)), strict=True))


def evaluate_probe(
    name: str,
    corpus: PathLike | Iterable[PathLike],
    test: PathLike | Iterable[PathLike] | None = None,
    folds: int = 5,
    model: str | Path | None = None,
    layer: int | None = None,
    through: str | Path | None = None,
    language: str = "en",
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> dict[str, dict[str, float]]:
    """The figures of the "recognition" or "emotion" probe, with 95% intervals: on `test`, or over folds of speakers.

    `through` names a codec that reconstructs all the audio first.
    """
    with needs_extras(), scratch_folder() as work:
        from vocable.evaluation.probes.frozen import open_frozen
        from vocable.evaluation.probes.probe import TEST, Fold, Job, check_apart, folds_of, probe_named
        from vocable.models.backbones import Backbone

        probe, device = probe_named(name), device_name(device)
        config = parse_settings(probe.config, dict(settings or {}), f"the {name} probe")
        config = replace(config, schedule=replace(config.schedule, steps=steps or config.schedule.steps))
        trained, tested = (
            [x for path in as_paths(own or []) for x in probe.read(path, None)] for own in (corpus, test)
        )
        check_apart(trained, tested, "the training set", "the test set")
        for side in filter(None, (trained, tested)):
            probe.check_some(side, language, config)
        split = [Fold(trained, {TEST: tested})] if tested else folds_of(trained, folds)
        frozen = open_frozen(Backbone(str(model or DEFAULT_MODEL), layer), through, device)
        rates = probe.run(Job(frozen, split, language, work, device), config)[TEST]
    return {figure + " recall" * probe.as_recall: _figures(rate, probe.as_recall) for figure, rate in rates.items()}
