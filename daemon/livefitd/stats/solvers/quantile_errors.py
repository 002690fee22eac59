"""The errors of a quantile fit, which allow the noise to differ from row to row.

The coefficients are off by about H⁻¹ × the sum of the rows' pulls, where H weighs each row's
products by the density of its noise at the fit. That is Powell's sandwich. The density is counted
in a band of residuals, as wide as Hall and Sheather advise.
"""

import math

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, address_of, copy_bytes, floats_at, zero_words
from livefitd.stats.estimate import BLOCK_COUNT
from livefitd.stats.jackknife import Blocks, block
from livefitd.stats.order import nth_smallest
from livefitd.stats.solve import Model, row_of
from livefitd.stats.solvers.tableau import (
    KEYS,
    PULL,
    RESIDUAL,
    STEP,
    WEIGHT,
    Tableau,
    column,
    divide,
    dot,
    subtract,
    write_mixture,
)

_DENSITY = STEP
_FEWEST_BEYOND = 5
"""Samples on the thinner side of the fit. With fewer, the normal approximation fails."""
_SINGULAR = 1e-12


@kernel
def measure_density(table: Tableau, model: Model, samples: float) -> float:
    """Returns its degrees of freedom, or 0 if the newest so many samples cannot show it."""
    size, thinner = int(samples), samples * min(model.quantile, 1 - model.quantile)
    if thinner + 1e-9 < max(_FEWEST_BEYOND, table.rank):
        return 0.0
    residuals, keys, density = column(table, RESIDUAL), column(table, KEYS), column(table, _DENSITY)
    copy_bytes(address_of(keys), address_of(residuals) + (table.size - size) * WORD, size * WORD)
    middle = 0.0
    for at in range(size):
        middle += (keys[at] < -table.rounding) + 0.5 * (abs(keys[at]) <= table.rounding)
    reach = min(model.bandwidth * samples ** (2 / 3), 0.8 * thinner) + table.rank / 2
    first, last = max(int(middle - reach), 0), min(int(middle + reach), size - 1)
    low, high = nth_smallest(keys, size, first), nth_smallest(keys, size, last)
    inside = last - first - table.rank  # the rows that the fit is pinned to show nothing
    if inside < 2 or not min(-low, high) > table.rounding:
        return 0.0
    # A little of the density is shared out evenly, for a term that has no row in the band.
    shared = table.rank / (inside + table.rank)
    weights, pulls = column(table, WEIGHT), column(table, PULL)
    for at in range(table.size):
        is_inside = (low < residuals[at]) & (residuals[at] <= high) & (pulls[at] != 0)
        share = (1 - shared) * is_inside + shared * inside / size
        density[at] = weights[at] * share / (high - low)
    return inside / 2


@kernel
def write_directions(table: Tableau, model: Model, vectors: Floats) -> None:
    """Write as many vectors as the rank, whose Gram matrix is the covariance."""
    weights, variances = column(table, WEIGHT), column(table, KEYS)
    _orthonormalise(table, column(table, _DENSITY), table.size + table.parameters, 0.0)
    for at in range(table.size):
        variances[at] = model.quantile * (1 - model.quantile) * weights[at] * weights[at]
    _orthonormalise(table, variances, table.size, 0.0)
    for direction in range(table.rank):
        write_mixture(table, direction, row_of(vectors, direction))


@kernel
def refit_without_blocks(table: Tableau, blocks: Blocks) -> int:
    """One Newton step for each block. Returns how many, or 0 if a block is indispensable."""
    rest, start, used = column(table, KEYS), 0, 0
    for at in range(BLOCK_COUNT):
        size = block(blocks, at).count
        if size == 0:
            continue
        assert start + size <= table.size
        copy_bytes(address_of(rest), address_of(column(table, _DENSITY)), table.size * WORD)
        zero_words(address_of(rest) + start * WORD, size)
        if not _orthonormalise(table, rest, table.size + table.parameters, _SINGULAR):
            return 0
        pulls, weights = _from(table, PULL, start), _from(table, WEIGHT, start)
        for direction in range(table.rank):
            table.amounts[0, direction] = -dot(_from(table, direction, start), pulls, weights, size)
        write_mixture(table, 0, row_of(blocks.refits, used))
        start, used = start + size, used + 1
    return used


@kernel
def _from(table: Tableau, index: int, start: int) -> Floats:
    return floats_at(address_of(column(table, index)) + start * WORD)


@kernel
def _orthonormalise(table: Tableau, weights: Floats, length: int, floor: float) -> bool:
    """Gram-Schmidt on the first `length` entries, with the triangle left in `amounts`.

    It fails where the weights hold less than the share `floor` of a direction's density.
    """
    for direction in range(table.rank):
        moves = column(table, direction)
        square = dot(moves, moves, weights, table.size)
        if square < floor * dot(moves, moves, column(table, _DENSITY), table.size):
            return False
        divide(moves, math.sqrt(square), length)
        for other in range(table.rank):
            amount = math.sqrt(square) * (other == direction)
            if other > direction:
                amount = dot(moves, column(table, other), weights, table.size)
                subtract(column(table, other), amount, moves, length)
            table.amounts[direction, other] = amount
    return True
