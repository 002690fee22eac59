"""A forecast of the last run of a trace, with what is needed to judge it."""

import math
from typing import Annotated

import numpy as np

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.stats.order import median
from livefitd.trends import paths
from livefitd.trends.cycles import CYCLE_STEPS, DAY, Cycle
from livefitd.trends.habits import Habit, habit_of, schedule_of
from livefitd.trends.motion import (
    FEWEST_CELLS,
    Cells,
    bend_of,
    fill_cells,
    filter_cells,
    straightness,
)
from livefitd.trends.paths import KNOTS, Draft, Pace
from livefitd.trends.runs import Runs, usual_direction
from livefitd.trends.trace import Trace, first_within, height, off_chord, rate_between

HEADINGS = (None, "falling", "steady", "rising")
_NO_HEADING, _STEADY = 0, 2
_ANY_DISTANCE = 1e300

_CLEAR_OF_NOISE = 3.0
# A kink changes the rate by this factor, and is this much deeper than any bend after it.
_KINK_FACTOR, _KINK_DEPTH = 3.0, 2.0
_WARM_UP = 0.3  # of a run: a steep start may last this long
# A run must have gone farther than it ever came back. With few points, a hint of that will do.
_FEW_CELLS, _HINT = 24, 0.25
_IDLE_SHARE = 0.1  # of the move that earlier runs made in the same time
_BEYOND_A_DAY = 1.5 * DAY  # a run this long is not one side of a daily cycle
_DAILY_SWING = DAY / (2 * math.pi)  # for how long a daily cycle can keep up its present rate
# A shorter run is trusted to go twice as far again, or farther the straighter it is: past what
# noise does, and past what the straightest part of a cycle does.
_LEAST_REACH, _NOISE_BENDS, _CYCLE_BENDS = 2.0, 4.0, 20.0
_HISTORY_PROBES = 33


class Projection:
    """The fields of a `Forecast` and of its model; docs/protocol.md explains them."""

    n: int
    since: int
    end: int
    heading: int
    """A position in `HEADINGS`."""
    value: float
    rate: float
    reading: float
    usual: float
    spacing: float
    scatter: float
    reach: float
    period: float
    phase: float
    ahead: Annotated[Floats, KNOTS]
    paths: Annotated[Floats, (3, KNOTS)]
    cycle: Annotated[Floats, CYCLE_STEPS]


@kernel
def project(
    trace: Trace, runs: Runs, cycle: Cycle, cells: Cells, draft: Draft, z: float, out: Projection
) -> None:
    """Fill in a zeroed projection, but for what only the stream knows: n, times and reading."""
    last, start = trace.size - 1, runs.first[runs.count - 1]
    first = _present_regime(trace, start)
    usual = usual_direction(trace, runs)
    out.spacing = (trace.time[last] - trace.time[max(last - 4, 0)]) / min(max(last, 1), 4)
    out.usual, out.scatter = _usual_level(trace), z * trace.noise / math.sqrt(2) * (last > 1)
    fill_cells(trace, first, -trace.time[first], cells)
    if 0 < cells.size < FEWEST_CELLS <= cells.count[cells.size - 1]:
        # A gap takes up the whole window, so go by what came after it.
        first = first_within(trace, first, -2 * cells.time[cells.size - 1] * -trace.time[first])
        fill_cells(trace, first, -trace.time[first], cells)
    if cells.size < FEWEST_CELLS:
        direction, idle_rate = _draft_young_run(trace, runs, usual, draft, out), 0.0
    else:
        direction, idle_rate = _draft_run(trace, runs, first, usual, cells, draft, out)
    # A refill can end at any moment, and so can a pause in use.
    if direction == -usual != 0:
        habit = habit_of(trace, runs, usual)
        idle_rate = paths.pace_of(habit, 1.0, 0.0, usual).rate if habit.runs else 0.0
    # A bucket's mean lies in the past, but a row tells the level to within its noise.
    slack = _CLEAR_OF_NOISE * trace.noise if trace.time[last] == 0 else math.inf
    now = trace.y[last] + min(max(draft.middle[0], -slack), slack)
    _write_paths(draft, now, direction, z, 2 * idle_rate, out)
    out.period = cycle.period
    for step in range(CYCLE_STEPS if cycle.period else 0):
        out.cycle[step] = cycle.offsets[step]
    out.value = out.paths[1, 0] + out.cycle[0]
    if direction == usual != 0:
        _repeat_on_schedule(trace, runs, direction, z, out)


@kernel
def _present_regime(trace: Trace, first: int) -> int:
    """Where a run that idled began to move in earnest, or where a brief, steep start ended."""
    last, noise = trace.size - 1, _CLEAR_OF_NOISE * max(trace.noise, trace.wander)
    for _ in range(3):
        below, above, kink = off_chord(trace, first, last)
        sign = np.sign(trace.y[last] - trace.y[first])
        before, after = (
            abs(rate_between(trace, first, kink)),
            sign * rate_between(trace, kink, last),
        )
        warmed_up = trace.time[kink] < (1 - _WARM_UP) * trace.time[first]
        warmed_up &= after > 0 and trace.y[last] != trace.y[(kink + last) // 2]  # or it is a pause
        changed = after > _KINK_FACTOR * before or (warmed_up and before > _KINK_FACTOR * after)
        if last - kink < FEWEST_CELLS - 1 or not changed:
            break
        later = off_chord(trace, kink, last)
        if max(below, above) <= _KINK_DEPTH * max(later[0], later[1], noise):
            break
        first = kink
    return first


@kernel
def _usual_level(trace: Trace) -> float:
    """The median over time."""
    at = 0
    for probe in range(_HISTORY_PROBES):
        time = trace.time[0] * (1 - (probe + 0.5) / _HISTORY_PROBES)
        while at + 1 < trace.size and trace.time[at] + trace.time[at + 1] < 2 * time:
            at += 1
        trace.spare[probe] = trace.y[at]
    return median(trace.spare, _HISTORY_PROBES)


@kernel
def _draft_young_run(
    trace: Trace, runs: Runs, usual: float, draft: Draft, out: Projection
) -> float:
    """Go by the earlier runs. With none, the chord is only a guess. Returns the direction."""
    habit, start, last = habit_of(trace, runs, usual), runs.first[runs.count - 1], trace.size - 1
    pace, length = Pace(rate_between(trace, start, last), 1.0), max(-trace.time[start], 1.0)
    if habit.runs:
        pace, length = paths.pace_of(habit, 1.0, 0.0, usual), habit.durations / habit.weight
        out.heading = _STEADY + int(usual)
        out.reach = _reach(
            habit.largest, habit.largest / trace.noise / 2, length, length, pace.rate
        )
    paths.place_knots(draft, length, out.spacing)
    paths.follow_pace(draft, pace, trace.noise / math.sqrt(2) * (last > 1))
    out.rate = pace.rate if habit.runs or start < last else math.nan
    return float(np.sign(pace.rate))


@kernel
def _draft_run(
    trace: Trace, runs: Runs, first: int, usual: float, cells: Cells, draft: Draft, out: Projection
) -> tuple[float, float]:
    """Returns the direction, which is 0 for a steady series, and the rate of earlier runs."""
    last, length = trace.size - 1, -trace.time[first]
    motion, (one_way, straight) = filter_cells(cells, trace.noise / 2), straightness(cells)
    net = cells.y[cells.size - 1] - cells.y[0]
    is_clear = one_way > (1.0 if usual or cells.size > _FEW_CELLS else _HINT)
    is_clear &= net * usual >= 0 or abs(net) > _CLEAR_OF_NOISE * trace.noise
    move = trace.y[last] + motion.level - trace.y[first]
    direction = float(np.sign(net)) if is_clear else usual
    habit, own = habit_of(trace, runs, direction), max(direction * move, cells.noise / 10)
    pace, bend, idle_rate = (
        paths.pace_of(habit, own / length, own / (own + motion.rate_error), direction),
        bend_of(cells),
        0.0,
    )
    if not is_clear and _is_idle(habit, own + 2 * cells.noise, length):
        idle_rate = paths.pace_of(habit, 1.0, 0.0, direction).rate if habit.runs else 0.0
        direction, pace, bend = 0.0, Pace(0.0, 0.0), 0.0
    paths.place_knots(draft, length, out.spacing)
    paths.follow_run(draft, motion, bend, pace, length, trace.size - first)
    out.heading = _STEADY + int(direction)
    out.rate = paths.present_rate(motion, pace, length, trace.size - first)
    paths.follow_recent(draft, trace, cells, length, bend)
    start = runs.first[runs.count - 1]
    if first > start:
        straight = min(straight, _NOISE_BENDS * own / height(trace, start, first))
    if one_way <= 1:
        straight, length = 0.0, min(length, _BEYOND_A_DAY)
    if habit.largest > own:
        straight = max(straight, habit.largest / trace.noise / 2)
        length = max(length, habit.durations / habit.weight)
    reach = _reach(max(own, habit.largest), straight, length, -trace.time[start], out.rate)
    out.reach = reach if direction else _ANY_DISTANCE
    return direction, idle_rate


@kernel
def _is_idle(habit: Habit, move: float, length: float) -> bool:
    """Whether a run that goes no clear way also falls far short of the earlier ones, if any."""
    return habit.runs == 0 or move < _IDLE_SHARE * math.exp(habit.log_rates / habit.weight) * length


@kernel
def _reach(move: float, straight: float, length: float, age: float, rate: float) -> float:
    """How far away a level may be before a move of this `length` is too short to judge it."""
    if length > _BEYOND_A_DAY:
        return _ANY_DISTANCE
    reach = min(move * straight / _NOISE_BENDS, _ANY_DISTANCE)
    if age <= _BEYOND_A_DAY:
        reach = min(reach, max(move * straight / _CYCLE_BENDS, abs(rate) * _DAILY_SWING))
    return max(_LEAST_REACH * move, reach)


@kernel
def _write_paths(
    draft: Draft, now: float, direction: float, z: float, idle_rate: float, out: Projection
) -> None:
    for knot in range(KNOTS):
        slow, fast = paths.band_at(draft, knot, direction, z)
        sign, resumed = direction if direction else 1.0, idle_rate * draft.ahead[knot]
        middle = draft.middle[knot] - draft.middle[0]
        slow, fast = (sign * slow, sign * fast) if direction else (middle + slow, middle + fast)
        out.ahead[knot], out.paths[1, knot] = draft.ahead[knot], now + middle
        out.paths[0, knot] = now + min(slow, fast, resumed if idle_rate < 0 else math.inf)
        out.paths[2, knot] = now + max(slow, fast, resumed if idle_rate > 0 else -math.inf)


@kernel
def _repeat_on_schedule(
    trace: Trace, runs: Runs, direction: float, z: float, out: Projection
) -> None:
    """If runs restart by the clock, the present one becomes a cycle around their drift."""
    period, drift, drift_error = schedule_of(trace, runs, direction)
    if period == 0:
        return
    age = min(-trace.time[runs.first[runs.count - 1]], period * (1 - 1.01 / CYCLE_STEPS))
    out.period, out.phase, out.reach = period, age / period, _ANY_DISTANCE
    for step in range(CYCLE_STEPS):
        out.cycle[step] = (out.rate - drift) * (period * step / CYCLE_STEPS - age)
    below = above = 0.0
    for knot in range(KNOTS):
        if out.ahead[knot] <= period:
            below, above = (
                out.paths[1, knot] - out.paths[0, knot],
                out.paths[2, knot] - out.paths[1, knot],
            )
        middle, doubt = out.value + drift * out.ahead[knot], z * drift_error * out.ahead[knot]
        out.paths[0, knot], out.paths[2, knot] = middle - below - doubt, middle + above + doubt
        out.paths[1, knot] = middle
