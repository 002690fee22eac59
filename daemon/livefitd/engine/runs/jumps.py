"""Finds the last jump in a window of consecutive readings.

The step at each point is the median of the five readings after it less that of the five before,
with the common slope removed. Medians ignore stray readings. A step is judged against the typical
step in the same window, which allows for noise that is correlated; and against how far the readings
wander by themselves, because a real sensor is calm at times and restless at others.
"""

import math
from typing import Annotated

from livefit.values.floats import Floats, Ints
from livefitd.native.jit import kernel
from livefitd.native.memory import struct_at
from livefitd.stats.order import MAD_TO_SIGMA, median, median_of_five

WINDOW_POINTS = 1280
REACH = 5
NO_JUMP = -1

_SIGMAS = 6.5
_QUANTA = 2.5
_LEAST_SHARE_OF_WANDER = 0.6
_LEAST_SHARE_OF_RANGE = 0.2
_RARE_STEPS = 3
_ORDINARY_SIGMAS = 4.0
_FEWEST_QUIET_STEPS = 12


class Window:
    size: int
    quantum: float
    """The smallest change that the sensor reports."""
    scale: float
    """The typical step, or the sensor's resolution if that is more."""
    x: Annotated[Floats, WINDOW_POINTS]
    y: Annotated[Floats, WINDOW_POINTS]
    levels: Annotated[Floats, WINDOW_POINTS]
    """The median of the five readings from each on."""
    steps: Annotated[Floats, WINDOW_POINTS]
    unusual: Annotated[Ints, WINDOW_POINTS]
    """How many changes up to each reading were far beyond the usual."""
    spare: Annotated[Floats, WINDOW_POINTS]


window_at = struct_at(Window)


@kernel
def last_jump(window: Window, first: int, last: int) -> int:
    """The first reading after the last jump that lies from `first` to `last`, or NO_JUMP."""
    size = window.size
    window.quantum = _quantum(window)
    if size < 4:
        return NO_JUMP
    slope, change = _remove_slope(window)
    scale = _measure_steps(window, change)
    window.scale = max(scale, _QUANTA * window.quantum / _SIGMAS)
    threshold, spacing = _SIGMAS * window.scale, -1.0
    for at in range(min(last, size - 2), max(first, 2) - 1, -1):
        step = window.steps[at]
        # A curve that bends gradually has large steps too, but they go on.
        goes_on = at + REACH < size - 1 and window.steps[at + REACH] / step > 1 / 3
        if abs(step) > threshold and not goes_on:
            if spacing < 0:
                spacing = REACH * _typical_spacing(window)
            # Across a gap in the data, the slope is less sure, or may have paused altogether.
            run = window.x[min(at + 2, size - 1)] - window.x[max(at - 3, 0)]
            gap = max(abs(run) - 2 * spacing, 0.0)
            doubt = abs(slope) / 2 + 10 * scale / (spacing * math.sqrt(size)) if spacing else 0.0
            paused = gap > 0 and abs(step + slope * run) < abs(step) / 4
            if abs(step) > threshold + gap * doubt and not paused:
                if _stands_out(window, step, slope):
                    return _pinpoint(window, at)
                threshold = abs(step)
    return NO_JUMP


@kernel
def _quantum(window: Window) -> float:
    smallest, changes, level = math.inf, 0, abs(window.y[0])
    for at in range(1, window.size):
        change = abs(window.y[at] - window.y[at - 1])
        smallest = min(smallest, change if change > 0 else math.inf)
        changes = changes + (change > 0)
        level = min(level, abs(window.y[at])) if changes > 1 else max(level, abs(window.y[at]))
    # A single change may be the jump itself, and then only the level gives a scale.
    return max(smallest, 1e-13 * level) if changes > 1 else min(smallest, 0.02 * level)


@kernel
def _remove_slope(window: Window) -> tuple[float, float]:
    """Returns the slope, and the standard deviation of the change from one reading to the next."""
    x, y, count = window.x, window.y, 0
    for at in range(1, window.size):
        window.spare[count] = (y[at] - y[at - 1]) / (x[at] - x[at - 1])
        count += x[at] != x[at - 1]
    rough = median(window.spare, count)
    for at in range(1, window.size):
        window.steps[at] = window.spare[at - 1] = abs(
            y[at] - y[at - 1] - rough * (x[at] - x[at - 1])
        )
    change = MAD_TO_SIGMA * median(window.spare, window.size - 1)
    # Along a stretch of ordinary changes the noise cancels, so their sum gives a closer slope.
    rise = run = 0.0
    window.unusual[0] = 0
    for at in range(1, window.size):
        ordinary = window.steps[at] <= _ORDINARY_SIGMAS * change
        window.unusual[at] = window.unusual[at - 1] + (not ordinary)
        direction = math.copysign(ordinary, x[at] - x[at - 1])
        rise, run = rise + direction * (y[at] - y[at - 1]), run + direction * (x[at] - x[at - 1])
    slope = rise / run if run > 0 else rough
    for at in range(window.size):
        y[at] -= slope * (x[at] - x[0])
    return slope, change


@kernel
def _measure_steps(window: Window, change: float) -> float:
    """Fill in the steps, and return their standard deviation where there is no jump."""
    size, y = window.size, window.y
    for at in range(size - REACH + 1):
        window.levels[at] = median_of_five(y[at], y[at + 1], y[at + 2], y[at + 3], y[at + 4])
    for at in range(2, size - 1):
        if REACH <= at <= size - REACH:
            window.steps[at] = window.levels[at] - window.levels[at - REACH]
        else:
            before, after = _middle(window, at - REACH), _middle(window, at)
            window.steps[at] = max(after[0] - before[1], 0.0) + min(after[1] - before[0], 0.0)
    quiet = 0
    for at in range(REACH, size - REACH + 1):
        window.spare[quiet] = abs(window.steps[at])
        quiet += window.unusual[at + 2] == window.unusual[at - 3]
    if quiet < _FEWEST_QUIET_STEPS:
        return change
    return max(MAD_TO_SIGMA * median(window.spare, quiet), 0.4 * change)


@kernel
def _middle(window: Window, start: int) -> tuple[float, float]:
    """The lower and upper median of those of five readings that lie inside the window."""
    first, stop = max(start, 0), min(start + REACH, window.size)
    low = high = 0.0
    for at in range(first, stop):
        rank = 0
        for other in range(first, stop):
            rank += window.y[other] < window.y[at] or (
                window.y[other] == window.y[at] and other < at
            )
        low = window.y[at] if rank == (stop - first - 1) // 2 else low
        high = window.y[at] if rank == (stop - first) // 2 else high
    return low, high


@kernel
def _stands_out(window: Window, step: float, slope: float) -> bool:
    """Whether a step is more than the way in which this series moves anyway."""
    wander, peers, in_peer = 0.0, 0, False  # peers are the steps of at least half its size
    low = lowest = math.inf
    high = highest = -math.inf
    for at in range(2, window.size - 2):
        level, is_peer = window.levels[at - 2], abs(window.steps[at]) > abs(step) / 2
        peers, in_peer = peers + (is_peer and not in_peer), is_peer
        low, high = (math.inf, -math.inf) if is_peer else (min(low, level), max(high, level))
        wander = max(wander, high - low)
        reading = level + slope * (window.x[at] - window.x[0])
        lowest, highest = min(lowest, reading), max(highest, reading)
    # A coarse sensor drifts by many steps. Many refills differ in that the slope undoes them.
    undone = -slope * (window.x[window.size - 1] - window.x[0]) / step > peers / 2
    large = abs(step) > _LEAST_SHARE_OF_RANGE * (highest - lowest)
    return abs(step) > _LEAST_SHARE_OF_WANDER * wander and (peers <= _RARE_STEPS or undone or large)


@kernel
def _typical_spacing(window: Window) -> float:
    for at in range(window.size - 1):
        window.spare[at] = abs(window.x[at + 1] - window.x[at])
    return median(window.spare, window.size - 1)


@kernel
def _pinpoint(window: Window, near: int) -> int:
    """The split near a large step that puts the fewest readings on the wrong side."""
    step, after = window.steps[near], _middle(window, near)
    halfway = (after[0] if step > 0 else after[1]) - step / 2
    best = first = max(near - REACH, 1)
    misplaced = fewest = 0
    for at in range(first, min(near + 2, window.size - 2)):
        misplaced += 1 if (window.y[at] > halfway) == (step > 0) else -1
        if misplaced <= fewest:
            best, fewest = at + 1, misplaced
    return best
