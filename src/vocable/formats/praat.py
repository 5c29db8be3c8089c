"""Praat TextGrids."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from praatio import textgrid
from praatio.utilities.errors import PraatioException

from vocable.values.errors import VocableError
from vocable.values.spans import Interval


def read_textgrid(path: Path) -> dict[str, list[Interval]]:
    """The labelled intervals of each interval tier."""
    try:
        grid = textgrid.openTextgrid(str(path), False, reportingMode="silence", duplicateNamesMode="rename")
    except OSError as error:
        raise VocableError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from error
    except (PraatioException, ValueError, LookupError, AttributeError, TypeError) as error:
        raise VocableError(f"{path} cannot be read as a TextGrid: in Praat, save it as a text file") from error
    return {
        tier.name: [Interval(*entry) for entry in tier.entries]
        for tier in grid.tiers
        if isinstance(tier, textgrid.IntervalTier)
    }


def write_textgrid(path: Path, tiers: Mapping[str, Sequence[Interval]], seconds: float) -> None:
    end = max(seconds, *(interval.end for intervals in tiers.values() for interval in intervals))
    grid = textgrid.Textgrid(0, end)
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, [(x.start, x.end, x.label) for x in intervals], 0, end))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
