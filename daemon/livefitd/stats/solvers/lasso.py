"""The lasso, exactly: follow its path from an endless penalty down to the one asked for.

The sums are swept on the active terms. At penalty t, cell (j, y) + t × drift(j) is then the
coefficient of an active term, and the product of any other with the residuals. The path bends
where a coefficient reaches 0, or where a product reaches its term's share of the penalty.
"""

import math

from livefitd.native.jit import kernel
from livefitd.native.memory import address_of
from livefitd.stats import dd, sums
from livefitd.stats.dd import Pair
from livefitd.stats.solve import PIVOT_FLOOR, Model, Solution, basis_of, get, put, row_of
from livefitd.stats.sums import UNITS_PER_SECOND

_MOST_BENDS = 10_000  # a path has a few for each term


@kernel
def shrink(model: Model, solution: Solution) -> None:
    """Replace the coefficients. The factors are used up, and `kept` holds signs meanwhile."""
    basis, y, signs = basis_of(solution), solution.parameters, solution.kept
    for i in range(y + 1):
        signs[i] = 0
        for j in range(y + 1):
            product = sums.product(basis, solution.column[i], solution.column[j])
            put(row_of(solution.lower, i), j, product)
    if model.intercept:
        _sweep(solution, 0, 1.0)
    squares = solution.sse + solution.explained
    penalty = min(model.lasso * sums.weight(basis), 1e300)
    for _ in range(_MOST_BENDS):
        term, sign = _next_bend(model, solution, penalty)
        if term == 0:
            break
        _sweep(solution, term, 1.0 if sign else -1.0)
        signs[term] = sign
    sse, solution.rank = _cell(solution, y, y), int(model.intercept)
    for term in range(y):
        value = dd.ZERO
        if signs[term] or (term == 0 and model.intercept):
            pull = dd.multiply(_drift(model, solution, term), (penalty, 0.0))
            value = dd.add(_cell(solution, term, y), pull)
            sse = dd.add_product(sse, pull, (-signs[term] * _unit(model, term) * penalty, 0.0))
        put(address_of(solution.coef), term, value)
    for term in range(1, y):
        solution.rank += abs(signs[term])
        signs[term] = 1
    signs[0] = model.intercept
    solution.sse = max(sse[0], 0.0) if solution.rank > model.intercept else squares
    solution.explained = squares - solution.sse


@kernel
def _next_bend(model: Model, solution: Solution, penalty: float) -> tuple[int, int]:
    """The next term to change before the path reaches `penalty`, or 0; and its new sign."""
    chosen = chosen_sign = 0
    for term in range(1, solution.parameters):
        value, drift = _cell(solution, term, solution.parameters)[0], _drift(model, solution, term)
        column = solution.column[term]
        floor = PIVOT_FLOOR * sums.product(basis_of(solution), column, column)[0]
        sign, bend = 0, 0.0
        if solution.kept[term]:
            bend = -value / drift[0] if solution.kept[term] * value < 0 else 0.0
        elif _cell(solution, term, term)[0] > floor:  # or the active terms already span it
            sign = 1 if value > 0 else -1
            bend = value / dd.add((sign * _unit(model, term), 0.0), dd.negate(drift))[0]
        if penalty < bend < math.inf:
            chosen, chosen_sign, penalty = term, sign, bend
    return chosen, chosen_sign


@kernel
def _unit(model: Model, term: int) -> float:
    """The size, in the user's units, of a coefficient of 1."""
    is_time = term > 0 and (term - 1) // model.degree == model.timed
    return math.pow(UNITS_PER_SECOND, (term - 1) % model.degree + 1.0) if is_time else 1.0


@kernel
def _cell(solution: Solution, i: int, j: int) -> Pair:
    return get(row_of(solution.lower, i), j)


@kernel
def _drift(model: Model, solution: Solution, term: int) -> Pair:
    total = dd.ZERO
    for other in range(1, solution.parameters):
        share = solution.kept[other] * _unit(model, other), 0.0
        total = dd.add_product(total, _cell(solution, term, other), share)
    return total


@kernel
def _sweep(solution: Solution, term: int, direction: float) -> None:
    """Take a term into the fit, or with a direction of −1 out again."""
    swept, inverse = row_of(solution.lower, term), dd.divide(dd.ONE, _cell(solution, term, term))
    for i in range(solution.parameters + 1):
        if i != term:
            row = row_of(solution.lower, i)
            share = dd.multiply(get(row, term), inverse)
            for j in range(solution.parameters + 1):
                put(row, j, dd.add_product(get(row, j), dd.negate(share), get(swept, j)))
            put(row, term, (direction * share[0], direction * share[1]))
    for j in range(solution.parameters + 1):
        put(swept, j, _cell(solution, j, term))
    put(swept, term, dd.negate(inverse))
