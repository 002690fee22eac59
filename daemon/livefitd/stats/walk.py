"""Each row's prediction from the rows before it, without a solve for each.

The sums are solved at the start of a leg of rows. That solution restates each row, in
double-double, as its residual and as terms in which the sums are the identity matrix. Whatever was
hard about the inputs is then gone, so recursive least squares in plain floats can follow how the
leg corrects the solution. A leg ends before that is no longer well conditioned, and wherever the
solver might keep other terms.

Only `Summary.walk` imports this, so nothing else waits for it to compile.
"""

import math
from typing import Annotated

import numpy as np

from livefit.values.floats import Floats, Ints
from livefit.values.times import LATEST
from livefitd.native import lanes
from livefitd.native.jit import compile_entries, entry, kernel
from livefitd.native.lanes import LANES, Lanes, fma
from livefitd.native.memory import (
    WORD,
    address_of,
    allocate,
    dtype_of,
    floats_at,
    ints_at,
    struct_at,
    zero_words,
)
from livefitd.stats import dd, screen, sums
from livefitd.stats.accumulate import CHUNK_ROWS, Tiles, add_rows, tiles_at
from livefitd.stats.dd import Pair
from livefitd.stats.estimate import NO_VARIATION, Result, detail_rows, estimate, result_at
from livefitd.stats.rows import Rows, column_of, part, rows_of, split_time
from livefitd.stats.solve import (
    Model,
    Solution,
    basis_of,
    get,
    least_pivot,
    model_at,
    row_of,
    solution_at,
)
from livefitd.stats.sums import MAX_COLUMNS, MAX_WORDS, NO_TIME, Sums, sums_at

_MOST_LEVERAGE = 100.0
"""Of a leg's rows together. It bounds the condition number, so floats lose two digits at most."""
_WIDTH = LANES * math.ceil(MAX_COLUMNS / LANES)


class Leg:
    """Scratch space. Rows are restated LANES at a time."""

    covariance: Annotated[Floats, (MAX_COLUMNS, _WIDTH)]
    gain: Annotated[Floats, _WIDTH]
    correction: Annotated[Floats, _WIDTH]
    terms: Annotated[Floats, (MAX_COLUMNS, 2, LANES)]
    """Around the solution's origin, as high and low words."""
    left: Annotated[Floats, (MAX_COLUMNS, LANES)]
    """What is left of each term after the terms before it."""
    fitted: Annotated[Floats, LANES]
    residual: Annotated[Floats, LANES]
    scale: Annotated[Floats, MAX_COLUMNS]
    """What gives a term's `left` a sum of squares of 1. It is 0 for a term that is left out."""
    room: Annotated[Floats, MAX_COLUMNS]
    """How much that sum of squares may yet grow while the term stays left out."""
    leverage: float
    """How much the leg may yet take."""
    point: Annotated[Floats, MAX_COLUMNS]
    """The row in hand: each term's `left` times its `scale`."""
    total: Annotated[Floats, MAX_WORDS]
    """The sums of the rows before the leg."""
    result: Annotated[Floats, dtype_of(Result).itemsize // WORD]
    details: Annotated[Floats, detail_rows(MAX_COLUMNS) * MAX_COLUMNS]


_leg_at = struct_at(Leg)
_LEG = allocate(dtype_of(Leg), aligned=True)  # shared, as the kernel holds the GIL


def predictions(
    total: Floats, model: int, solution: int, tiles: int, rows: tuple[Ints, Floats, Floats, Floats]
) -> Floats:
    """Of the target, for rows of time, x, y and weight. `total` stays as it is."""
    out = np.empty(len(rows[2]))
    _walk(total, model, solution, tiles, _LEG.address, *rows, np.empty(len(out)), out)
    return out


@entry
def _walk(
    before: Floats,
    model_address: int,
    solution_address: int,
    tiles: int,
    leg_address: int,
    time: Ints,
    x: Floats,
    y: Floats,
    weight: Floats,
    counted: Floats,
    out: Floats,
) -> None:
    model, solution = model_at(model_address), solution_at(solution_address)
    leg, rows = _leg_at(leg_address), rows_of(time, x, y, weight)
    total, result = sums_at(address_of(leg.total)), result_at(address_of(leg.result))
    sums.copy(total, sums_at(address_of(before)))
    _weigh(rows, total.shape, floats_at(address_of(counted)))
    start = 0
    while start < rows.size:
        ahead, count = part(rows, start, CHUNK_ROWS), float(total.count)
        weights = floats_at(address_of(counted) + start * WORD)
        predicted = floats_at(address_of(out) + start * WORD)
        has_fit = estimate(total, count, count, model, solution, result, address_of(leg.details))
        if has_fit or result.status == NO_VARIATION:
            size = _follow(leg, model, solution, ahead, weights, predicted)
        else:
            size = 1
            while size < ahead.size and weights[size - 1] == 0:
                size += 1
        for at in range(0 if has_fit else size):
            predicted[at] = math.nan
        start += size
        if start < rows.size:
            _learn(total, part(ahead, 0, size), weights, tiles_at(tiles))


@kernel
def _weigh(rows: Rows, shape: int, weights: Floats) -> None:
    """Write each row's weight, which is 0 if it is skipped."""
    unruled = screen.Screen(shape, 0, LATEST, rows.columns, rows.columns)
    start = 0
    while start < rows.size:
        stop = start + screen.clean_stretch(rows, start, rows.size, unruled)[0]
        for at in range(start, stop):
            weights[at] = floats_at(rows.weight)[at] if rows.weight else 1.0
        if stop < rows.size:
            weights[stop] = 0.0
        start = stop + 1


@kernel
def _learn(total: Sums, rows: Rows, weights: Floats, tiles: Tiles) -> None:
    start = 0
    for stop in range(rows.size + 1):
        if stop == rows.size or weights[stop] == 0:
            add_rows(total, part(rows, start, stop - start), tiles)
            start = stop + 1


@kernel
def _follow(
    leg: Leg, model: Model, solution: Solution, rows: Rows, weights: Floats, predicted: Floats
) -> int:
    """Predict the rows of one leg, and return how many they are."""
    _begin(leg, model, solution)
    size = 0  # no term needs correcting before a row is learnt
    for start in range(0, rows.size, LANES):
        some = part(rows, start, LANES)
        for lane in range(some.size):
            size = solution.parameters if weights[start + lane] > 0 else size
        _form_terms(leg, model, basis_of(solution), some)
        _restate(leg, solution, some, size)
        for lane in range(some.size):
            weight, change, squares, fits = weights[start + lane], 0.0, 0.0, True
            for term in range(size):
                left = leg.left[term, lane]
                leg.point[term] = value = left * leg.scale[term]
                change = fma(value, leg.correction[term], change)
                squares = fma(value, value, squares)
                if weight > 0:
                    leg.room[term] -= weight * left * left
                    fits &= leg.room[term] >= 0
            predicted[start + lane] = leg.fitted[lane] + change
            if weight > 0:
                leg.leverage -= weight * squares
                if not (fits and leg.leverage >= 0):
                    return start + lane + 1
                _correct(leg, size, weight, leg.residual[lane] - change)
    return rows.size


@kernel
def _begin(leg: Leg, model: Model, solution: Solution) -> None:
    size, leg.leverage = solution.parameters, _MOST_LEVERAGE
    for term in range(size):
        pivot, least = get(address_of(solution.pivot), term)[0], least_pivot(model, solution, term)
        leg.scale[term] = 1 / math.sqrt(pivot) if solution.kept[term] else 0.0
        leg.room[term] = math.inf
        if term and solution.kept[term]:
            # No sum of squares, and so no least pivot, grows by more than 1 + the leverage.
            leg.leverage = min(leg.leverage, pivot / least - 1)
        elif term:
            leg.room[term] = least - max(pivot, 0.0)
        for at in range(0, size * WORD, LANES * WORD):
            lanes.store(_covariance_row(leg, term) + at, lanes.spread(0.0))
        leg.covariance[term, term] = 1.0
    zero_words(address_of(leg.correction), _WIDTH)


@kernel
def _form_terms(leg: Leg, model: Model, basis: Sums, rows: Rows) -> None:
    zero = lanes.spread(0.0)
    _put_term(leg, 0, (lanes.spread(1.0), zero))
    for at in range(model.input_count):
        variable, first = model.inputs[at], 1 + at * model.degree
        origin = lanes.spread(-sums.origin(basis, variable))
        if at == model.timed:
            for lane in range(rows.size):
                time = ints_at(rows.time)[lane]
                whole, fraction = split_time(time)
                leg.terms[first, 0, lane] = math.nan if time == NO_TIME else whole
                leg.terms[first, 1, lane] = fraction
            value = _term(leg, first)
        else:
            column = column_of(rows, variable, sums.inputs_of(basis.shape))
            value = lanes.load_first(column, rows.size, zero), zero
        offset = dd.add(value, (origin, zero))
        _put_term(leg, first, offset)
        for term in range(first + 1, first + model.degree):
            _put_term(leg, term, dd.multiply(_term(leg, term - 1), offset))


@kernel
def _restate(leg: Leg, solution: Solution, rows: Rows, size: int) -> None:
    """Fill in `fitted`, `residual` and the first `size` rows of `left`."""
    zero, basis = lanes.spread(0.0), basis_of(solution)
    for term in range(size):
        left = _combined(leg, _term(leg, term), row_of(solution.inverse, term), term)
        lanes.store(address_of(leg.left) + term * LANES * WORD, left[0])
    height = lanes.spread(sums.origin(basis, sums.inputs_of(basis.shape))), zero
    fitted = _combined(leg, height, address_of(solution.coef), solution.parameters)
    residual = (lanes.load_first(rows.y, rows.size, zero) - fitted[0]) - fitted[1]
    lanes.store(address_of(leg.fitted), fitted[0])
    lanes.store(address_of(leg.residual), residual)


@kernel
def _combined(leg: Leg, total: Pair, factors: int, count: int) -> Pair:
    """`total` plus the first `count` terms, each times its factor."""
    for term in range(count):
        high, low = get(factors, term)
        total = dd.add_product(total, _term(leg, term), (lanes.spread(high), lanes.spread(low)))
    return total


@kernel
def _term(leg: Leg, term: int) -> Pair:
    high = address_of(leg.terms) + 2 * term * LANES * WORD
    return lanes.load(high), lanes.load(high + LANES * WORD)


@kernel
def _put_term(leg: Leg, term: int, value: Pair) -> None:
    high = address_of(leg.terms) + 2 * term * LANES * WORD
    lanes.store(high, value[0])
    lanes.store(high + LANES * WORD, value[1])


@kernel
def _correct(leg: Leg, size: int, weight: float, miss: float) -> None:
    """One step of recursive least squares, for the row at `point`."""
    for first in range(0, size, LANES):
        gain, at = lanes.spread(0.0), first * WORD
        for term in range(size):
            gain = fma(
                lanes.load(_covariance_row(leg, term) + at), lanes.spread(leg.point[term]), gain
            )
        lanes.store(address_of(leg.gain) + at, gain)
    variance = 1 / weight
    for term in range(size):
        variance = fma(leg.gain[term], leg.point[term], variance)
    precision = 1 / variance
    for first in range(0, size, LANES):
        gain, at = lanes.load(address_of(leg.gain) + first * WORD), first * WORD
        _add_scaled(address_of(leg.correction) + at, gain, miss * precision)
        for term in range(size):
            _add_scaled(_covariance_row(leg, term) + at, gain, -leg.gain[term] * precision)


@kernel
def _covariance_row(leg: Leg, term: int) -> int:
    return address_of(leg.covariance) + term * _WIDTH * WORD  # type: ignore[no-any-return]


@kernel
def _add_scaled(target: int, vector: Lanes, factor: float) -> None:
    lanes.store(target, fma(vector, lanes.spread(factor), lanes.load(target)))


compile_entries()
