"""A forecast of the last run of a trace, with what is needed to judge it."""

import math
from typing import Annotated

import numpy as np

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.stats.order import median
from livefitd.trends import paths
from livefitd.trends.cycles import CYCLE_STEPS, Cycle
from livefitd.trends.habits import Pace, habit_of, pace_of, schedule_of, turning_level, with_run
from livefitd.trends.motion import FEWEST_CELLS, Cells, bend_of, filter_cells, straightness_of
from livefitd.trends.paths import KNOTS, Draft
from livefitd.trends.reach import ANY_DISTANCE, NOISE_BENDS, Evidence, reach_of
from livefitd.trends.runs import Runs, usual_direction
from livefitd.trends.trace import CLEAR_OF_NOISE, Trace, height, rate_between
from livefitd.trends.window import fill_window

HEADINGS = (None, "falling", "steady", "rising")
_STEADY = HEADINGS.index("steady")

# A run must have gone farther than it ever came back. With few points, a hint of that will do.
_FEW_CELLS, _HINT = 24, 0.25
_IDLE_SHARE = 0.1  # of the move that earlier runs made in the same time
_RESUMED = 2.0  # times the rate of earlier runs: the fastest that use is reckoned to resume
_CLEAR_SPEEDING = 10.0
"""In units of noise. A shorter move, such as a coarse sensor's first steps, seems to speed up."""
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
    doubted: float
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
    """Fill in a zeroed projection, but for what only the stream knows: n, times and readings."""
    last, usual = trace.size - 1, usual_direction(trace, runs)
    out.spacing = (trace.time[last] - trace.time[max(last - 4, 0)]) / min(max(last, 1), 4)
    out.usual, out.scatter = _usual_level(trace), z * _reading_noise(trace)
    first = fill_window(trace, runs.first[runs.count - 1], cells)
    if cells.size < FEWEST_CELLS:
        direction = _draft_young_run(trace, runs, usual, draft, out)
    else:
        direction = _draft_run(trace, runs, first, usual, cells, draft, out)
    # A refill can end at any moment, and so can a pause in use.
    resumed = 0.0
    if direction != usual != 0:
        resumed = _RESUMED * pace_of(habit_of(trace, runs, usual), usual).rate
    # A bucket's mean lies in the past, but a row tells the level to within its noise.
    slack = CLEAR_OF_NOISE * trace.noise if trace.time[last] == 0 else math.inf
    now = trace.y[last] + min(max(draft.middle[0], -slack), slack)
    _write_paths(draft, now, direction, z, resumed, out)
    out.period = cycle.period
    for step in range(CYCLE_STEPS if cycle.period else 0):
        out.cycle[step] = cycle.offsets[step]
    out.value = out.paths[1, 0] + out.cycle[0]
    if direction == usual != 0 and runs.first[runs.count - 1] > runs.last[runs.count - 2]:
        _repeat_on_schedule(trace, runs, z, out)
    elif direction:
        _stop_at(turning_level(trace, runs, direction), direction, out)


@kernel
def _stop_at(level: float, direction: float, out: Projection) -> None:
    """Unless `level` is NaN, let only the fast path go beyond it."""
    if not math.isnan(level):
        out.reach = ANY_DISTANCE
        for path in (1, 1 - int(direction)):
            for knot in range(KNOTS):
                out.paths[path, knot] = direction * min(
                    direction * out.paths[path, knot], direction * level
                )


@kernel
def _reading_noise(trace: Trace) -> float:
    return trace.noise / math.sqrt(2) if trace.size > 2 else 0.0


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
        pace, length = pace_of(habit, usual), habit.durations / habit.weight
        out.heading = _STEADY + int(usual)
        out.reach = reach_of(trace, Evidence(0.0, 0.0, 0.0), habit, length, pace.rate)
    paths.place_knots(draft, length, out.spacing)
    paths.follow_pace(draft, pace, _reading_noise(trace))
    out.rate = pace.rate if habit.runs or start < last else math.nan
    return float(np.sign(pace.rate))


@kernel
def _draft_run(
    trace: Trace, runs: Runs, first: int, usual: float, cells: Cells, draft: Draft, out: Projection
) -> float:
    """Go by the cells of the points from `first` on. Returns the direction, or 0 if steady."""
    length, points, start = -trace.time[first], trace.size - first, runs.first[runs.count - 1]
    motion, (one_way, straightness) = filter_cells(cells, trace.noise / 2), straightness_of(cells)
    net = cells.y[cells.size - 1] - cells.y[0]
    is_clear = one_way > (1.0 if usual or cells.size > _FEW_CELLS else _HINT)
    is_clear &= net * usual >= 0 or abs(net) > CLEAR_OF_NOISE * trace.noise
    direction = float(np.sign(net)) if is_clear else usual
    habit = habit_of(trace, runs, direction)
    moved = direction * (trace.y[trace.size - 1] + motion.level - trace.y[first])
    moved, expected = max(moved, cells.noise / 10), abs(pace_of(habit, direction).rate) * length
    if not is_clear and (expected == 0 or moved + 2 * cells.noise < _IDLE_SHARE * expected):
        direction = 0.0
    sureness = (moved / (moved + motion.rate_error)) ** 2
    pace, bend = pace_of(with_run(habit, moved / length, sureness), direction), bend_of(cells)
    if bend > 0:
        bend /= 1 + (_CLEAR_SPEEDING * trace.noise / moved) ** 4
    paths.place_knots(draft, length, out.spacing)
    paths.follow_run(draft, motion, bend * abs(direction), pace, length, points)
    paths.follow_recent(draft, trace, cells, length, bend * abs(direction))
    out.heading, out.rate = (
        _STEADY + int(direction),
        paths.present_rate(motion, pace, length, points),
    )
    if first > start:  # what the run did before the window may be mere noise too
        straightness = min(straightness, NOISE_BENDS * moved / height(trace, start, first))
    own = Evidence(moved, straightness * (one_way > 1), length)
    out.reach = (
        reach_of(trace, own, habit, -trace.time[start], out.rate) if direction else ANY_DISTANCE
    )
    return direction


@kernel
def _write_paths(
    draft: Draft, now: float, direction: float, z: float, resumed: float, out: Projection
) -> None:
    """The range also allows for the rate `resumed`, unless that is 0."""
    for knot in range(KNOTS):
        middle, ahead = draft.middle[knot] - draft.middle[0], draft.ahead[knot]
        slow, fast = paths.band_at(draft, knot, direction, z)
        slow, fast = (
            (direction * slow, direction * fast) if direction else (middle + slow, middle + fast)
        )
        other = resumed * ahead if resumed else slow
        out.ahead[knot], out.paths[1, knot] = ahead, now + middle
        out.paths[0, knot], out.paths[2, knot] = (
            now + min(slow, fast, other),
            now + max(slow, fast, other),
        )


@kernel
def _repeat_on_schedule(trace: Trace, runs: Runs, z: float, out: Projection) -> None:
    """If runs restart at fixed intervals, the present one becomes a cycle around their drift."""
    period, drift, drift_error = schedule_of(trace, runs)
    if period == 0:
        return
    age = min(-trace.time[runs.first[runs.count - 1]], period * (1 - 1.01 / CYCLE_STEPS))
    out.period, out.phase, out.reach = period, age / period, ANY_DISTANCE
    for step in range(CYCLE_STEPS):
        out.cycle[step] = (out.rate - drift) * (period * step / CYCLE_STEPS - age)
    below = above = 0.0
    for knot in range(KNOTS):
        if out.ahead[knot] <= period:
            below = out.paths[1, knot] - out.paths[0, knot]
            above = out.paths[2, knot] - out.paths[1, knot]
        middle, doubt = out.value + drift * out.ahead[knot], z * drift_error * out.ahead[knot]
        out.paths[0, knot], out.paths[2, knot] = middle - below - doubt, middle + above + doubt
        out.paths[1, knot] = middle
