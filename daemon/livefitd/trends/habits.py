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
_OVERSHOOT = 1.5  # times the largest swing, beyond which a series has left its habit
_IDLE_SHARE = 0.125  # of a run's move, at either end, where it may have stood still
# The periods that schedules use. Any interval at all is close to some fraction of a day.
_MINUTES = (5, 10, 15, 20, 30, 60, 90, 120, 180, 240, 360, 480, 720, 1440, 10_080)
_FEWEST_INTERVALS, _INTERVALS_OFF_CLOCK = 3, 12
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
    smallest: float
    first: int
    """The first and last point of the one that went farthest."""
    last: int


class Pace(NamedTuple):
    """The rate that a run falls back on, per second, and the standard deviation of its log."""

    rate: float
    spread: float


class Schedule(NamedTuple):
    period: float
    """0 unless runs restart at fixed intervals, and the next restart is not overdue."""
    drift: float
    """How the level at which they restart moves, per second."""
    drift_error: float


@kernel
def habit_of(trace: Trace, runs: Runs, direction: float) -> Habit:
    y, count, share = trace.y, 0, 1.0
    weight = log_rates = squares = durations = largest = 0.0
    smallest, farthest = math.inf, (0, 0)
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
            count, share = count + 1, share * _FADING
            farthest = (first, last) if move > largest else farthest
            largest, smallest = max(largest, move), min(smallest, move)
    return Habit(count, weight, log_rates, squares, durations, largest, smallest, *farthest)


@kernel
def turning_level(trace: Trace, runs: Runs, direction: float) -> float:
    """Where a series that swings to and fro, as under a thermostat, will turn again. Or NaN."""
    habit, start = habit_of(trace, runs, direction), runs.first[runs.count - 1]
    if habit.runs < _MOST_RUNS or start != runs.last[runs.count - 2]:
        return math.nan
    level = trace.y[start] + direction * _OVERSHOOT * habit.largest
    is_usual = direction * (level - trace.y[trace.size - 1]) > 0
    return level if is_usual and habit.smallest > habit.largest / 2 else math.nan


@kernel
def with_run(habit: Habit, rate: float, weight: float) -> Habit:
    """The habit with the mean rate of the present run among its rates."""
    log_rates = habit.log_rates + weight * math.log(rate)
    squares = habit.squares + weight * (math.log(rate) ** 2 + _OWN_SPREAD**2)
    return Habit(habit.runs + 1, habit.weight + weight, log_rates, squares, *habit[4:])


@kernel
def pace_of(habit: Habit, direction: float) -> Pace:
    if habit.runs == 0:
        return Pace(0.0, 0.0)
    mean = habit.log_rates / habit.weight
    return Pace(direction * math.exp(mean), math.sqrt(habit.squares / habit.weight - mean**2))


@kernel
def schedule_of(trace: Trace, runs: Runs) -> Schedule:
    """Whether the runs restart at fixed intervals. A period that clocks use needs less proof."""
    if runs.count <= _FEWEST_INTERVALS + 1:
        return Schedule(0.0, 0.0, 0.0)
    # The shorter of two intervals, because one reset may have been missed.
    starts = trace.time[runs.first[runs.count - 1]], trace.time[runs.first[runs.count - 2]]
    shorter = min(starts[0] - starts[1], starts[1] - trace.time[runs.first[runs.count - 3]])
    schedule = _follow_period(trace, runs, _nearest_period(shorter), _FEWEST_INTERVALS)
    if schedule.period == 0 and runs.count > _INTERVALS_OFF_CLOCK + 1:
        earlier = trace.time[runs.first[runs.count - 1 - _INTERVALS_OFF_CLOCK]]
        period = (starts[0] - earlier) / _INTERVALS_OFF_CLOCK
        return _follow_period(trace, runs, period, _INTERVALS_OFF_CLOCK)
    return schedule


@kernel
def _follow_period(trace: Trace, runs: Runs, period: float, fewest: int) -> Schedule:
    """Walk back over the starts that keep to a period, which may leave out one in a row."""
    newest = later = runs.first[runs.count - 1]
    doubt, slack = _doubt_in_start(trace, runs, runs.count - 1), _LATE_SHARE * period
    intervals, periods, squares, chance = 0, 0, 0.0, 1.0
    for run in range(runs.count - 2, 0, -1):
        first, latest = runs.first[run], slack + _doubt_in_start(trace, runs, run)
        late = trace.time[first] - (trace.time[newest] - (periods + 1) * period)
        missed = late < -slack - doubt
        if not -slack - doubt <= late + missed * period <= latest:
            break
        squares += (trace.y[later] - trace.y[first]) ** 2
        chance *= min((1 + missed) * (latest + slack + doubt) / period, 1.0)
        later, intervals, periods = first, intervals + 1, periods + 1 + missed
    is_overdue = -trace.time[newest] > period + slack + min(doubt, slack)
    if intervals < fewest or not chance <= _BY_CHANCE or is_overdue:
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
