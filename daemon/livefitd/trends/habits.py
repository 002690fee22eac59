"""What earlier runs say about this one: their rates, and whether they restart on a schedule."""

import math
from typing import NamedTuple

from livefitd.native.jit import kernel
from livefitd.trends.cycles import DAY, WEEK
from livefitd.trends.runs import Runs
from livefitd.trends.trace import Trace, rate_between

_MOST_RUNS = 6
_FADING = 0.5  # of a run's weight, for each later one
_IDLE_SHARE = 0.125  # of a run's move, at either end, where it may have stood still
_REGULAR_RESETS = 4
_LATE_SHARE = 0.03  # of a period


class Habit(NamedTuple):
    """The earlier runs that went one way. The sums are weighted towards the newest."""

    runs: int
    weight: float
    log_rates: float
    squares: float
    durations: float
    largest: float
    """The farthest that one of them went."""


class Schedule(NamedTuple):
    period: float
    """0 unless runs restart by the clock, and the next restart is not overdue."""
    drift: float
    """How the level at which they restart moves, per second."""
    drift_error: float


@kernel
def habit_of(trace: Trace, runs: Runs, direction: float) -> Habit:
    y, count, share = trace.y, 0, 1.0
    weight = log_rates = squares = durations = largest = 0.0
    for run in range(runs.count - 2, -1, -1):
        first, last = runs.first[run], runs.last[run]
        move, duration = direction * (y[last] - y[first]), trace.time[last] - trace.time[first]
        if move <= 0 or count == _MOST_RUNS:
            continue
        start, stop = first, last
        while start + 1 < stop and direction * (y[start + 1] - y[first]) < _IDLE_SHARE * move:
            start += 1
        while stop - 1 > start and direction * (y[last] - y[stop - 1]) < _IDLE_SHARE * move:
            stop -= 1
        rate = direction * rate_between(trace, start, stop)
        if rate > 0:
            weight, durations = weight + share, durations + share * duration
            log_rates, squares = (
                log_rates + share * math.log(rate),
                squares + share * math.log(rate) ** 2,
            )
            count, share, largest = count + 1, share * _FADING, max(largest, move)
    return Habit(count, weight, log_rates, squares, durations, largest)


@kernel
def schedule_of(trace: Trace, runs: Runs, direction: float) -> Schedule:
    """Whether the runs that go this way start on the clock: so many times a day, or weekly."""
    newest = later = runs.first[runs.count - 1]
    period, resets, squares, slack = 0.0, 1, 0.0, 0.0
    for run in range(runs.count - 2, 0, -1):
        first = runs.first[run]
        if direction * (trace.y[runs.last[run]] - trace.y[first]) <= 0:
            continue
        interval = trace.time[later] - trace.time[first]
        doubt = max(_spacing_before(trace, first), _spacing_before(trace, later))
        if resets == 1:
            period = WEEK if interval > 2 * DAY else DAY / max(math.floor(DAY / interval + 0.5), 1)
            slack = _LATE_SHARE * period + min(doubt, _LATE_SHARE * period)
        behind = trace.time[newest] - trace.time[first] - resets * period
        if not abs(behind) <= _LATE_SHARE * period + doubt < period / 2:
            break
        squares += (trace.y[later] - trace.y[first]) ** 2
        later, resets = first, resets + 1
    if resets < _REGULAR_RESETS or -trace.time[newest] > period + slack:
        return Schedule(0.0, 0.0, 0.0)
    drift, intervals = rate_between(trace, later, newest), resets - 1
    scatter = math.sqrt(max(squares / intervals - (drift * period) ** 2, 0.0))
    error = scatter / (period * math.sqrt(intervals))
    return Schedule(period, drift if abs(drift) > 2 * error else 0.0, error)


@kernel
def _spacing_before(trace: Trace, at: int) -> float:
    return trace.time[at] - trace.time[at - 1]  # type: ignore[no-any-return]
