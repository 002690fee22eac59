"""The terms of some rows as columns of plain floats, for the quantile's solver and errors.

Each column is a direction in which the fit can move. It holds how far each row's fitted value
moves, then how far each coefficient does, so that combining columns keeps the two in step.
"""

from typing import Annotated

from livefit.values.floats import Floats, Ints
from livefitd.native import lanes
from livefitd.native.jit import kernel
from livefitd.native.lanes import LANES, fma
from livefitd.native.memory import WORD, address_of, dtype_of, floats_at, resize, struct_at
from livefitd.stats import sums
from livefitd.stats.residuals import offset_of
from livefitd.stats.rows import Rows
from livefitd.stats.solve import Model, Solution, basis_of, put
from livefitd.stats.sums import MAX_COLUMNS

WEIGHT, RESIDUAL, WORKING, PULL, STEP, KEYS, SIZES = range(-7, 0)
"""The columns before the directions. PULL is the slope of a row's loss; three are spare."""
FREE = -1


class Tableau:
    """Its columns follow it in memory."""

    size: int
    rank: int
    parameters: int
    rounding: float
    """Residuals this small are no more than the rounding of y."""
    pinned: Annotated[Ints, MAX_COLUMNS]
    """For each direction, the row on the fit that it alone moves, by 1; or FREE."""
    amounts: Annotated[Floats, (MAX_COLUMNS, MAX_COLUMNS)]
    """Each row is a mixture of the directions; see `write_mixture`."""


tableau_at = struct_at(Tableau)
_HEADER_BYTES = dtype_of(Tableau).itemsize


@kernel
def column(table: Tableau, index: int) -> Floats:
    assert WEIGHT <= index < table.rank
    stride = (table.size + table.parameters) * WORD
    return floats_at(address_of(table) + _HEADER_BYTES + (index - WEIGHT) * stride)


@kernel
def open_tableau(rows: Rows, model: Model, solution: Solution) -> int:
    """One direction for each term that least squares kept. The caller releases it."""
    size, parameters = rows.size, solution.parameters
    address = resize(0, _HEADER_BYTES + (solution.rank - WEIGHT) * (size + parameters) * WORD)
    table, direction = tableau_at(address), 0
    table.size, table.rank, table.parameters = size, solution.rank, parameters
    weights = column(table, WEIGHT)
    for at in range(size):
        weights[at] = floats_at(rows.weight)[at] if rows.weight else 1.0
    for term in range(parameters):
        if solution.kept[term]:
            values, position = column(table, direction), max(term - 1, 0) // model.degree
            origin = sums.origin(basis_of(solution), model.inputs[position])
            for at in range(size + parameters):
                values[at] = at < size or at == size + term
            for _ in range(term - position * model.degree):
                for at in range(size):
                    values[at] *= offset_of(rows, at, model, position, origin)
            table.pinned[direction], direction = FREE, direction + 1
    return address


@kernel
def write_mixture(table: Tableau, mixture: int, vector: int) -> None:
    """How a row of `amounts` moves the coefficients, as a vector of pairs."""
    for term in range(table.parameters):
        total = 0.0
        for direction in range(table.rank):
            total += table.amounts[mixture, direction] * column(table, direction)[table.size + term]
        put(vector, term, (total, 0.0))


@kernel
def dot(a: Floats, b: Floats, weights: Floats, size: int) -> float:
    total = zero = lanes.spread(0.0)
    for at in range(0, size, LANES):
        left = lanes.load_first(address_of(a) + at * WORD, size - at, zero)
        right = lanes.load_first(address_of(b) + at * WORD, size - at, zero)
        weight = lanes.load_first(address_of(weights) + at * WORD, size - at, zero)
        total = fma(left * weight, right, total)
    return lanes.total(total)  # type: ignore[no-any-return]


@kernel
def subtract(target: Floats, amount: float, source: Floats, size: int) -> None:
    for at in range(size):
        target[at] -= amount * source[at]


@kernel
def divide(target: Floats, divisor: float, size: int) -> None:
    for at in range(size):
        target[at] /= divisor
