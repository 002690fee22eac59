"""From a solution to what users see: raw coefficients, the centred form, and classic errors."""

import math

from msgspec import Struct

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, address_of, floats_at, struct_at
from livefitd.stats import dd, sums
from livefitd.stats.solve import (
    CLASSIC,
    DEMING,
    HUBER,
    LASSO,
    LEAST_SQUARES,
    NO_ERRORS,
    QUANTILE,
    Model,
    Solution,
    add_or_cancel,
    basis_of,
    get,
    put,
    restate,
    row_of,
    solve,
)
from livefitd.stats.solvers import deming, lasso
from livefitd.stats.sums import UNITS_PER_SECOND, Sums

STATUSES = ("ok", "empty", "too_few", "no_variation", "collinear", "refused")
OK, EMPTY, TOO_FEW, NO_VARIATION, COLLINEAR, REFUSED = range(len(STATUSES))

COEF, STDERR, T_RATIO, CENTRED, ORIGIN, FACTOR = range(6)
"""The rows of a fit's details, each with one entry for each parameter.

The rows from FACTOR on are centred too, and their Gram matrix is the covariance.
"""
BLOCK_COUNT = 6


class Result(Struct):
    """The numbers of one fit. What the data do not determine is NaN."""

    status: int
    errors: int
    n: int
    first: int
    last: int
    factor_rows: int
    n_effective: float
    dof: float
    """The degrees of freedom of sigma."""
    error_dof: float
    """The degrees of freedom of the coefficients' errors."""
    r: float
    r2: float
    adj_r2: float
    f: float
    sse: float
    mse: float
    sigma: float
    autocorrelation: float


result_at = struct_at(Result)


def detail_rows(parameters: int) -> int:
    return FACTOR + max(parameters, BLOCK_COUNT)


@kernel
def detail(details: int, solution: Solution, row: int) -> Floats:
    return floats_at(details + row * solution.parameters * WORD)


@kernel
def begin(result: Result, status: int) -> None:
    """A result that determines nothing yet."""
    result.status, result.errors, result.n, result.factor_rows = status, CLASSIC, 0, 0
    result.first = result.last = sums.NO_TIME
    result.n_effective = 0.0
    result.dof = result.error_dof = result.r = result.r2 = result.adj_r2 = math.nan
    result.f = result.sse = result.mse = result.sigma = result.autocorrelation = math.nan


@kernel
def estimate(
    total: Sums,
    mass: float,
    n_effective: float,
    model: Model,
    solution: Solution,
    result: Result,
    details: int,
) -> bool:
    """Fill in a fit, all but its errors, and say whether there is one.

    `mass` and `n_effective` are the count, unless older samples have been faded. A method
    that needs rows gets the least-squares fit to start from.
    """
    begin(result, EMPTY)
    result.n = total.count
    result.first = total.first
    result.last = total.last
    result.n_effective = n_effective
    needed = 1 if model.ridge + model.lasso > 0 else model.input_count * model.degree
    if total.count < needed + model.intercept or not sums.weight(total) > 0:
        result.status = TOO_FEW if total.count else EMPTY
        return False
    solve(total, model, solution)
    terms = solution.rank - model.intercept
    if terms == 0 or (model.method == DEMING and not deming.tilt(model, solution)):
        result.status = NO_VARIATION
        return False
    result.status = OK if terms == solution.parameters - 1 or model.method == LASSO else COLLINEAR
    if model.method == LASSO:
        lasso.shrink(model, solution)
    report(total, mass, model, solution, result, details)
    return True


@kernel
def report(
    total: Sums, mass: float, model: Model, solution: Solution, result: Result, details: int
) -> None:
    """Write a solution's coefficients, and those of its figures that hold for the method."""
    _write_coefficients(total, model, solution, details)
    sse, explained, dof = solution.sse, solution.explained, result.n_effective - solution.rank
    result.sse, result.mse, result.r2 = sse, sse / mass, explained / (explained + sse)
    if model.method in (QUANTILE, LASSO):
        result.errors = NO_ERRORS
    if dof > 0.5:
        result.dof = dof
        if model.method != QUANTILE:
            result.sigma = math.sqrt(result.mse * (result.n_effective / dof))
    if model.method in (LEAST_SQUARES, HUBER):
        terms = solution.rank - model.intercept
        falls = solution.parameters == 2 and detail(details, solution, COEF)[1] < 0
        result.r = -math.sqrt(result.r2) if falls else math.sqrt(result.r2)
        result.adj_r2 = 1 - sse / (explained + sse) * (result.dof + terms) / result.dof
        result.f = explained / sse * result.dof / terms if sse > 0 else math.nan


@kernel
def _write_coefficients(total: Sums, model: Model, solution: Solution, details: int) -> None:
    for at in range(model.input_count):
        origin = sums.mean(total, model.inputs[at])
        in_units = origin / UNITS_PER_SECOND if at == model.timed else origin
        detail(details, solution, ORIGIN)[at] = in_units
    coef, basis = address_of(solution.coef), basis_of(solution)
    height = sums.origin(basis, sums.inputs_of(basis.shape))
    for row in (COEF, CENTRED):
        out = detail(details, solution, row)
        _write_restated(coef, height, row == CENTRED, model, solution, details, out)
    for at in range(solution.parameters):
        detail(details, solution, STDERR)[at] = detail(details, solution, T_RATIO)[at] = math.nan
        if not solution.kept[at]:
            detail(details, solution, COEF)[at] = math.nan


@kernel
def _write_restated(
    vector: int,
    height: float,
    centred: bool,
    model: Model,
    solution: Solution,
    details: int,
    out: Floats,
) -> None:
    """Write coefficients in users' units, around the reported origin or around zero."""
    spare = address_of(solution.spare)
    put(spare, 0, add_or_cancel(get(vector, 0), (height, 0.0)) if height else get(vector, 0))
    for term in range(1, solution.parameters):
        put(spare, term, get(vector, term))
    for at in range(model.input_count):
        target = detail(details, solution, ORIGIN)[at] if centred else 0.0, 0.0
        if at == model.timed:
            target = dd.multiply(target, (UNITS_PER_SECOND, 0.0))
        origin = sums.origin(basis_of(solution), model.inputs[at])
        if target != (origin, 0.0):
            restate(spare, model, at, dd.add(target, (-origin, 0.0)))
    scale = dd.ONE
    for term in range(solution.parameters):
        value = get(spare, term)
        if term and (term - 1) // model.degree == model.timed:
            scale = dd.multiply(scale, (UNITS_PER_SECOND, 0.0))
            value = dd.multiply(value, scale)
        out[term] = value[0] + 0.0  # never −0


@kernel
def add_error_direction(
    vector: int, length: float, model: Model, solution: Solution, result: Result, details: int
) -> None:
    """Add `length` × `vector` as one independent way in which the coefficients may be off."""
    out = detail(details, solution, FACTOR + result.factor_rows)
    stderr, coef = detail(details, solution, STDERR), detail(details, solution, COEF)
    for centred in (False, True):
        _write_restated(vector, 0.0, centred, model, solution, details, out)
        for at in range(solution.parameters):
            out[at] *= length
            if not centred and solution.kept[at]:
                stderr[at] = _hypot(stderr[at] if result.factor_rows else 0.0, out[at])
                detail(details, solution, T_RATIO)[at] = abs(coef[at] / stderr[at])
    result.factor_rows += 1


@kernel
def classic_errors(
    noise: float, model: Model, solution: Solution, result: Result, details: int
) -> None:
    """The covariance noise²·(AᵀA)⁻¹, whose factor is the rows of L⁻¹ over the roots of D."""
    if not result.dof > 0 or model.method == LASSO:
        return
    result.error_dof = result.dof
    for j in range(solution.parameters):
        if solution.kept[j]:
            row = row_of(solution.inverse, j)
            for beyond in range(j + 1, solution.parameters):
                put(row, beyond, dd.ZERO)
            length = noise / math.sqrt(get(address_of(solution.pivot), j)[0])
            add_error_direction(row, length, model, solution, result, details)


@kernel
def _hypot(a: float, b: float) -> float:
    return math.sqrt(a * a + b * b) if 1e-150 < abs(a) + abs(b) < 1e150 else math.hypot(a, b)
