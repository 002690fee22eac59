"""How far cells lie from a given fit, from their sums alone.

A residual is a linear form in [1, terms…, y], so its products follow from theirs. They cancel
heavily where the fit is good, and are taken in double-double; what is left is safe as floats.
"""

from typing import NamedTuple

import numpy as np

from livefit.values.floats import Floats
from livefitd.native.jit import entry, kernel
from livefitd.native.memory import WORD, address_of, allocate, floats_at
from livefitd.stats import dd, sums
from livefitd.stats.choices import Plan
from livefitd.stats.dd import Pair
from livefitd.stats.solve import Model, get, model_at, put, restate
from livefitd.stats.sums import UNITS_PER_SECOND, Sums, sums_at


class Misfit(NamedTuple):
    products: Floats
    """For each cell, the weighted products of [1, terms…, residual], around the fit's origins."""
    height: Floats
    """Each cell's mean y, less the fit's at its origins."""
    spread: Floats
    """Each cell's weighted squares of y around its mean."""


def misfit(cells: Floats, plan: Plan, origins: Floats, coef: Floats) -> Misfit:
    """Each row of cells against a centred fit. `origins` is padded to the width of `coef`."""
    lead, size = cells.shape[:-1], len(plan.terms) + 1
    products, heights = allocate(np.float64, (*lead, size, size)), allocate(np.float64, (*lead, 2))
    spare = allocate(np.float64, cells.shape[-1] + 2 * size)
    fits = np.ascontiguousarray(origins).reshape(-1), np.ascontiguousarray(coef).reshape(-1)
    out = products.address, heights.address
    _measure(cells.reshape(-1), lead[-1], plan.model.address, *fits, spare.address, *out)
    return Misfit(products.array, heights.array[..., 0], heights.array[..., 1])


@entry
def _measure(
    cells: Floats,
    per_fit: int,
    model_address: int,
    origins: Floats,
    coef: Floats,
    scratch: int,
    products: int,
    heights: int,
) -> None:
    model, shape = model_at(model_address), sums_at(address_of(cells)).shape
    size, y = sums.size_bytes(shape), sums.inputs_of(shape)
    parameters = 1 + model.input_count * model.degree
    cell, vector = sums_at(scratch), scratch + size
    assert (
        len(coef) == len(origins) and len(coef) * per_fit * size == len(cells) * WORD * parameters
    )
    for at in range(len(cells) * WORD // size):
        sums.copy(cell, sums_at(address_of(cells) + at * size))
        if cell.count == 0:
            continue
        fit, column = at // per_fit * parameters, sums.first_column(shape, y)
        offset, weight = sums.product(cell, column, 0)[0], sums.weight(cell)
        floats_at(heights)[2 * at] = (sums.origin(cell, y) - coef[fit]) + offset / weight
        floats_at(heights)[2 * at + 1] = sums.product(cell, column, column)[0] - offset**2 / weight
        _centre(
            cell, model, address_of(origins) + fit * WORD, address_of(coef) + fit * WORD, vector
        )
        _write_products(cell, model, vector, products + at * (parameters + 1) ** 2 * WORD)


@kernel
def _centre(cell: Sums, model: Model, origins: int, coef: int, vector: int) -> None:
    """Move the cell to the fit's origins, and write the coefficients in the cell's units."""
    sums.move_origin(cell, sums.inputs_of(cell.shape), floats_at(coef)[0])
    put(vector, 0, dd.ZERO)
    for at in range(model.input_count):
        unit = UNITS_PER_SECOND if at == model.timed else 1.0, 0.0
        origin, scale = dd.multiply((floats_at(origins)[at], 0.0), unit), dd.ONE
        sums.move_origin(cell, model.inputs[at], origin[0])
        for term in range(1 + at * model.degree, 1 + (at + 1) * model.degree):
            scale = dd.multiply(scale, unit)
            put(vector, term, dd.divide((floats_at(coef)[term], 0.0), scale))
        restate(vector, model, at, (-origin[1], 0.0))


@kernel
def _write_products(cell: Sums, model: Model, vector: int, out: int) -> None:
    last, products = 1 + model.input_count * model.degree, floats_at(out)
    y = sums.first_column(cell.shape, sums.inputs_of(cell.shape))
    squares = _with_residual(cell, model, vector, y)
    for i in range(last):
        column, unit = _column_of(cell, model, i)
        for j in range(i + 1):
            other, other_unit = _column_of(cell, model, j)
            value = sums.product(cell, column, other)[0] / (unit * other_unit)
            products[i * (last + 1) + j] = products[j * (last + 1) + i] = value
        shared = _with_residual(cell, model, vector, column)
        products[i * (last + 1) + last] = products[last * (last + 1) + i] = shared[0] / unit
        squares = dd.add_product(squares, dd.negate(get(vector, i)), shared)
    products[last * (last + 2)] = max(squares[0], 0.0)


@kernel
def _with_residual(cell: Sums, model: Model, vector: int, column: int) -> Pair:
    """The sum of a column's products with the residuals."""
    total = sums.product(cell, column, sums.first_column(cell.shape, sums.inputs_of(cell.shape)))
    for term in range(1 + model.input_count * model.degree):
        product = sums.product(cell, column, _column_of(cell, model, term)[0])
        total = dd.add_product(total, dd.negate(get(vector, term)), product)
    return total


@kernel
def _column_of(cell: Sums, model: Model, term: int) -> tuple[int, float]:
    """Where the sums hold a parameter's term, and how many of their units make one of the fit's."""
    if term == 0:
        return 0, 1.0
    at, below = divmod(term - 1, model.degree)
    unit = UNITS_PER_SECOND ** (below + 1) if at == model.timed else 1.0
    return sums.first_column(cell.shape, model.inputs[at]) + below, unit
