"""Residuals, and whether they show correlation in time.

Independent noise passes two tests: a residual does not resemble the next, and the sum of many
neighbours is no larger than chance makes it. The second finds a slow wander under fresh noise.
"""

import math

from livefit.values.floats import Floats
from livefitd.native import lanes
from livefitd.native.jit import kernel
from livefitd.native.lanes import LANES, fma
from livefitd.native.memory import WORD, address_of, copy_bytes, floats_at, ints_at
from livefitd.stats import sums
from livefitd.stats.order import nth_smallest
from livefitd.stats.rows import Rows, part, split_time
from livefitd.stats.solve import Model, Solution, basis_of, get
from livefitd.stats.sums import Sums

SAMPLED_ROWS = 1024
"""No more rows are examined. So many reveal a correlation of 0.1, which hardly matters."""
STRETCH = 64
"""They are taken in stretches of this length, spread evenly."""

# In standard deviations. Together they take under 1% of independent noise for correlated.
_LAG_LIMIT = 2.6
_OWN_SCALE_LIMIT = 2.1
_WANDER_LIMIT = 2.9
_MOST_SURPRISE = 9.0  # of one group, so that a single spike proves nothing


@kernel
def write_residuals(rows: Rows, model: Model, solution: Solution, out: Floats) -> None:
    basis, coef = basis_of(solution), address_of(solution.coef)
    height, constant = sums.origin(basis, sums.inputs_of(basis.shape)), get(coef, 0)[0]
    for at in range(rows.size):
        out[at] = (floats_at(rows.y)[at] - height) - constant
    for position in range(model.input_count):
        origin = sums.origin(basis, model.inputs[position])
        column = floats_at(rows.x + model.inputs[position] * rows.stride)
        if model.degree == 1 and position != model.timed:  # apart, so that it vectorises
            slope = get(coef, position + 1)[0]
            for at in range(rows.size):
                out[at] -= slope * (column[at] - origin)
            continue
        for at in range(rows.size):
            offset, value = offset_of(rows, at, model, position, origin), 0.0
            for power in range(model.degree, 0, -1):
                value = (value + get(coef, position * model.degree + power)[0]) * offset
            out[at] -= value


@kernel
def offset_of(rows: Rows, at: int, model: Model, position: int, origin: float) -> float:
    """One of the chosen inputs of a row, less its origin."""
    if position == model.timed:
        high, low = split_time(ints_at(rows.time)[at])
        return (high - origin) + low  # type: ignore[no-any-return]
    column = floats_at(rows.x + model.inputs[position] * rows.stride)
    return column[at] - origin  # type: ignore[no-any-return]


@kernel
def bucket_residual(bucket: Sums, model: Model, solution: Solution) -> float:
    """The sum of its residuals, scaled to vary as one sample's does if they are independent."""
    basis, coef, y = basis_of(solution), address_of(solution.coef), sums.inputs_of(bucket.shape)
    weight = sums.weight(bucket)
    height = (sums.origin(bucket, y) - sums.origin(basis, y)) - get(coef, 0)[0]
    total: float = weight * height + sums.product(bucket, sums.first_column(bucket.shape, y), 0)[0]
    for position in range(model.input_count):
        variable = model.inputs[position]
        step = sums.origin(bucket, variable) - sums.origin(basis, variable)
        before = sums.first_column(bucket.shape, variable) - 1
        for power in range(1, model.degree + 1):
            moment, ways = weight, 1.0  # the binomial theorem, by Horner's rule
            for lower in range(1, power + 1):
                ways *= (power - lower + 1) / lower
                moment = moment * step + ways * sums.product(bucket, before + lower, 0)[0]
            total -= get(coef, position * model.degree + power)[0] * moment
    return total / math.sqrt(weight)


@kernel
def sample_residuals(rows: Rows, model: Model, solution: Solution, out: int) -> int:
    """Write the residuals of all rows, or of stretches of them, at weight 1. Returns how many."""
    size = min(rows.size, SAMPLED_ROWS)
    length = size if size == rows.size else STRETCH
    for done in range(0, size, max(length, 1)):
        start = done * (rows.size - STRETCH) // (SAMPLED_ROWS - STRETCH)
        some, values = part(rows, start, length), floats_at(out + done * WORD)
        write_residuals(some, model, solution, values)
        for at in range(length if rows.weight else 0):
            values[at] *= math.sqrt(floats_at(some.weight)[at])
    return size


@kernel
def tame(values: int, size: int, spare: int) -> None:
    """Clip a tenth on each side and centre the rest, for a fit that outliers do not sway."""
    copy_bytes(spare, values, size * WORD)
    low = nth_smallest(floats_at(spare), size, size // 10)
    high = nth_smallest(floats_at(spare), size, size - 1 - size // 10)
    tamed, total = floats_at(values), 0.0
    for at in range(size):
        tamed[at] = min(max(tamed[at], low), high) - low
        total += tamed[at]
    for at in range(size):
        tamed[at] -= total / size


@kernel
def lag_one(values: int, size: int, in_stretches: bool, variance: float) -> tuple[float, bool]:
    """The correlation of each value with the next, and whether it is too high for chance."""
    zero, unit = lanes.spread(0.0), 1 / math.sqrt(variance)  # or fourth powers could overflow
    squares, products, product_squares, units = zero, zero, zero, lanes.spread(unit)
    for at in range(0, size, LANES):
        is_last = in_stretches and (at + LANES) % STRETCH == 0
        value = lanes.load_first(values + at * WORD, size - at, zero) * units
        after = min(size - at - 1, LANES - is_last)
        product = value * lanes.load_first(values + (at + 1) * WORD, after, zero) * units
        squares, products = fma(value, value, squares), products + product
        product_squares = fma(product, product, product_squares)
    square, lagged = lanes.total(squares), lanes.total(products)
    for at in range(STRETCH, size if in_stretches else 0, STRETCH):
        # The two sides of a gap each have one neighbour, not two.
        square -= (
            (floats_at(values)[at - 1] * unit) ** 2 + (floats_at(values)[at] * unit) ** 2
        ) / 2
    correlation = lagged / square
    # Noise that is louder at some times passes the textbook's limit too often, but not the other.
    is_clear = lagged > _OWN_SCALE_LIMIT * math.sqrt(lanes.total(product_squares))
    return correlation, is_clear and (correlation + 1 / size) * math.sqrt(size) > _LAG_LIMIT


@kernel
def stretch_surprise(values: int, variance: float) -> float:
    """The `surprise` of the sum of a stretch."""
    total = squares = lanes.spread(0.0)
    for at in range(0, STRETCH, LANES):
        value = lanes.load(values + at * WORD)
        total, squares = total + value, fma(value, value, squares)
    return surprise(lanes.total(total), max(lanes.total(squares), STRETCH * variance))


@kernel
def surprise(total: float, variance: float) -> float:
    """About χ² with one degree of freedom, if the noise is independent."""
    return min(total * total / variance, _MOST_SURPRISE)


@kernel
def wanders(surprises: float, groups: int) -> bool:
    """Whether their sum is too high for chance, by Wilson and Hilferty's cube root."""
    spread = 2 / (9 * max(groups, 1))
    return surprises > groups * (1 - spread + _WANDER_LIMIT * math.sqrt(spread)) ** 3
