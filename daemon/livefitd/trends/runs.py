"""The one run finder. A run ends at a jump, such as a refill, or where the series turns round."""

from typing import Annotated

import numpy as np

from livefit.values.floats import Ints
from livefitd.native.jit import kernel
from livefitd.native.memory import struct_at
from livefitd.trends.cleaning import is_long_gap
from livefitd.trends.cycles import Cycle, remove_cycles
from livefitd.trends.jumps import LARGE_SHARE, Steps, find_jumps
from livefitd.trends.trace import (
    CLEAR_OF_NOISE,
    MOST_POINTS,
    Trace,
    height,
    measure_noise,
    rate_between,
)

# How far noise alone can go one way: white noise in units of `noise`, and slow noise in units of
# `wander`, up to a cap that a series' real ups and downs cannot raise.
_WHITE_SWING, _SLOW_SWING, _LARGEST_SWING = 7.0, 15.0, 30.0
_REFILL_STEEPNESS = 3.0  # a refill is at least this many times as fast as the use after it
_VOTE_LAG = 256  # changes are taken over one such part of a trace, or noise would drown them
_SHARE_AFTER_REFILL = 0.25  # of noise's swing: a refill is bound to end, so less evidence will do


class Runs:
    """The first and last point of each run, oldest first."""

    count: int
    first: Annotated[Ints, MOST_POINTS]
    last: Annotated[Ints, MOST_POINTS]


runs_at = struct_at(Runs)


@kernel
def find_runs(trace: Trace, is_trend: bool, steps: Steps, cycle: Cycle, runs: Runs) -> None:
    """For a clean trace. A trend's daily and weekly cycles are taken out of it, into `cycle`."""
    measure_noise(trace)
    find_jumps(trace, steps)
    last = trace.size - 1
    slow = min(_SLOW_SWING * trace.wander, _LARGEST_SWING * trace.noise)
    swing = max(_WHITE_SWING * trace.noise, slow)
    if is_trend:
        # A day without its usual use shows as a turn once the cycle is out, but is none.
        swing = max(swing, remove_cycles(trace, steps, cycle))
    large = max(LARGE_SHARE * height(trace, 0, last), swing)
    runs.count = first = 0
    for at in range(steps.count + 1):
        if at == steps.count or steps.is_jump[at]:
            end = last if at == steps.count else steps.before[at]
            _add_run(runs, _add_turns(trace, first, end, large, runs) if is_trend else first, end)
            first = steps.after[at]
    if is_trend:
        # A small refill is plain beside the run that it starts, if not beside the whole trace.
        runs.count -= 1
        first = runs.first[runs.count]
        large = max(LARGE_SHARE * height(trace, first, last), swing)
        _add_run(runs, _add_turns(trace, first, last, large, runs), last)
        _split_last(trace, swing, runs)


@kernel
def usual_direction(trace: Trace, runs: Runs) -> float:
    """1 or -1 for the way that the series goes most of the time: use, as opposed to refilling.

    0 if there is only one run.
    """
    lag, votes = 1 + trace.size // _VOTE_LAG, 0
    for at in range(lag, trace.size if runs.count > 1 else 0):
        votes += int(trace.y[at] > trace.y[at - lag]) - int(trace.y[at] < trace.y[at - lag])
    return float(np.sign(votes))


@kernel
def _add_run(runs: Runs, first: int, last: int) -> None:
    runs.first[runs.count], runs.last[runs.count] = first, last
    runs.count += 1


@kernel
def _add_turns(trace: Trace, first: int, last: int, large: float, runs: Runs) -> int:
    """End a run at each peak or trough with a large move on both sides. Returns the last turn."""
    y, lowest, highest, direction = trace.y, first, first, 0
    for at in range(first + 1, last + 1):
        lowest = at if y[at] <= y[lowest] else lowest
        highest = at if y[at] >= y[highest] else highest
        falls = direction >= 0 and y[highest] - y[at] > large
        if falls or (direction <= 0 and y[at] - y[lowest] > large):
            if direction:
                _add_run(runs, first, highest if falls else lowest)
                first = highest if falls else lowest
            direction, lowest, highest = -1 if falls else 1, at, at
    return first


@kernel
def _split_last(trace: Trace, swing: float, runs: Runs) -> None:
    """Start a run before it has moved far: after a gradual refill, or after a long silence."""
    first, last, peak = runs.first[runs.count - 1], trace.size - 1, trace.size - 1
    sign = 1.0 if trace.y[last] > trace.y[first] else -1.0
    for at in range(last, first - 1, -1):
        peak = at if sign * trace.y[at] > sign * trace.y[peak] else peak
    steep = abs(rate_between(trace, first, peak)) / _REFILL_STEEPNESS
    retreat, is_refill = abs(trace.y[peak] - trace.y[last]), usual_direction(trace, runs) == -sign
    is_refill &= abs(trace.y[peak] - trace.y[first]) > swing / 2
    if runs.count > 1:  # what moves against the jump before it is use
        is_refill &= sign * (trace.y[first] - trace.y[runs.last[runs.count - 2]]) >= 0
    is_slower = abs(rate_between(trace, peak, last)) < steep
    least = max(swing * _SHARE_AFTER_REFILL, CLEAR_OF_NOISE * trace.noise) if is_refill else swing
    if retreat > least and (is_refill or is_slower):
        runs.last[runs.count - 1] = peak
        _add_run(runs, peak, last)
    for at in range(max(last - 1, first + 3), last + 1):
        if at > runs.first[runs.count - 1] and is_long_gap(trace, at, 0, at - 1):
            runs.last[runs.count - 1] = at - 1
            _add_run(runs, at, last)
