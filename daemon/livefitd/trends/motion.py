"""The level and rate at the end of a window, and how sure they are.

The window is averaged into cells. Kalman filters of level and rate run over those, each with its
own mix of three causes: noise in the readings, uneven use, and a rate that drifts. Their answers
are averaged by how well each predicted the cells. Time is in lengths of the window, from -1 to 0.
"""

import math
from typing import Annotated, NamedTuple

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.trends.trace import Trace

FEWEST_CELLS = 4

_CELLS = 32
# For each filter, as multiples of the variance of a cell's noise. The first is a straight line.
_UNEVEN = (0.0, 20.0, 1e3, 0.0, 0.0, 0.0, 1e3, 0.0)
_DRIFT = (0.0, 0.0, 0.0, 1e2, 3e3, 1e5, 2e4, 1e7)
_FILTERS = len(_UNEVEN)
_ODDS_OF_LINE = 60.0  # against each other filter, which could also explain a line, but vaguely
_PARTS = 4
_SLOWEST_PART = 0.02  # of the mean rate: what a pause counts as
# A bend is mostly ignored below √this many standard errors. Real slowing is often only a lull.
_DOUBT_IN_SLOWING, _DOUBT_IN_SPEEDING = 150.0, 10.0


class Motion(NamedTuple):
    """The last four are standard deviations."""

    level: float
    rate: float
    unsteady: float
    """The chance that it is more than a straight line and noise."""
    level_error: float
    rate_error: float
    uneven: float
    drift: float


class Cells:
    size: int
    time: Annotated[Floats, _CELLS]
    y: Annotated[Floats, _CELLS]
    """Less the newest point's."""
    count: Annotated[Floats, _CELLS]
    noise: float
    """The standard deviation of a cell, from `filter_cells`."""
    # Each filter's state, covariance and fit.
    level: Annotated[Floats, _FILTERS]
    rate: Annotated[Floats, _FILTERS]
    level_level: Annotated[Floats, _FILTERS]
    level_rate: Annotated[Floats, _FILTERS]
    rate_rate: Annotated[Floats, _FILTERS]
    squares: Annotated[Floats, _FILTERS]
    vagueness: Annotated[Floats, _FILTERS]
    uneven: Annotated[Floats, _FILTERS]
    drift: Annotated[Floats, _FILTERS]


@kernel
def fill_cells(trace: Trace, first: int, length: float, cells: Cells) -> None:
    """Average the points from `first` on, which lie within `length` seconds of the end."""
    size, previous, newest, scale = 0, -1, trace.y[trace.size - 1], _CELLS / length
    for at in range(first, trace.size if length > 0 else 0):
        index, count = min(int(-trace.time[at] * scale), _CELLS - 1), trace.count[at]
        if index != previous:
            cells.time[size] = cells.y[size] = cells.count[size] = 0.0
            size, previous = size + 1, index
        cells.time[size - 1] += count * trace.time[at]
        cells.y[size - 1] += count * (trace.y[at] - newest)
        cells.count[size - 1] += count
    for at in range(size):
        cells.time[at] /= cells.count[at] * length
        cells.y[at] /= cells.count[at]
    cells.size = size


@kernel
def filter_cells(cells: Cells, reading: float) -> Motion:
    """It needs `FEWEST_CELLS`. A few may line up by chance, so `reading` is the least noise."""
    samples = 0.0
    for at in range(cells.size):
        samples += cells.count[at] / cells.size
    # Noise is seldom white, so a cell of more samples is only somewhat surer.
    older, noise = math.sqrt(samples / cells.count[0]), math.sqrt(samples / cells.count[1])
    step = cells.time[1] - cells.time[0]
    for each in range(_FILTERS):
        cells.uneven[each], cells.drift[each] = _UNEVEN[each], _DRIFT[each]
        cells.level[each], cells.rate[each] = cells.y[1], (cells.y[1] - cells.y[0]) / step
        cells.level_level[each], cells.level_rate[each] = noise, noise / step
        moved = _UNEVEN[each] * step + _DRIFT[each] * step**3 / 3
        cells.rate_rate[each] = (older + noise + moved) / step**2
        cells.squares[each], cells.vagueness[each] = (1e-9 * cells.y[0]) ** 2 + 1e-250, 1.0
    for at in range(2, cells.size):
        noise = math.sqrt(samples / cells.count[at])
        _advance(cells, cells.time[at] - cells.time[at - 1], cells.y[at], noise, 1.0)
    _advance(cells, -cells.time[cells.size - 1], 0.0, 1.0, 0.0)
    return _average(cells, reading / math.sqrt(samples * cells.size))


@kernel
def _advance(cells: Cells, step: float, y: float, noise: float, heed: float) -> None:
    """Move every filter on by `step`, and take in the cell there if `heed` is 1."""
    half_square, third_cube = step * step / 2, step * step * step / 3
    for each in range(_FILTERS):
        drift, rate_rate = cells.drift[each], cells.rate_rate[each]
        level_level = cells.level_level[each] + cells.uneven[each] * step + drift * third_cube
        level_level += step * (2 * cells.level_rate[each] + step * rate_rate)
        level_rate = cells.level_rate[each] + step * rate_rate + drift * half_square
        level = cells.level[each] + step * cells.rate[each]
        miss, trust = y - level, heed / (level_level + noise)
        cells.level[each] = level + level_level * trust * miss
        cells.rate[each] += level_rate * trust * miss
        cells.level_level[each] = level_level * (1 - level_level * trust)
        cells.level_rate[each] = level_rate * (1 - level_level * trust)
        cells.rate_rate[each] = rate_rate + drift * step - level_rate * level_rate * trust
        cells.squares[each] += miss * miss * trust
        cells.vagueness[each] *= heed * (level_level + noise - 1) + 1


@kernel
def _average(cells: Cells, error_of_mean: float) -> Motion:
    """Standard deviations are averaged, not variances, or an unlikely filter would set them."""
    best = -math.inf
    for each in range(_FILTERS):
        misfit = math.log(cells.vagueness[each]) + (cells.size - 2) * math.log(cells.squares[each])
        cells.vagueness[each] = (each == 0) * math.log(_ODDS_OF_LINE) - misfit / 2
        best = max(best, cells.vagueness[each])
    total = level = rate = level_error = rate_error = uneven = drift = noise = spread = 0.0
    for each in range(_FILTERS):
        cells.vagueness[each] = math.exp(cells.vagueness[each] - best)
        total += cells.vagueness[each]
    for each in range(_FILTERS):
        share = cells.vagueness[each] / total
        scale = share * math.sqrt(cells.squares[each] / max(cells.size - 4, 0.7))
        level, rate = level + share * cells.level[each], rate + share * cells.rate[each]
        level_error += scale * math.sqrt(abs(cells.level_level[each]))
        rate_error += scale * math.sqrt(abs(cells.rate_rate[each]))
        uneven += scale * math.sqrt(cells.uneven[each])
        drift, noise = drift + scale * math.sqrt(cells.drift[each]), noise + scale
    for each in range(_FILTERS):
        spread += cells.vagueness[each] / total * (cells.rate[each] - rate) ** 2
    cells.noise = noise
    rate_error = max(math.sqrt(rate_error**2 + spread), math.sqrt(12) * error_of_mean)
    level_error, unsteady = max(level_error, 2 * error_of_mean), 1 - cells.vagueness[0] / total
    return Motion(level, rate, unsteady, level_error, rate_error, uneven, drift)


@kernel
def variance_at(motion: Motion, ahead: float, bent: float) -> float:
    """Of the level so far ahead, where the present rate takes it `bent` times its own length."""
    known = (motion.level_error + motion.rate_error * bent) ** 2
    return known + motion.uneven**2 * ahead + motion.drift**2 * ahead**3 / 3


@kernel
def bend_of(cells: Cells) -> float:
    """By how much the log of the rate grew over the window, if it did so steadily."""
    last = cells.size - 1
    parts, mean = (
        min(_PARTS, last),
        (cells.y[last] - cells.y[0]) / (cells.time[last] - cells.time[0]),
    )
    t = tt = v = vv = tv = 0.0
    for part in range(parts if mean else 0):
        start, stop = part * last // parts, (part + 1) * last // parts
        rate = (cells.y[stop] - cells.y[start]) / (cells.time[stop] - cells.time[start])
        time, value = (
            (cells.time[start] + cells.time[stop]) / 2,
            math.log(max(rate / mean, _SLOWEST_PART)),
        )
        t, tt, v, vv, tv = t + time, tt + time**2, v + value, vv + value**2, tv + time * value
    tt, vv, tv = tt - t * t / parts, vv - v * v / parts, tv - t * v / parts
    if not tv:
        return 0.0
    bend = tv / tt
    variance = (abs(vv - bend * tv) / (parts - 2) + (cells.noise * parts / mean) ** 2) / tt
    doubt = _DOUBT_IN_SLOWING if bend < 0 else _DOUBT_IN_SPEEDING
    return bend * (bend**2 / (bend**2 + doubt * variance)) ** 2  # type: ignore[no-any-return]


@kernel
def straightness_of(cells: Cells) -> tuple[float, float]:
    """The net move over the largest move against it, and over the farthest cell from its chord."""
    last = cells.size - 1
    net, farthest, retreat, off = cells.y[last] - cells.y[0], -math.inf, 0.0, 0.0
    rate, sign = net / (cells.time[last] - cells.time[0]), math.copysign(1.0, net)
    for at in range(cells.size):
        farthest = max(farthest, sign * cells.y[at])
        retreat = max(retreat, farthest - sign * cells.y[at])
        off = max(off, abs(cells.y[at] - cells.y[0] - rate * (cells.time[at] - cells.time[0])))
    return abs(net) / (retreat + cells.noise), abs(net) / (off + cells.noise)
