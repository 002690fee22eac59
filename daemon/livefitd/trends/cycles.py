"""Finds daily and weekly cycles, and takes them out of a trace.

The trace is averaged into equal cells. Each period of cells loses the curve through the same phase
of its neighbours, which leaves the cycle and noise. It is a cycle if the periods then agree.
"""

import math
from typing import Annotated

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.stats.order import median
from livefitd.trends.jumps import Steps
from livefitd.trends.trace import Trace

DAY, WEEK = 86_400.0, 7 * 86_400.0
CYCLE_STEPS = 168

_DAY_CELLS, _WEEK_CELLS = 24, 56
_MOST_PERIODS = 14
_LONGEST_GAP = 0.3  # of a period
_MOST_JUMPS = 0.75  # a day; the seams where more are cut out would pass for a cycle
_ODD_PERIOD = 5.0  # times the median square: a refill or a holiday
# The mean of m periods of mere noise holds about 1/m of their squares, and a cycle must beat that.
_LEAST_SHARE, _CHANCE_SHARE = 0.3, 1.2
_SHARPENING = 1 / 6
_SMALLEST_SWING = 0.02  # of the trend's change in one period


class Cycle:
    period: float
    """0 if there is none."""
    offsets: Annotated[Floats, CYCLE_STEPS]
    """At equal steps of one period that starts at the newest sample."""
    cells: Annotated[Floats, _MOST_PERIODS * _WEEK_CELLS + 1]
    misses: Annotated[Floats, (_MOST_PERIODS, _WEEK_CELLS)]
    squares: Annotated[Floats, _MOST_PERIODS]
    profile: Annotated[Floats, _WEEK_CELLS]


@kernel
def remove_cycles(trace: Trace, steps: Steps, cycle: Cycle) -> float:
    """Returns how far the cycles swing."""
    cycle.period = low = high = 0.0
    for period, cells in ((DAY, _DAY_CELLS), (WEEK, _WEEK_CELLS)):
        periods = min(int(-trace.time[0] / period - 1 / cells), _MOST_PERIODS)
        if periods < 2 or trace.size * _LONGEST_GAP < periods:
            continue
        if _jumps_within(trace, steps, periods * period) > _MOST_JUMPS * periods * period / DAY:
            continue
        _fill_cells(trace, steps, period, cells, periods * cells + 1, cycle.cells)
        if not _find_profile(cycle, cells, periods):
            continue
        for at in range(trace.size):
            # A bucket that spans a whole day has averaged the daily cycle away.
            spacing = trace.time[min(at + 1, trace.size - 1)] - trace.time[at]
            if trace.count[at] == 1 or spacing < period / 2:
                trace.y[at] -= _offset(cycle.profile, cells, trace.time[at] / period)
        for step in range(CYCLE_STEPS):
            daily = cycle.offsets[step * 7 % CYCLE_STEPS] if cycle.period else 0.0
            trace.spare[step] = daily + _offset(cycle.profile, cells, step / CYCLE_STEPS)
        for step in range(CYCLE_STEPS):
            cycle.offsets[step] = trace.spare[step]
            low, high = min(low, trace.spare[step]), max(high, trace.spare[step])
        cycle.period = period
    return high - low


@kernel
def _jumps_within(trace: Trace, steps: Steps, seconds: float) -> int:
    count = 0
    for step in range(steps.count):
        count += steps.is_jump[step] and trace.time[steps.after[step]] > -seconds
    return count


@kernel
def _offset(profile: Floats, cells: int, phase: float) -> float:
    """Cells count back in time, and each holds the value at its middle."""
    place = -phase - 0.5 / cells
    place = (place - math.floor(place)) * cells
    before = min(int(place), cells - 1)
    after = before + 1 if before + 1 < cells else 0
    return profile[before] + (place - before) * (profile[after] - profile[before])  # type: ignore[no-any-return]


@kernel
def _fill_cells(
    trace: Trace, steps: Steps, period: float, cells: int, count: int, out: Floats
) -> None:
    """The mean of the polyline in each cell, newest first, without its jumps. NaN in a gap."""
    width, at, step = period / cells, trace.size - 1, steps.count - 1
    now, level, slope = 0.0, 0.0, 0.0
    for cell in range(count):
        edge, area = -(cell + 1) * width, 0.0
        while now > edge:
            if at > 0 and now <= trace.time[at]:
                while step >= 0 and steps.before[step] >= at:
                    step -= 1
                gap = trace.time[at] - trace.time[at - 1]
                if not (step >= 0 and steps.is_jump[step] and at <= steps.after[step]):
                    slope = (trace.y[at] - trace.y[at - 1]) / gap if gap > 0 else slope
                    level -= (trace.y[at] - trace.y[at - 1]) * (gap == 0)
                at -= 1
            until = max(edge, trace.time[at]) if now > trace.time[at] or at else edge
            area += (level - slope * (now - until) / 2) * (now - until)
            level, now = level - slope * (now - until), until
        in_gap = trace.time[min(at + 1, trace.size - 1)] - trace.time[at] > _LONGEST_GAP * period
        out[cell] = math.nan if in_gap else area / width


@kernel
def _find_profile(cycle: Cycle, cells: int, periods: int) -> bool:
    """Fill in the mean profile of the ordinary periods, and say whether they agree on it."""
    means, whole, travel = cycle.cells, 0, 0.0
    for period in range(periods):
        start, middle = period * cells, min(max(period, 1), periods - 1) * cells
        other = min(period + 1, periods - 1) * cells
        bend = means[middle - cells] - 2 * means[middle] + means[middle + cells]
        bend = (bend + means[other - cells] - 2 * means[other] + means[other + cells]) / 2
        bend, change, mean = (
            0.0 if math.isnan(bend) else bend,
            means[start + cells] - means[start],
            0.0,
        )
        for cell in range(cells):
            share = cell / cells
            miss = means[start + cell] - means[start] - share * (change + bend * (share - 1) / 2)
            cycle.misses[whole, cell], mean = miss, mean + miss / cells
        if not math.isnan(mean):
            cycle.squares[whole] = 0.0
            for cell in range(cells):
                cycle.misses[whole, cell] -= mean
                cycle.squares[whole] += cycle.misses[whole, cell] ** 2
            cycle.profile[whole], whole, travel = (
                cycle.squares[whole],
                whole + 1,
                max(travel, abs(change)),
            )
    limit, used, squares, shared = _ODD_PERIOD * median(cycle.profile, whole), 0, 0.0, 0.0
    for period in range(whole):
        if cycle.squares[period] <= limit:
            used, squares = used + 1, squares + cycle.squares[period]
    for cell in range(cells):
        total = 0.0
        for period in range(whole):
            total += cycle.misses[period, cell] if cycle.squares[period] <= limit else 0.0
        cycle.profile[cell], shared = total / used, shared + total * total / used
    # Averaging into cells, and joining their middles by lines, have both rounded the profile off.
    for cell in range(cells):
        around = cycle.profile[(cell + 1) % cells] + cycle.profile[(cell + cells - 1) % cells]
        cycle.cells[cell] = cycle.profile[cell] + _SHARPENING * (2 * cycle.profile[cell] - around)
    for cell in range(cells):
        cycle.profile[cell] = cycle.cells[cell]
    matters = shared > used * cells * (_SMALLEST_SWING * travel) ** 2
    return used > 1 and matters and shared > squares * (_LEAST_SHARE + _CHANCE_SHARE / used)
