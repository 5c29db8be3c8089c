"""Where in a clip the speech is."""

import numpy as np

from vocable.values.signals import Floats

_FRAME_SECONDS = 0.01
_DEPTH_DB = 35.0  # Sound this far below the peak is not part of the word.
_ABOVE_ROOM_DB = 9.0
_LEAST_DEPTH_DB = 15.0
_QUERY_ABOVE_ROOM_DB = 5.0
_STEADY_DB, _STEADY_FRAMES = 4.0, 40
_DIGITAL_SILENCE_DB, _NO_SIGNAL_DB = 100.0, -200.0
_FAINT_DB = 20.0
_PAUSE_FRAMES, _CLICK_FRAMES, _WEAK_FRAMES, _MARGIN_FRAMES = 20, 8, 12, 2


def frame_levels(samples: Floats, rate: int) -> Floats:
    """Decibels in each 10 ms of [sample], with rumble and any DC offset taken out."""
    hop = round(_FRAME_SECONDS * rate)
    lifted = np.diff(samples, prepend=samples[:1]).astype(np.float64)
    power = np.square(lifted[: len(lifted) // hop * hop]).reshape(-1, hop).mean(axis=1)
    return (10 * np.log10(power + 1e-30)).astype(np.float32)


def _smoothed(levels: Floats) -> Floats:
    return np.median(np.lib.stride_tricks.sliding_window_view(np.pad(levels, 2, "edge"), 5), axis=1)


def active_range(samples: Floats, rate: int) -> tuple[int, int]:
    """The first and last sample of [sample] that stand clear of the background."""
    levels = frame_levels(samples, rate)
    if len(levels) < 3:
        return 0, len(samples)
    levels = _smoothed(levels)
    peak, room = levels.max(), np.percentile(levels, 10)
    threshold = min(max(peak - _DEPTH_DB, room + _ABOVE_ROOM_DB), peak - _LEAST_DEPTH_DB)
    active = np.flatnonzero(levels >= threshold)
    hop = round(_FRAME_SECONDS * rate)
    return int(active[0]) * hop, (int(active[-1]) + 1) * hop


def spoken_range(samples: Floats, rate: int) -> tuple[int, int] | None:
    """Where the word is in a query, which may be cut tight or have room tone and clicks around it.

    None if the query is silence or steady noise.
    """
    levels = _smoothed(frame_levels(samples, rate))
    sounding = levels[levels > max(levels.max() - _DIGITAL_SILENCE_DB, _NO_SIGNAL_DB)]
    if not len(sounding) or (len(sounding) > _STEADY_FRAMES and np.ptp(sounding) < _STEADY_DB):
        return None
    peak, room = levels.max(), np.percentile(sounding, 10)
    active = np.flatnonzero(levels >= min(max(peak - _DEPTH_DB, room + _QUERY_ABOVE_ROOM_DB), peak - _STEADY_DB))
    islands = np.split(active, np.flatnonzero(np.diff(active) > _PAUSE_FRAMES) + 1)
    # A click or a breath that stands apart from the speech is either brief or faint.
    longest = max(map(len, islands))
    islands = [island for island in islands if len(island) >= min(_CLICK_FRAMES, longest)]
    loudest = max(levels[island].max() for island in islands)
    islands = [island for island in islands if levels[island].max() > loudest - _FAINT_DB]
    first, end, hop = int(islands[0][0]), int(islands[-1][-1]) + 1, round(_FRAME_SECONDS * rate)
    # A short quiet stretch at an end is a weak consonant, not room tone.
    start = 0 if first < _WEAK_FRAMES else (first - _MARGIN_FRAMES) * hop
    return start, len(samples) if len(levels) - end < _WEAK_FRAMES else (end + _MARGIN_FRAMES) * hop
