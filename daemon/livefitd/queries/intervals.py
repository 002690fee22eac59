"""A stream's mean, or a meter's increase, in each interval of a clock."""

import math
from typing import Any, NamedTuple

import numpy as np

from livefit.errors import over_limit
from livefit.terms.zones import offsets_between
from livefit.values import limits
from livefit.values.floats import Floats, Ints
from livefit.values.times import DAY, EARLIEST, LATEST, SECOND
from livefitd.cells.intervals import sum_intervals
from livefitd.engine.face import Engine
from livefitd.engine.spans import Span

METER_PIECES = 12
"""A meter's reading at an edge comes from buckets only if an interval is this many times wider."""
_LONGEST_GAP = 1.5  # intervals; between readings farther apart, the use could lie in either
_IDLE_SHARE = 0.05  # of the mean increase in an interval: it hardly matters where so little lies
_LEAP, _LONGEST_GLITCH = 5, 5  # in median changes; in distinct readings
_HOUR = 3600 * SECOND


class Grid:
    """Intervals of `every` on a zone's clocks, numbered from 1970, for times within a range."""

    def __init__(self, every: int, zone: str, first: int, last: int) -> None:
        self.every = every
        starts = offsets = np.zeros(1, np.int64)
        if zone != "UTC":
            starts, offsets = offsets_between(first - 2 * DAY, last + 2 * DAY, zone)
        if every <= _HOUR:  # or the hour that autumn repeats would be one interval
            starts, offsets = starts[-1:], offsets[-1:] % every
        self._changes, self._offsets = starts[1:], offsets
        self._left_at = self._changes + offsets[:-1]
        """What the clocks were about to show when they were changed."""
        self.step = math.gcd(every, *offsets.tolist())
        """Every edge is a multiple of this."""

    def index(self, times: Any) -> Any:
        """A clock that is put back stands still instead, so that later is never lower."""
        if not len(self._changes):
            return (times + self._offsets[0] if self._offsets[0] else times) // self.every
        piece = np.searchsorted(self._changes, times, "right")
        reached = np.r_[EARLIEST * 3 // 2, self._left_at - 1][piece]
        return np.maximum(times + self._offsets[piece], reached) // self.every

    def start(self, index: Any) -> Any:
        shown = index * self.every
        if not len(self._changes):
            return shown - self._offsets[0] if self._offsets[0] else shown
        piece = np.searchsorted(self._left_at, shown, "right")
        return np.maximum(
            shown - self._offsets[piece], np.r_[EARLIEST * 3 // 2, self._changes][piece]
        )

    def first_from(self, time: int) -> int:
        """The first interval that starts at or after a time."""
        return int(self.index(time - 1)) + 1


class Points(NamedTuple):
    """A stream's buckets and then its rows, with their times shifted."""

    first: Ints
    last: Ints
    n: Ints
    weight: Floats
    y: Floats

    @classmethod
    def of(cls, engine: Engine, slot: int, shift: int, start: int, end: int) -> "Points":
        start, end = (min(max(edge - shift, EARLIEST), LATEST) for edge in (start, end))
        found = engine.select(slot, Span(start, end))
        buckets, rows = engine.buckets(slot, found), engine.rows(slot, found)
        time, ones = rows.time + shift if shift else rows.time, np.ones(len(rows.y), np.int64)
        if not len(buckets.n):  # millions of rows are not worth copying
            return cls(time, time, ones, rows.weight, rows.y)
        older = (
            buckets.first + shift,
            buckets.last + shift,
            buckets.n,
            buckets.weight,
            buckets.means[-1],
        )
        newer = time, time, ones, rows.weight, rows.y
        columns: list[Any] = [np.concatenate(pair) for pair in zip(older, newer, strict=True)]
        return cls(*columns)


class Values(NamedTuple):
    """For each interval that has samples. A value that they do not determine is NaN."""

    interval: Ints
    n: Ints
    value: Floats


def means(points: Points, grid: Grid) -> Values:
    return Values(*sum_intervals(grid.index(points.first), points.n, points.weight, points.y))


def increases(points: Points, grid: Grid, first: int, stop: int) -> Values:
    """For these intervals: the reading at the end less that at the start, joined by lines."""
    points = Points(*(column[~_glitches(points.y)] for column in points))
    time, y = points.first + (points.last - points.first) // 2, points.y
    if len(y) < 2:
        return Values(time[:0], time[:0], y[:0])
    total = y + np.r_[0, np.cumsum(np.where(_resets(y), y[:-1], 0))]
    gaps, rises, home = np.diff(time), np.diff(total), grid.index(time)
    # A meter that reports only changes is silent while idle.
    is_idle = np.abs(rises) <= _IDLE_SHARE * np.abs(rises).sum() / (home[-1] - home[0] + 1)
    interval = _intervals(home.clip(first - 1, stop), is_idle)
    interval = interval[(first <= interval) & (interval < stop)]
    n = np.r_[0, np.cumsum(points.n)]
    n = n[np.searchsorted(home, interval, "right")] - n[np.searchsorted(home, interval)]
    # A bucket's mean does not show how far the meter had come before it was reset.
    is_wide = points.last > points.first
    doubts = np.r_[0, np.cumsum((y[1:] < y[:-1]) & (is_wide[1:] | is_wide[:-1]))]
    is_near, ends = is_idle | (gaps <= _LONGEST_GAP * grid.every), []
    for edge in (grid.start(interval), grid.start(interval + 1)):
        before = np.clip(np.searchsorted(time, edge, "right") - 1, 0, len(time) - 2)
        gap, past = gaps[before], edge - time[before]
        is_known = (past == 0) | (past == gap) | (is_near[before] & (past > 0) & (past < gap))
        share = np.where(past == gap, 1.0, past / np.maximum(gap, 1))
        ends.append((before, np.where(is_known, rises[before] * share, np.nan)))
    (opens, opening), (closes, closing) = ends
    value = (total[closes] - total[opens]) + (closing - opening)
    return Values(interval, n.clip(1), np.where(doubts[closes + 1] > doubts[opens], np.nan, value))


def _intervals(home: Ints, is_idle: Any) -> Ints:
    """Those that hold readings, and those in the idle gaps between."""
    counts = np.r_[np.where(is_idle, np.diff(home), np.diff(home) > 0), 1]
    if counts.sum() > limits.KEEP_ROWS:
        raise over_limit("the number of intervals", limits.KEEP_ROWS)
    offsets = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    return np.add(home.repeat(counts), offsets)  # type: ignore[no-any-return]


def _resets(y: Floats) -> Any:
    """Between which readings the meter began again from 0. A lesser fall is use run backwards."""
    return (y[1:] < y[:-1] / 2) & (y[1:] >= 0)


def _glitches(y: Floats) -> Any:
    """Readings that leap away, up or down, after which the meter goes on where it was."""
    starts = np.flatnonzero(np.diff(y, prepend=np.nan) != 0)
    levels, is_glitch = y[starts], np.zeros(len(starts), bool)
    steps = np.diff(levels)
    is_leap = np.abs(steps) > _LEAP * np.median(np.abs(steps)) if len(steps) else steps > 0
    for length in range(min(_LONGEST_GLITCH, len(steps) - 1), 0, -1):
        away, back = steps[:-length], steps[length:]
        net = levels[length + 1 :] - levels[: -length - 1]
        returns = (away * back < 0) & (net >= 0) & (net < np.minimum(abs(away), abs(back)) / 2)
        for at in range(1, length + 1):
            is_glitch[at : at + len(net)] |= is_leap[:-length] & is_leap[length:] & returns
    return is_glitch.repeat(np.diff(starts, append=len(y)))
