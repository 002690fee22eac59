"""Quantile regression, exactly: a simplex method in the manner of Barrodale and Roberts.

The best fit passes through as many rows as it has terms. Each step lets go of one of those rows,
and moves to the least loss in that direction, where another row lies on the fit. Ties would stall
that, so the residuals are shaken a little while the rows are chosen. A second round starts from
the first one's residuals, which removes what is left of the shaking and of rounding.
"""

import math

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, address_of, copy_bytes
from livefitd.stats import sums
from livefitd.stats.order import nth_smallest
from livefitd.stats.residuals import write_residuals
from livefitd.stats.rows import Rows
from livefitd.stats.solve import Model, Solution, basis_of, get, put
from livefitd.stats.solvers.tableau import (
    FREE,
    KEYS,
    PULL,
    RESIDUAL,
    SIZES,
    STEP,
    WEIGHT,
    WORKING,
    Tableau,
    column,
    divide,
    dot,
    subtract,
    write_mixture,
)

_SHAKE = 1e-8  # of a typical residual
_FLAT = 1e-13  # a slope of the loss that rounding could explain
_SCOUTS = 256
_MOST_STEPS_PER_TERM = 1000  # about ten are usual


@kernel
def minimise(table: Tableau, rows: Rows, model: Model, solution: Solution) -> None:
    """Replace the coefficients and the squared error, and leave the residuals in the table."""
    basis, coef, spare = basis_of(solution), address_of(solution.coef), address_of(solution.spare)
    residuals, keys, height = column(table, RESIDUAL), column(table, KEYS), 0.0
    if model.intercept:  # a wild y drags the mean so far away that the others lose their digits
        copy_bytes(address_of(keys), rows.y, rows.size * WORD)
        height = nth_smallest(keys, rows.size, int(model.quantile * (rows.size - 1)))
    sums.set_origin(basis, sums.inputs_of(basis.shape), height)
    for term in range(solution.parameters):
        put(coef, term, (0.0, 0.0))
    write_residuals(rows, model, solution, residuals)
    for is_first in (True, False):
        typical = _shake(table)
        if is_first:
            table.rounding = 2.0**-48 * (abs(height) + typical)
        if typical == 0:
            break
        _descend(table, model.quantile, sums.weight(basis))
        for direction in range(table.rank):
            row = table.pinned[direction]
            table.amounts[0, direction] = 0.0 if row == FREE else residuals[row]
        write_mixture(table, 0, spare)
        for term in range(solution.parameters):
            put(coef, term, (get(coef, term)[0] + get(spare, term)[0], 0.0))
        write_residuals(rows, model, solution, residuals)
    solution.sse = dot(residuals, residuals, column(table, WEIGHT), rows.size)
    solution.explained = math.nan


@kernel
def _shake(table: Tableau) -> float:
    """Start the working residuals. Returns the median size of those that are not 0."""
    residuals, working, keys = column(table, RESIDUAL), column(table, WORKING), column(table, KEYS)
    count, seed = 0, 1
    for at in range(table.size):
        keys[count] = abs(residuals[at])
        count += residuals[at] != 0
    typical = nth_smallest(keys, count, count // 2)
    for at in range(table.size):
        seed = seed * 6364136223846793005 + 1442695040888963407
        working[at] = residuals[at] + _SHAKE * typical * (seed * 2.0**-63)
    for direction in range(table.rank):
        row = table.pinned[direction]
        if row != FREE:
            subtract(working, working[row], column(table, direction), table.size)
    return typical


@kernel
def _descend(table: Tableau, quantile: float, mass: float) -> None:
    size, length = table.size, table.size + table.parameters
    working, pulls = column(table, WORKING), column(table, PULL)
    for _ in range(_MOST_STEPS_PER_TERM * table.rank):
        for at in range(size):
            pulls[at] = quantile - (working[at] < 0)
        for direction in range(table.rank):
            if table.pinned[direction] != FREE:
                pulls[table.pinned[direction]] = 0.0
        chosen, sign, fall = _steepest(table, quantile, mass)
        row = FREE if chosen == FREE else _lowest_row(table, chosen, sign, fall)
        if row == FREE:
            return
        moves = column(table, chosen)
        divide(moves, moves[row], length)
        subtract(working, working[row], moves, size)
        for direction in range(table.rank):
            if direction != chosen:
                subtract(column(table, direction), column(table, direction)[row], moves, length)
        table.pinned[chosen] = row


@kernel
def _steepest(table: Tableau, quantile: float, mass: float) -> tuple[int, float, float]:
    """The direction to take, if any; its sign; and how fast the loss falls that way."""
    weights, pulls = column(table, WEIGHT), column(table, PULL)
    chosen, chosen_sign, chosen_fall = FREE, 0.0, 0.0
    steepest = _FLAT * min(quantile, 1 - quantile) * math.sqrt(mass)
    for direction in range(table.rank):
        moves, row = column(table, direction), table.pinned[direction]
        pull = dot(moves, pulls, weights, table.size)
        sign = 1.0 if pull > 0 else -1.0
        if row == FREE:
            return direction, sign, abs(pull)
        fall = abs(pull) - weights[row] * (1 - quantile if pull > 0 else quantile)
        steepness = fall / math.sqrt(dot(moves, moves, weights, table.size)) if fall > 0 else 0.0
        if steepness > steepest:
            chosen, chosen_sign, chosen_fall, steepest = direction, sign, fall, steepness
    return chosen, chosen_sign, chosen_fall


@kernel
def _lowest_row(table: Tableau, direction: int, sign: float, fall: float) -> int:
    """The row at which the loss stops falling. Each row that the fit passes slows the fall."""
    working, pulls = column(table, WORKING), column(table, PULL)
    moves, steps = column(table, direction), column(table, STEP)
    keys, sizes = column(table, KEYS), column(table, SIZES)
    for at in range(table.size):
        steps[at] = abs(working[at] / moves[at]) if sign * moves[at] * pulls[at] > 0 else math.inf
    # Most steps are short, so a sample shows how few of the rows need be ranked.
    count, passed, stride = 0, 0.0, table.size // _SCOUTS
    if stride > 1:
        count, passed = _gather(table, moves, stride, math.inf)
        farthest = _weighted_rank(keys, sizes, count, 1.5 * fall / stride + 4 * passed / count)
        count, passed = _gather(table, moves, 1, farthest)
    if not passed > fall:
        count, _ = _gather(table, moves, 1, math.inf)
    # A little short, or rounding could carry it along a level stretch to a row that hardly moves.
    step = _weighted_rank(keys, sizes, count, fall * (1 - 1e-12))
    for at in range(table.size):
        if steps[at] == step:
            return at
    return FREE


@kernel
def _gather(table: Tableau, moves: Floats, stride: int, limit: float) -> tuple[int, float]:
    """List the steps below a limit, and how much each slows the fall. Returns the two totals."""
    weights, steps = column(table, WEIGHT), column(table, STEP)
    keys, sizes, count, total = column(table, KEYS), column(table, SIZES), 0, 0.0
    for at in range(0, table.size, stride):
        if steps[at] < limit:
            keys[count], sizes[count] = steps[at], weights[at] * abs(moves[at])
            count, total = count + 1, total + sizes[count]
    return count, total


@kernel
def _weighted_rank(keys: Floats, sizes: Floats, count: int, wanted: float) -> float:
    """The least key up to which the sizes exceed `wanted`, or the greatest. It uses both up."""
    found, seed = math.nan, count
    while count:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        pivot, below, equal = keys[seed % count], 0.0, 0.0
        for at in range(count):
            below += sizes[at] * (keys[at] < pivot)
            equal += sizes[at] * (keys[at] == pivot)
        side = -1.0 if below > wanted else 1.0
        if side > 0:
            found, wanted = pivot, wanted - below - equal
            if wanted < 0:
                break
        left = 0
        for at in range(count):
            key = keys[at]
            keys[left], sizes[left] = key, sizes[at]
            left += side * key > side * pivot
        count = left
    return found
