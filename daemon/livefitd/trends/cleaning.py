"""Drops the points of a trace that are glitches: wild readings and stray times."""

import math

from livefitd.native.jit import kernel
from livefitd.stats.order import median
from livefitd.trends.trace import Trace, move_point, probes

FEWEST_TO_DOUBT = 6
"""With fewer readings than this, the newest cannot be called wild."""

_WILD_CHANGES = 5.0  # in median changes; noise alone seldom passes it
_LONGEST_GLITCH = 4  # in readings
_SUDDEN_RETURN = 0.6  # of the leap away
_FLICKERS = 4  # changes; fewer may all be glitches
_LATELY = 64  # points
_STRAY_GAP = 20.0  # times the length of all the other data
_MOST_STRAYS = 0.1  # of the points; more are history, however long ago


@kernel
def is_long_gap(trace: Trace, at: int, first: int, last: int) -> bool:
    """Whether the gap before a point dwarfs the time from `first` to `last`."""
    gap, other = trace.time[at] - trace.time[at - 1], trace.time[last] - trace.time[first]
    return gap > _STRAY_GAP * other > 0  # type: ignore[no-any-return]


@kernel
def clean(trace: Trace) -> None:
    first, size = 0, trace.size
    for at in range(1, min(max(int(_MOST_STRAYS * size), 3) + 1, size - 2)):
        first = at if is_long_gap(trace, at, at, size - 1) else first
    limit = _least_leap(trace, first)
    if size - first > 3 and _is_wild_start(trace, first, limit):
        first += 1
    move_point(trace, 0, first)
    kept, at, longest, largest = 1, first + 1, 0, 0.0
    while at < size:
        wild = 0
        leap = abs(trace.y[at] - trace.y[kept - 1])
        if leap > limit:
            wild = _excursion(trace, kept - 1, at, limit)
            longest, largest = max(longest, wild), max(largest, leap * (wild > 0))
            if wild == 0 and at - first + 1 >= FEWEST_TO_DOUBT:
                wild = _wild_ending(trace, kept - 1, at, limit, longest * (largest > leap / 4))
        if wild == 0:
            move_point(trace, kept, at)
            kept += 1
        at += max(wild, 1)
    trace.size = kept


@kernel
def _least_leap(trace: Trace, first: int) -> float:
    """The change beyond which a reading may be wild."""
    count, changes, smallest = 0, 0, math.inf
    for at in range(*probes(trace, first + 1, trace.size)):
        trace.spare[count] = change = abs(trace.y[at] - trace.y[at - 1])
        count, changes = count + 1, changes + (change > 0)
        smallest = min(smallest, change if change > 0 else math.inf)
    # A coarse sensor flickers between neighbouring values, though its median change is 0.
    flicker = 2 * smallest if changes > _FLICKERS else 0.0
    return max(_WILD_CHANGES * median(trace.spare, count), flicker)


@kernel
def _is_wild_start(trace: Trace, first: int, limit: float) -> bool:
    y = trace.y
    after = max(abs(y[first + 2] - y[first + 1]), abs(y[first + 3] - y[first + 2]))
    return abs(y[first + 1] - y[first]) > max(limit, _WILD_CHANGES * after)  # type: ignore[no-any-return]


@kernel
def _excursion(trace: Trace, good: int, first: int, limit: float) -> int:
    """How many points from `first` on leave the series, which then goes on. 0 if none do."""
    most = _LONGEST_GLITCH if trace.count[first] == 1 else 2
    for length in range(1, min(most + 1, trace.size - first)):
        before, after = trace.y[good], trace.y[first + length]
        low, high, nearest = min(before, after), max(before, after), math.inf
        for at in range(first, first + length):
            nearest = min(nearest, max(trace.y[at] - high, low - trace.y[at]))
        # A short run between two refills leaves too, but comes back by degrees.
        leap, back = abs(trace.y[first] - before), abs(trace.y[first + length - 1] - after)
        # Buckets lie farther apart than the rows that set the limit, and so change by more.
        beyond = min(first + length + 1, trace.size - 1)
        nearby = min(abs(before - trace.y[max(good - 1, 0)]), abs(trace.y[beyond] - after))
        margin = max(limit, high - low, _WILD_CHANGES * nearby * (trace.count[first] > 1))
        if nearest > margin and (length == 1 or back > _SUDDEN_RETURN * leap):
            return length
    return 0


@kernel
def _wild_ending(trace: Trace, good: int, first: int, limit: float, longest: int) -> int:
    """How many points at the end, after a leap, are still too few to believe. 0 if they are not.

    Two that agree will do, unless the sensor has had such glitches, which they must outlast.
    """
    length = trace.size - first
    if length > (max(longest, 2) if longest else 1 + (length == 2)):
        return 0
    # An idle or coarse sensor's median change is 0, which says nothing of its usual step.
    total, changes = 0.0, 0
    for at in range(max(good - _LATELY, 0), good):
        total += abs(trace.y[at + 1] - trace.y[at])
        changes += trace.y[at + 1] != trace.y[at]
    spacing = (trace.time[good] - trace.time[max(good - 3, 0)]) / 3
    waited = max((trace.time[first] - trace.time[good]) / spacing, 1.0) if spacing > 0 else 1.0
    leap = trace.y[first] - trace.y[good]
    if abs(leap) <= max(limit, 2 * total / max(changes, 1)) * min(waited, 2.0):
        return 0
    if length < 2 or (trace.y[first + 1] - trace.y[good]) / leap <= 0.5:
        return 1
    for at in range(max(good - _LATELY, 0), good):
        if abs(trace.y[at] - trace.y[first]) < abs(leap) / 4:
            return 0  # it is back where it was, so the glitch is what came between
    return int(longest > 0)
