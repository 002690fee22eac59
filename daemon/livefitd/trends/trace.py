"""A trace: a bounded series of points that stands for a span, however long that is."""

import math
from typing import Annotated

from livefit.values.floats import Floats, Ints
from livefitd.native.jit import kernel
from livefitd.native.memory import struct_at
from livefitd.stats.order import MAD_TO_SIGMA, median, nth_smallest

MOST_POINTS = 10_240
SMOOTHED = 5
"""How many points make a level that is clear of white noise."""

CLEAR_OF_NOISE = 3.0
"""In units of `noise`: a change that is seldom noise alone."""

_RECENT = 512
_PROBES = 96
_FEW = 8  # a median of fewer probes may well be far too small
_CALM = 3.5  # in units of noise: a larger change may be a step, and is left out of `wander`


class Trace:
    """Each point is a row, the median of some old rows or the mean of a bucket, oldest first."""

    size: int
    noise: float
    """The standard deviation of the change from one point to the next, less the local trend."""
    wander: float
    """The same for the change between the means of `SMOOTHED` points, which shows slow noise."""
    usual_change: float
    """The median change between such means."""
    usual_rate: float
    """The same for each second, or 0 if noise could explain it."""
    time: Annotated[Floats, MOST_POINTS]
    """Seconds after the newest sample, so never above 0."""
    y: Annotated[Floats, MOST_POINTS]
    count: Annotated[Floats, MOST_POINTS]
    """How many samples the point is the mean of."""
    place: Annotated[Ints, MOST_POINTS]
    """Where the point came from, for the caller."""
    spare: Annotated[Floats, MOST_POINTS]


trace_at = struct_at(Trace)


@kernel
def move_point(trace: Trace, target: int, source: int) -> None:
    trace.time[target], trace.y[target] = trace.time[source], trace.y[source]
    trace.count[target], trace.place[target] = trace.count[source], trace.place[source]


@kernel
def first_within(trace: Trace, first: int, seconds: float) -> int:
    """The first point, from `first` on, that lies within so many seconds of the end."""
    while trace.time[first] < -seconds and first < trace.size - 1:
        first += 1
    return first


@kernel
def rate_between(trace: Trace, first: int, last: int) -> float:
    """The slope of the chord between two points, or 0 if no time passed."""
    elapsed: float = trace.time[last] - trace.time[first]
    return (trace.y[last] - trace.y[first]) / elapsed if elapsed > 0 else 0.0


@kernel
def off_chord(trace: Trace, first: int, last: int) -> tuple[float, float, int]:
    """How far the points lie below and above their chord, and which lies farthest."""
    rate, below, above, farthest = rate_between(trace, first, last), 0.0, 0.0, first
    for at in range(first, last):
        miss = trace.y[at] - trace.y[first] - rate * (trace.time[at] - trace.time[first])
        farthest = at if abs(miss) > max(below, above) else farthest
        below, above = max(below, -miss), max(above, miss)
    return below, above, farthest


@kernel
def height(trace: Trace, first: int, last: int) -> float:
    """The highest of these points less the lowest."""
    low = high = trace.y[last]
    for at in range(first, last):
        low, high = min(low, trace.y[at]), max(high, trace.y[at])
    return high - low  # type: ignore[no-any-return]


@kernel
def smoothed_change(trace: Trace, before: int, after: int) -> tuple[float, float]:
    """The mean of the points from `after` on, less that of those up to `before`.

    The second value is its noise in units of `wander`, which is above 1 near an end.
    """
    earlier, later = min(SMOOTHED, before + 1), min(SMOOTHED, trace.size - after)
    old = new = 0.0
    for step in range(earlier):
        old += trace.y[before - step]
    for step in range(later):
        new += trace.y[after + step]
    return new / later - old / earlier, math.sqrt(SMOOTHED / 2 * (1 / earlier + 1 / later))


@kernel
def probes(trace: Trace, first: int, stop: int) -> tuple[int, int, int]:
    """A range over some of the newest points, enough for a median.

    Means are calmer than readings, so they are left out if there are enough readings after them.
    """
    first = single = max(first, stop - _RECENT)
    while single < stop and trace.count[single] > 1:
        single += 1
    first = single if stop - single >= _PROBES // 2 else first
    return first, stop, max((stop - first + _PROBES - 1) // _PROBES, 1) | 1


@kernel
def measure_noise(trace: Trace) -> None:
    """Fill in `noise` and `wander`, from medians, so that refills do not count."""
    y, size, count = trace.y, trace.size, 0
    for at in range(*probes(trace, 1, size - 1)):
        before, both = trace.time[at] - trace.time[at - 1], trace.time[at + 1] - trace.time[at - 1]
        share = before / both if both > 0 else 0.5
        trace.spare[count] = abs(y[at] - y[at - 1] - share * (y[at + 1] - y[at - 1]))
        count += 1
    # A refill spoils two of these, which are most of them in a short trace. Few may all be small.
    usual = nth_smallest(trace.spare, count, max(min(count // 2, count - 3), 0))
    noise = MAD_TO_SIGMA * math.sqrt(4 / 3) * usual * (1 + (_FEW / max(count, 1)) ** 2)
    trace.noise = max(noise, _resolution(trace) / 2)
    first, stop, stride = probes(trace, SMOOTHED, size - SMOOTHED + 1)
    count, probe, calm = 0, first, 0
    for at in range(first - SMOOTHED + 1, size):
        calm = (
            calm + 1
            if abs(y[at] - y[at - 1]) < _CALM * trace.noise + abs(y[at - 1] - y[max(at - 2, 0)]) / 2
            else 0
        )
        if at == probe + SMOOTHED - 1 and probe < stop:
            trace.spare[count] = smoothed_change(trace, probe - 1, probe)[0]
            count, probe = count + (calm >= 2 * SMOOTHED - 1), probe + stride
    trace.usual_change = usual = median(trace.spare, count)
    elapsed = -trace.time[min(first, size - 1)]
    trace.usual_rate = usual * (size - first) / (SMOOTHED * elapsed) if elapsed > 0 else 0.0
    for at in range(count):
        trace.spare[at] = abs(trace.spare[at] - usual)
    wander = MAD_TO_SIGMA * median(trace.spare, count) if count > 2 * SMOOTHED else trace.noise
    trace.wander = max(wander, trace.noise / math.sqrt(SMOOTHED))
    trace.usual_rate *= abs(usual) > trace.wander


@kernel
def _resolution(trace: Trace) -> float:
    """The smallest change that the sensor has lately reported."""
    smallest, changes, level = math.inf, 0, abs(trace.y[trace.size - 1])
    for at in range(max(trace.size - _RECENT, 1), trace.size):
        change = abs(trace.y[at] - trace.y[at - 1])
        smallest = min(smallest, change if change > 0 else math.inf)
        changes, level = changes + (change > 0), max(level, abs(trace.y[at - 1]))
    # A single change may be a jump, and then only the level gives a scale.
    return max(smallest, 1e-13 * level) if changes > 1 else min(smallest, 0.02 * level) * changes
