"""Where the windows of a rolling fit begin and end, in what a stream's history resolves."""

from typing import NamedTuple

import numpy as np

from livefit.errors import BadRequest, Refused
from livefit.values.floats import Ints
from livefit.values.times import SECOND, to_duration
from livefitd.engine.buckets import WIDTHS
from livefitd.queries.change.selected import Selected
from livefitd.queries.intervals import Grid

_STEPS_PER_WINDOW = 6
"""At least, where a duration has no `every`: a week then steps by a day."""
_EXPANDING_STEPS = 10_000
_MOST_MISSING = 10  # the first window may lack one part in so many


class Length(NamedTuple):
    """So many nanoseconds, or else samples."""

    size: int
    is_time: bool


def to_length(given: int | str | None, what: str) -> Length | None:
    if given is None:
        return None
    if isinstance(given, str):
        return Length(to_duration(given, what), True)
    if not 0 < given < 2**62:
        raise BadRequest(f'{what} must be a count above 0, or a duration such as "7d"')
    return Length(given, False)


class _Axis(NamedTuple):
    """Where each bucket and row lies, in time or in samples."""

    first: Ints
    middle: Ints
    last: Ints

    @classmethod
    def of(cls, samples: Selected, is_time: bool) -> "_Axis":
        buckets = samples.buckets
        rows = samples.row_times() if is_time else np.arange(samples.n - samples.rows, samples.n)
        last = buckets.last if is_time else np.cumsum(buckets.n) - 1
        first = buckets.first if is_time else last - buckets.n + 1
        edges = first, first + (last - first + 1) // 2, last
        return cls(*(np.concatenate([each, rows]) if len(each) else rows for each in edges))


def place_windows(
    samples: Selected, window: Length | None, every: Length | None, most: int
) -> tuple[Ints, Ints]:
    """The places at which each distinct window starts and stops. With no `window`, it expands."""
    every = every or _usual_step(window, -(-samples.n // min(most, _EXPANDING_STEPS)))
    axis = _Axis.of(samples, every.is_time)
    reach = window.size if window and window.is_time == every.is_time else 0
    zone = samples.plan.choices.tz or samples.zone
    ends = _clock_ends(axis, reach, every.size, zone) if every.is_time else None
    if ends is None:  # from the newest back, so that the last window is `fit(last=window)`
        ends = np.arange(samples.n, min(reach or 1, samples.n) - 1, -every.size)[::-1]
    stops = np.searchsorted(axis.middle, ends)
    if window is None:
        starts = np.zeros_like(stops)
    else:
        if not reach:  # the window is of the other kind
            axis, stops = _Axis.of(samples, window.is_time), stops[stops > 0]
            ends = axis.last[stops - 1] + 1
            is_full = ends - axis.first[0] >= min(window.size, ends[-1] - axis.first[0])
            ends, stops = ends[is_full], stops[is_full]
        begins = ends - window.size
        if window.is_time and every.is_time and window.size % every.size == 0:
            grid = Grid(every.size, zone, int(begins[0]), int(ends[-1]))
            begins = grid.start(grid.index(ends - 1) + 1 - window.size // every.size)
        starts = np.searchsorted(axis.middle, begins)
        # A window that holds the middle of no bucket takes the one that it touches.
        empty = np.flatnonzero(starts == stops)
        touched = np.searchsorted(axis.last, begins[empty]).clip(max=len(axis.last) - 1)
        touches = (axis.first[touched] < ends[empty]) & (axis.last[touched] >= begins[empty])
        starts[empty], stops[empty] = touched, touched + touches
    starts, stops = starts[stops > starts], stops[stops > starts]
    is_new = np.diff(starts + stops, prepend=-1) != 0
    if (count := int(is_new.sum())) > most:
        raise Refused(
            f"{count:,} windows are over the limit of {most:,} for this stream; "
            "give a longer every, or a shorter span",
            "limit",
        )
    return samples.place_after(starts[is_new]), samples.place_after(stops[is_new])


def _usual_step(window: Length | None, expanding: int) -> Length:
    if window is None:
        return Length(expanding, False)
    if not window.is_time:
        return Length(1, False)
    widths = (width for width in WIDTHS if width * _STEPS_PER_WINDOW <= window.size)
    return Length(next(widths, SECOND // 10**6), True)


def _clock_ends(axis: _Axis, reach: int, every: int, zone: str) -> Ints:
    """Ticks of the clock, from the first whole window to the one that holds the newest sample."""
    oldest, newest = int(axis.first[0]), int(axis.last[-1])
    grid = Grid(every, zone, oldest, newest)
    last = int(grid.index(newest)) + 1
    nearly_whole = oldest + reach - min(every, reach // _MOST_MISSING)
    first = int(grid.index(min(nearly_whole, newest))) + 1
    if last - first <= 2 * len(axis.middle):
        ticks = np.arange(first, last + 1)
    else:  # most would repeat the one before: only a sample that enters or leaves makes a change
        leaving = np.minimum(axis.middle, newest - reach) + reach
        ticks = grid.index(np.concatenate([axis.middle, leaving])) + 1
        ticks = np.unique(ticks.clip(first, last))
    ends: Ints = grid.start(ticks)
    return ends
