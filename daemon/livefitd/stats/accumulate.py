"""Turns rows into sums. This is the loop that every sample passes through."""

import math
from typing import Annotated

from livefit.values.floats import Floats
from livefitd.native import lanes
from livefitd.native.jit import kernel
from livefitd.native.lanes import LANES, Lanes, fma
from livefitd.native.memory import WORD, address_of, floats_at, ints_at, struct_at
from livefitd.stats import dd, sums
from livefitd.stats.dd import Pair
from livefitd.stats.rows import Rows, column_of, part, split_time, time_range
from livefitd.stats.sums import MAX_COLUMNS, MAX_WORDS, Sums, sums_at

CHUNK_ROWS = 8192
"""Rows that share one origin."""
_BLOCK_ROWS = 512
"""Rows whose terms are formed together, so that they stay in cache."""
_TILE_WORDS = 2 * _BLOCK_ROWS


class Tiles:
    """Scratch space for `add_rows`."""

    terms: Annotated[Floats, (MAX_COLUMNS, _TILE_WORDS)]
    """For each column, a vector of high words and a vector of low words, in turn."""
    weighted: Annotated[Floats, _TILE_WORDS]
    time: Annotated[Floats, (2, CHUNK_ROWS)]
    weights: Annotated[Floats, CHUNK_ROWS]
    """For callers that make their own weights, a chunk at a time."""
    norms: Annotated[Floats, MAX_COLUMNS]
    chunk: Annotated[Floats, MAX_WORDS]


tiles_at = struct_at(Tiles)


@kernel
def add_rows(target: Sums, rows: Rows, tiles: Tiles) -> None:
    chunk = sums_at(address_of(tiles.chunk))
    for start in range(0, rows.size, CHUNK_ROWS):
        sums.clear(chunk, target.shape)
        _sum_chunk(chunk, part(rows, start, CHUNK_ROWS), tiles)
        sums.merge(target, chunk)


@kernel
def _sum_chunk(chunk: Sums, rows: Rows, tiles: Tiles) -> None:
    chunk.count = rows.size
    if rows.time:
        chunk.first, chunk.last = time_range(rows)
    inputs = sums.inputs_of(chunk.shape)
    if rows.columns < inputs:
        for at in range(rows.size):
            tiles.time[0, at], tiles.time[1, at] = split_time(ints_at(rows.time)[at])
    for variable in range(inputs + 1):
        values, fractions = _source(rows, tiles, variable, inputs)
        centre = _centre(values, rows.weight, rows.size)
        if fractions:
            centre += _centre(fractions, rows.weight, rows.size)
        sums.set_origin(chunk, variable, centre)
    for start in range(0, rows.size, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, rows.size - start)
        _form_terms(chunk, rows, start, size, tiles)
        _add_block(chunk, part(rows, start, size), tiles)


@kernel
def _add_block(chunk: Sums, rows: Rows, tiles: Tiles) -> None:
    terms = address_of(tiles.terms)
    for i in range(sums.columns_of(chunk.shape)):
        left = address_of(tiles.weighted) if rows.weight else _tile(terms, i)
        if rows.weight:
            _weigh(left, _tile(terms, i), rows.weight, rows.size)
        tiles.norms[i] = _norm(left, _tile(terms, i), rows.size)
        for j in range(i + 1):
            value = _dot(left, _tile(terms, j), rows.size, tiles.norms[i] * tiles.norms[j])
            sums.set_product(chunk, i, j, dd.add(sums.product(chunk, i, j), value))


@kernel
def _source(rows: Rows, tiles: Tiles, variable: int, inputs: int) -> tuple[int, int]:
    """The addresses of a variable's values and, for time, of their fractions."""
    column = column_of(rows, variable, inputs)
    if column:
        return column, 0
    return address_of(tiles.time), address_of(tiles.time) + CHUNK_ROWS * WORD


@kernel
def _tile(tiles: int, column: int) -> int:
    return tiles + column * _TILE_WORDS * WORD


@kernel
def _centre(values: int, weights: int, size: int) -> float:
    """The weighted mean, roughly; but exactly the value of a constant column."""
    first: float = floats_at(values)[0]
    zero, firsts = lanes.spread(0.0), lanes.spread(first)
    total, mass, spread = zero, zero, zero
    # With equal weights a sample will do: a far row that it misses also widens the spread.
    for at in range(0, size, LANES if weights else LANES * (1 + size // 1024)):
        value = lanes.load_first(values + at * WORD, size - at, firsts)
        ones = lanes.ones_first(size - at)
        weight = lanes.load_first(weights + at * WORD, size - at, zero) if weights else ones
        total, mass = fma(weight, value, total), mass + weight
        spread = fma(value - firsts, value - firsts, spread)
    if lanes.total(spread) == 0 or lanes.total(mass) == 0:
        return first
    return lanes.total(total) / lanes.total(mass)  # type: ignore[no-any-return]


@kernel
def _form_terms(chunk: Sums, rows: Rows, start: int, size: int, tiles: Tiles) -> None:
    """Fill the tiles with 1, the powers of x − origin, and y − origin. Spare lanes hold 0."""
    terms, zero, inputs = address_of(tiles.terms), lanes.spread(0.0), sums.inputs_of(chunk.shape)
    for at in range(0, size, LANES):
        _store_pair(terms, at, (lanes.ones_first(size - at), zero))
    for variable in range(inputs + 1):
        high, low = _source(rows, tiles, variable, inputs)
        centre, column = sums.origin(chunk, variable), sums.first_column(chunk.shape, variable)
        origin, first = lanes.spread(centre), _tile(terms, column)
        for at in range(0, size, LANES):
            value = lanes.load_first(high + (start + at) * WORD, size - at, origin)
            offset = dd.exact_sum(value, -origin)
            if low:
                fraction = lanes.load_first(low + (start + at) * WORD, size - at, zero)
                offset = dd.add(offset, (fraction, zero))
            _store_pair(first, at, offset)
        for power in range(1, sums.powers_of(chunk.shape, variable)):
            for at in range(0, size, LANES):
                lower = _load_pair(_tile(first, power - 1), at)
                _store_pair(_tile(first, power), at, dd.multiply(lower, _load_pair(first, at)))


@kernel
def _load_pair(tile: int, at: int) -> Pair:
    return lanes.load(tile + 2 * at * WORD), lanes.load(tile + (2 * at + LANES) * WORD)


@kernel
def _store_pair(tile: int, at: int, value: Pair) -> None:
    lanes.store(tile + 2 * at * WORD, value[0])
    lanes.store(tile + (2 * at + LANES) * WORD, value[1])


@kernel
def _weigh(target: int, source: int, weights: int, size: int) -> None:
    zero = lanes.spread(0.0)
    for at in range(0, size, LANES):
        weight = lanes.load_first(weights + at * WORD, size - at, zero)
        _store_pair(target, at, dd.multiply(_load_pair(source, at), (weight, zero)))


@kernel
def _norm(weighted: int, plain: int, size: int) -> float:
    total = lanes.spread(0.0)
    for at in range(0, size, LANES):
        total = fma(_load_pair(weighted, at)[0], _load_pair(plain, at)[0], total)
    return math.sqrt(lanes.total(total))


@kernel
def _dot(left: int, right: int, size: int, bound: float) -> Pair:
    """The sum of products, given a bound on the sum of their magnitudes.

    The accumulator starts at four times the bound, so it never halves or doubles. The change that
    each product makes to it is then exact, and one more fma gives what was rounded away. All the
    lanes hold multiples of one unit, so their total is exact too.
    """
    bias = lanes.spread(4.0 * bound)
    high, low, cross = bias, lanes.spread(0.0), lanes.spread(0.0)
    for at in range(0, size, LANES):
        a, b = _load_pair(left, at), _load_pair(right, at)
        high, rounded_away = add_to_biased(high, a[0], b[0])
        low, cross = low + rounded_away, cross + fma(a[0], b[1], a[1] * b[0])
    return dd.exact_sum(lanes.total(high - bias), lanes.total(low + cross))


@kernel
def add_to_biased(total: Lanes, a: Lanes, b: Lanes) -> Pair:
    grown = fma(a, b, total)
    return grown, fma(a, b, total - grown)
