"""Narrows a selection to its last run: what follows the last jump, such as a refill.

Rows are searched window by window. Before them, each bucket is compared with the line through
everything after it. What follows the last jump is then searched for a gradual refill.
"""

import math
from typing import NamedTuple

from livefit.values.floats import Floats
from livefitd.engine.layout import Stream, bucket
from livefitd.engine.runs.jumps import NO_JUMP, REACH, WINDOW_POINTS, Window, last_jump
from livefitd.engine.runs.points import point, stray_reach
from livefitd.engine.runs.ramps import last_ramp
from livefitd.engine.spans import Selection
from livefitd.native.jit import kernel
from livefitd.stats.order import MAD_TO_SIGMA, median, median_of_five

_FEWEST_FINE_POINTS = 64
_SEED_POINTS = 256
_SIGMAS = 4.5
_CONFIRMING_BUCKETS = 3
_LEVEL_MISSES = 0.15


class _Line(NamedTuple):
    """A weighted line that takes one point at a time. Plain doubles are enough for a search."""

    weight: float
    x: float
    y: float
    xx: float
    xy: float


@kernel
def narrow_to_run(stream: Stream, found: Selection, window: Window) -> None:
    buckets = found.stop_bucket - found.first_bucket
    points = buckets + found.stop_row - found.first_row
    # With a small `keep`, the newest buckets are narrow enough to stand in for rows.
    fine = max(min(buckets, points - _FEWEST_FINE_POINTS), 0)
    start = _search_windows(stream, found, window, fine, points)
    scale = window.scale
    if start == NO_JUMP and fine:
        start = _search_buckets(stream, found, window, fine, points)
    if stream.trend:
        start = max(start, last_ramp(stream, found, max(start, 0), points, scale))
    if start != NO_JUMP:
        found.first_bucket += min(start, buckets)
        found.first_row += max(start - buckets, 0)


@kernel
def _search_windows(
    stream: Stream, found: Selection, window: Window, first: int, points: int
) -> int:
    stop = points
    while True:
        start = first if stop - first <= WINDOW_POINTS else stop - WINDOW_POINTS * 3 // 4
        window.size = stop - start
        for at in range(window.size):
            window.x[at], window.y[at] = point(stream, found, start + at)
        # Windows overlap, so that only the true ends of the data are judged on few readings.
        earliest = REACH if start > first else 0
        latest = window.size - (REACH if stop < points else 0)
        jump = last_jump(window, earliest, latest)
        if jump != NO_JUMP:
            return start + jump
        if start == first:
            return NO_JUMP
        stop = start + 4 * REACH


@kernel
def _search_buckets(
    stream: Stream, found: Selection, window: Window, fine: int, points: int
) -> int:
    line, sigma = _seed_line(stream, found, window, fine, points)
    start, against, samples_against, direction = fine, 0, 0, 0.0
    squares, accepted, last_miss = sigma * sigma / 4, 1, 0.0
    for at in range(fine - 1, -1, -1):
        summed, (x, y) = bucket(stream, found.first_bucket + at), point(stream, found, at)
        miss, wander = y - _height(line, x), math.sqrt(squares / accepted)
        distance = abs(x - line.x) / math.sqrt(line.xx / line.weight) if line.xx > 0 else 0.0
        tolerance = max(sigma, wander) * (_SIGMAS + distance / 2)
        # After a jump the misses stay level. Where the series only bends, they keep changing.
        drifts = abs(miss - direction) > max(tolerance / 2, _LEVEL_MISSES * abs(miss))
        bends = against == _CONFIRMING_BUCKETS - 1 and drifts
        squares += bends * miss * miss * accepted / _SIGMAS
        if bends or abs(miss) <= tolerance:
            # A bucket counts only once the next agrees too, because it may hold part of the jump.
            if start < fine:
                count = bucket(stream, found.first_bucket + start).count
                line = _with_point(line, point(stream, found, start), float(count))
                squares, accepted = squares + last_miss * last_miss, accepted + 1
            start, last_miss, against, samples_against = at, miss, 0, 0
        elif abs(miss) > stray_reach(stream, found, at):
            agrees = against > 0 and miss * direction > 0
            against, direction = against + 1 if agrees else 1, miss
            samples_against = summed.count + (samples_against if agrees else 0)
        # At the very start fewer buckets must do, unless they outweigh the line that judges them.
        if against == _CONFIRMING_BUCKETS or (at == 0 and 1 < samples_against < line.weight):
            holds_the_jump = last_miss * direction > 0 and abs(last_miss) > 3 * wander
            return start + holds_the_jump
    return NO_JUMP


@kernel
def _seed_line(
    stream: Stream, found: Selection, window: Window, first: int, points: int
) -> tuple[_Line, float]:
    """The line through the fine points, and their scatter, from a sample without strays."""
    count = min(points - first - REACH + 1, _SEED_POINTS)
    line = _Line(0.0, 0.0, 0.0, 0.0, 0.0)
    for seed in range(count):
        start = first + seed * (points - first - REACH) // (count - 1)
        for near in range(REACH):
            window.steps[near], window.spare[near] = point(stream, found, start + near)
        window.x[seed], window.y[seed] = window.steps[2], window.spare[2]
        middle = _median_of_first(window.steps), _median_of_first(window.spare)
        line = _with_point(line, middle, (points - first) / count)
    for seed in range(count):
        window.spare[seed] = abs(window.y[seed] - _height(line, window.x[seed]))
    return line, max(MAD_TO_SIGMA * median(window.spare, count), window.quantum / 2)


@kernel
def _median_of_first(values: Floats) -> float:
    return median_of_five(values[0], values[1], values[2], values[3], values[4])


@kernel
def _with_point(line: _Line, at: tuple[float, float], weight: float) -> _Line:
    total = line.weight + weight
    dx, dy, pull = at[0] - line.x, at[1] - line.y, weight * line.weight / total
    return _Line(
        total,
        line.x + dx * weight / total,
        line.y + dy * weight / total,
        line.xx + pull * dx * dx,
        line.xy + pull * dx * dy,
    )


@kernel
def _height(line: _Line, x: float) -> float:
    return line.y + line.xy / line.xx * (x - line.x) if line.xx > 0 else line.y
