"""The one solver: LDLᵀ of the sums in double-double, leaving out terms that add nothing.

Parameter 0 is the intercept, then come the chosen powers of the chosen inputs. y is factored as
one more row: its pivot is the squared error, and its row of L⁻¹ is minus the coefficients.
"""

import math
from typing import Annotated

from livefit.values import limits
from livefit.values.floats import Floats, Ints
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, address_of, floats_at, struct_at
from livefitd.stats import dd, sums
from livefitd.stats.dd import Pair
from livefitd.stats.sums import MAX_COLUMNS, MAX_WORDS, Sums, sums_at

AUTOMATIC, CLASSIC, BLOCKS = range(3)
NO_ERRORS = AUTOMATIC
"""In a result, where nothing is left to choose."""
METHODS = ("least squares", "huber", "quantile", "deming", "lasso")
LEAST_SQUARES, HUBER, QUANTILE, DEMING, LASSO = range(len(METHODS))

_INPUT_ROUNDING = 2.0**-53
PIVOT_FLOOR = 1e-26
_UNDERFLOW = 1e-290
_SSE_FLOOR = 2.0**-96
_NOISE = 2.0**-98
_ROW = 2 * MAX_COLUMNS


class Model:
    """What to fit. The same sums serve every choice."""

    input_count: int
    inputs: Annotated[Ints, limits.TERMS]
    degree: int
    intercept: bool
    ridge: float
    timed: int
    """Which of the chosen inputs is the time, or -1."""
    trend: bool
    """Whether the samples are a series in time, whose noise is taken to be correlated."""
    errors: int
    method: int
    lasso: float
    deming: float
    quantile: float
    bandwidth: float
    """Hall and Sheather's for that quantile, times the cube root of the number of samples."""


class Solution:
    """Vectors of pairs are known by their address; see `get`."""

    parameters: int
    rank: int
    raw: bool
    """Whether the terms are powers of x, not of x − origin."""
    sse: float
    explained: float
    kept: Annotated[Ints, MAX_COLUMNS]
    column: Annotated[Ints, MAX_COLUMNS]
    rounding: Annotated[Floats, MAX_COLUMNS]
    """The size of the error that each term has from its input being a float64."""
    pivot: Annotated[Floats, _ROW]
    scaled: Annotated[Floats, _ROW]
    coef: Annotated[Floats, _ROW]
    spare: Annotated[Floats, _ROW]
    lower: Annotated[Floats, (MAX_COLUMNS, _ROW)]
    inverse: Annotated[Floats, (MAX_COLUMNS, _ROW)]
    basis: Annotated[Floats, MAX_WORDS]
    """The sums that were factored."""


model_at = struct_at(Model)
solution_at = struct_at(Solution)


@kernel
def on_rows(model: Model) -> bool:
    """Whether its method needs every sample as a row."""
    return model.method in (HUBER, QUANTILE)


@kernel
def get(vector: int, at: int) -> Pair:
    return floats_at(vector)[2 * at], floats_at(vector)[2 * at + 1]


@kernel
def put(vector: int, at: int, value: Pair) -> None:
    floats_at(vector)[2 * at], floats_at(vector)[2 * at + 1] = value


@kernel
def row_of(matrix: Floats, row: int) -> int:
    return address_of(matrix) + row * _ROW * WORD  # type: ignore[no-any-return]


@kernel
def basis_of(solution: Solution) -> Sums:
    return sums_at(address_of(solution.basis))


@kernel
def solve(total: Sums, model: Model, solution: Solution) -> None:
    solution.parameters = 1 + model.input_count * model.degree
    # No intercept, and a penalty on several powers, mean different things at different origins.
    solution.raw = not model.intercept or (model.ridge + model.lasso > 0 and model.degree > 1)
    while True:
        _choose_basis(total, model, solution)
        _factor(model, solution)
        if solution.raw or not _skips_a_power(model, solution):
            break
        solution.raw = True  # and so does a power without the one below it
    _finish(model, solution)


@kernel
def _choose_basis(total: Sums, model: Model, solution: Solution) -> None:
    basis, y = basis_of(solution), sums.inputs_of(total.shape)
    sums.copy(basis, total)
    if not model.intercept:
        sums.move_origin(basis, y, 0.0)
    solution.column[0], solution.rounding[0] = 0, 0.0
    solution.column[solution.parameters] = sums.first_column(basis.shape, y)
    for at in range(model.input_count):
        variable = model.inputs[at]
        if solution.raw:
            sums.move_origin(basis, variable, 0.0)
        first = sums.first_column(basis.shape, variable)
        spread = sums.product(total, first, first)[0] / sums.weight(total)
        size = math.sqrt(sums.origin(total, variable) ** 2 + abs(spread)) * (at != model.timed)
        for power in range(1, model.degree + 1):
            below = first + power - 2 if power > 1 else 0
            derivative = power * math.sqrt(abs(sums.product(basis, below, below)[0]))
            solution.column[at * model.degree + power] = first + power - 1
            solution.rounding[at * model.degree + power] = _INPUT_ROUNDING * size * derivative


@kernel
def _factor(model: Model, solution: Solution) -> None:
    basis = basis_of(solution)
    pivots = address_of(solution.pivot)
    scaled = address_of(solution.scaled)
    y = solution.parameters
    solution.rank = 0
    for i in range(y + 1):
        lower, inverse = row_of(solution.lower, i), row_of(solution.inverse, i)
        pivot = sums.product(basis, solution.column[i], solution.column[i])
        diagonal = pivot[0]
        if 0 < i < y:
            pivot = dd.add(pivot, (model.ridge, 0.0))
        for j in range(i + 1):
            put(inverse, j, dd.ONE if j == i else dd.ZERO)
        for j in range(i):
            shared = share = dd.ZERO
            if solution.kept[j]:
                shared = sums.product(basis, solution.column[i], solution.column[j])
                for k in range(j):
                    earlier = get(row_of(solution.lower, j), k)
                    shared = dd.add_product(shared, dd.negate(get(scaled, k)), earlier)
                share = dd.divide(shared, get(pivots, j))
                effect = math.sqrt(abs(shared[0] * share[0]))
                if i == y and effect <= _NOISE * math.sqrt(abs(diagonal)):
                    shared = share = dd.ZERO  # so that a flat series has a slope of exactly 0
                pivot = dd.add_product(pivot, dd.negate(shared), share)
                for k in range(j + 1):
                    earlier = get(row_of(solution.inverse, j), k)
                    put(inverse, k, dd.add_product(get(inverse, k), dd.negate(share), earlier))
            put(scaled, j, shared)
            put(lower, j, share)
        put(pivots, i, pivot)
        if i < y:
            kept = model.intercept if i == 0 else pivot[0] > least_pivot(model, solution, i)
            solution.kept[i] = kept
            solution.rank += solution.kept[i]


@kernel
def least_pivot(model: Model, solution: Solution, term: int) -> float:
    """What rounding, of inputs or of sums, could leave of a term. It is kept if more is left."""
    column, rounding = solution.column[term], 0.0
    for k in range(term + 1 if model.ridge == 0 else 0):
        rounding += abs(get(row_of(solution.inverse, term), k)[0]) * solution.rounding[k]
    diagonal: float = sums.product(basis_of(solution), column, column)[0]
    return max(PIVOT_FLOOR * diagonal, _UNDERFLOW, (4 * rounding) ** 2)


@kernel
def _skips_a_power(model: Model, solution: Solution) -> bool:
    for term in range(2, solution.parameters):
        if (term - 1) % model.degree and solution.kept[term] and not solution.kept[term - 1]:
            return True
    return False


@kernel
def _finish(model: Model, solution: Solution) -> None:
    y, coef = solution.parameters, address_of(solution.coef)
    sse, explained = get(address_of(solution.pivot), y), 0.0
    for j in range(y):
        value = dd.negate(get(row_of(solution.inverse, y), j))
        put(coef, j, value)
        if j > 0:
            penalty = dd.multiply(dd.multiply((model.ridge, 0.0), value), value)
            sse = dd.add(sse, dd.negate(penalty))
            share = get(row_of(solution.lower, y), j)[0]
            explained += get(address_of(solution.scaled), j)[0] * share + penalty[0]
    squares = sums.product(basis_of(solution), solution.column[y], solution.column[y])[0]
    solution.sse = sse[0] if sse[0] > _SSE_FLOOR * abs(squares) else 0.0
    solution.explained = explained


@kernel
def restate(vector: int, model: Model, at: int, step: Pair) -> None:
    """Rewrite the polynomial of one input around an origin that is `step` further on."""
    base = at * model.degree
    for lowest in range(model.degree):
        for power in range(model.degree - 1, lowest - 1, -1):
            index = base + power if power else 0
            carried = dd.multiply(step, get(vector, base + power + 1))
            put(vector, index, add_or_cancel(get(vector, index), carried))


@kernel
def add_or_cancel(a: Pair, b: Pair) -> Pair:
    """A sum that is exactly 0 where only the operands' rounding would be left."""
    total = dd.add(a, b)
    return dd.ZERO if abs(total[0]) <= _NOISE * abs(a[0]) else total
