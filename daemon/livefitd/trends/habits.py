"""What earlier runs say about this one: their rates, and whether they restart on a schedule."""

import math
from typing import NamedTuple

from livefitd.native.jit import kernel
from livefitd.trends.runs import Runs
from livefitd.trends.trace import Trace, rate_between

_MOST_RUNS = 6
_FADING = 0.5  # of a run's weight, for each later one
# How far the log of the rate may be from the mean of this run, and from that of an earlier one.
_OWN_SPREAD, _EARLIER_SPREAD = 1.5, 0.5
_IDLE_SHARE = 0.125  # of a run's move, at either end, where it may have stood still
# The periods that schedules use. Any interval at all is close to some fraction of a day.
_MINUTES = (5, 10, 15, 20, 30, 60, 90, 120, 180, 240, 360, 480, 720, 1440, 10_080)
_BY_CHANCE = 1e-3  # the odds that irregular restarts would fit the schedule as well
_LATE_SHARE = 0.03  # of a period


class Habit(NamedTuple):
    """The earlier runs that went one way. The sums are weighted towards the newest."""

    runs: int
    weight: float
    log_rates: float
    squares: float
    """Of the log rates, each with the spread about it."""
    durations: float
    largest: float
    """The farthest that one of them went."""


class Pace(NamedTuple):
    """The rate that a run falls back on, per second, and the standard deviation of its log."""

    rate: float
    spread: float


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
            log_rates += share * math.log(rate)
            squares += share * (math.log(rate) ** 2 + _EARLIER_SPREAD**2)
            count, share, largest = count + 1, share * _FADING, max(largest, move)
    return Habit(count, weight, log_rates, squares, durations, largest)


@kernel
def with_run(habit: Habit, rate: float, weight: float) -> Habit:
    """The habit with the mean rate of the present run among its rates."""
    log_rates = habit.log_rates + weight * math.log(rate)
    squares = habit.squares + weight * (math.log(rate) ** 2 + _OWN_SPREAD**2)
    return Habit(
        habit.runs + 1, habit.weight + weight, log_rates, squares, habit.durations, habit.largest
    )


@kernel
def pace_of(habit: Habit, direction: float) -> Pace:
    if habit.runs == 0:
        return Pace(0.0, 0.0)
    mean = habit.log_rates / habit.weight
    return Pace(direction * math.exp(mean), math.sqrt(habit.squares / habit.weight - mean**2))


@kernel
def schedule_of(trace: Trace, runs: Runs, direction: float) -> Schedule:
    """Whether the runs that go this way start on the clock: so many times a day, or weekly."""
    newest = later = runs.first[runs.count - 1]
    period, intervals, squares, chance = 0.0, 0, 0.0, 1.0
    doubt = _doubt_in_start(trace, runs, runs.count - 1) if runs.count > 1 else 0.0
    for run in range(runs.count - 2, 0, -1):
        first = runs.first[run]
        if direction * (trace.y[runs.last[run]] - trace.y[first]) <= 0:
            continue
        period = period or _nearest_period(trace.time[newest] - trace.time[first])
        late = trace.time[first] - (trace.time[newest] - (intervals + 1) * period)
        earliest = -_LATE_SHARE * period - doubt
        latest = _LATE_SHARE * period + _doubt_in_start(trace, runs, run)
        if not earliest <= late <= latest:
            break
        squares += (trace.y[later] - trace.y[first]) ** 2
        later, intervals, chance = (
            first,
            intervals + 1,
            chance * min((latest - earliest) / period, 1.0),
        )
    if chance > _BY_CHANCE or -trace.time[newest] > period * (1 + _LATE_SHARE) + min(
        doubt, period / 20
    ):
        return Schedule(0.0, 0.0, 0.0)
    drift = rate_between(trace, later, newest)
    scatter = math.sqrt(max(squares / intervals - (drift * period) ** 2, 0.0))
    error = scatter / (period * math.sqrt(intervals))
    return Schedule(period, drift if abs(drift) > 2 * error else 0.0, error)


@kernel
def _nearest_period(interval: float) -> float:
    nearest = 60.0 * _MINUTES[0]
    for minutes in _MINUTES:
        if abs(60 * minutes - interval) < abs(nearest - interval):
            nearest = 60.0 * minutes
    return nearest


@kernel
def _doubt_in_start(trace: Trace, runs: Runs, run: int) -> float:
    """The time from the point before a run, or before the jump that began it, to its first."""
    first = runs.first[run]
    return float(trace.time[first] - trace.time[min(runs.last[run - 1], first - 1)])
