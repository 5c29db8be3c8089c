"""Where in a clip the speech is."""

import numpy as np

from vocable.values.signals import Floats

_FRAME_SECONDS = 0.01
_DEPTH_DB = 35.0  # Sound this far below the peak is not part of the word.
_ABOVE_ROOM_DB = 9.0
_LEAST_DEPTH_DB = 15.0
_ROOM_FRAMES, _ROOM_SWING_DB, _ROOM_DEPTH_DB = 20, 5.0, 9.0
_ABOVE_CEILING_DB, _SHORT_FRAMES = 3.0, 120
_STEADY_DB, _STEADY_FRAMES = 4.0, 40
_DIGITAL_SILENCE_DB, _NO_SIGNAL_DB = 100.0, -200.0
_FAINT_DB = 20.0
_PAUSE_FRAMES, _CLICK_FRAMES, _WEAK_FRAMES, _MARGIN_FRAMES = 20, 8, 15, 2


def frame_levels(samples: Floats, rate: int) -> Floats:
    """Decibels in each 10 ms of [sample], with rumble and any DC offset taken out."""
    hop = round(_FRAME_SECONDS * rate)
    lifted = np.diff(samples, prepend=samples[:1]).astype(np.float64)
    power = np.square(lifted[: len(lifted) // hop * hop]).reshape(-1, hop).mean(axis=1)
    return _decibels(power)


def _decibels(power: np.ndarray) -> Floats:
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


def _thresholds(levels: Floats) -> Floats:
    """Where speech begins in each band of [band, frame]: well under the peak, and over any steady room tone."""
    peaks = levels.max(axis=1)
    thresholds: Floats = peaks - _DEPTH_DB
    if levels.shape[1] > _ROOM_FRAMES:
        windows = np.lib.stride_tricks.sliding_window_view(levels, _ROOM_FRAMES, axis=1)
        ceilings = windows.max(axis=2)
        # In a short clip, a vowel beside a loud fricative could pass for room tone in one band.
        depths = (np.min if levels.shape[1] < _SHORT_FRAMES else np.max)(peaks[:, None] - ceilings, axis=0)
        # A tight cut has no room tone: its quietest stretch is speech, which is neither steady nor far down.
        steady = np.ptp(windows, axis=2).min(axis=0) < _ROOM_SWING_DB
        room = steady & (depths > _ROOM_DEPTH_DB) & (depths < _DIGITAL_SILENCE_DB)
        # Room tone runs on for a while at one end or the other; a steady sound inside a phrase does not.
        if max(room[:_ROOM_FRAMES].mean(), room[-_ROOM_FRAMES:].mean()) > 0.25:
            thresholds = np.maximum(thresholds, np.percentile(ceilings[:, room], 25, axis=1) + _ABOVE_CEILING_DB)
    return thresholds


def spoken_range(samples: Floats, rate: int) -> tuple[int, int] | None:
    """Where the word is in a query, which may be cut tight or have room tone and clicks around it.

    None if the query is silence or steady noise.
    """
    hop = round(_FRAME_SECONDS * rate)
    # Fricatives stand out in the first of these, and voiced sounds in the second.
    high = _smoothed(frame_levels(samples, rate))
    low = _smoothed(_decibels(samples[: len(high) * hop].reshape(-1, hop).var(axis=1, dtype=np.float64)))
    levels = np.stack([high, low])
    if high.max() < _NO_SIGNAL_DB or (len(high) > _STEADY_FRAMES and np.ptp(levels, axis=1).max() < _STEADY_DB):
        return None
    active = np.flatnonzero((levels > _thresholds(levels)[:, None]).any(axis=0))
    islands = np.split(active, np.flatnonzero(np.diff(active) > _PAUSE_FRAMES) + 1)
    # A click or a breath that stands apart from the speech is either brief or faint.
    longest = max(map(len, islands))
    islands = [island for island in islands if len(island) >= min(_CLICK_FRAMES, longest)]
    loudest = max(low[island].max() for island in islands)
    islands = [island for island in islands if low[island].max() > loudest - _FAINT_DB]
    first, end = int(islands[0][0]), int(islands[-1][-1]) + 1
    # A short quiet stretch at an end is a weak consonant, not room tone.
    start = 0 if first < _WEAK_FRAMES else (first - _MARGIN_FRAMES) * hop
    return start, len(samples) if len(high) - end < _WEAK_FRAMES else (end + _MARGIN_FRAMES) * hop
