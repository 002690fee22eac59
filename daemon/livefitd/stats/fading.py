"""Sums that forget: each sample's weight halves with every half-life of age.

Time is cut into periods of one half-life. A sample's weight is a function of its place in its
period, times a power of two for the periods since. Ageing therefore scales the sums exactly, and
the result does not depend on the order or the batches in which samples came.
"""

import math
from typing import Annotated

from livefit.values.floats import Floats
from livefitd.native import lanes
from livefitd.native.jit import kernel
from livefitd.native.lanes import LANES, fma
from livefitd.native.memory import (
    WORD,
    address_of,
    dtype_of,
    floats_at,
    ints_at,
    struct_at,
    zero_words,
)
from livefitd.stats import dd, sums
from livefitd.stats.accumulate import CHUNK_ROWS, Tiles, add_rows, add_to_biased
from livefitd.stats.order import count_before
from livefitd.stats.rows import Rows, part, reweighted
from livefitd.stats.solve import get, put
from livefitd.stats.sums import Sums, sums_at

_FORGOTTEN_PERIODS = 780  # any older, and a weight's low word could underflow
_EXP_SERIES = tuple(math.log(2) ** power / math.factorial(power) for power in range(13, -1, -1))


class Fading:
    """Its `Sums` follow it in memory."""

    period: int
    """The period that the weights are relative to."""
    masses: Annotated[Floats, 4]
    """Two pairs: the sum of the fading factors, and the sum of their squares."""


fading_at = struct_at(Fading)
HEADER_BYTES = dtype_of(Fading).itemsize


@kernel
def sums_of(fading: Fading) -> Sums:
    return sums_at(address_of(fading) + HEADER_BYTES)


@kernel
def clear(fading: Fading, shape: int) -> None:
    zero_words(address_of(fading), HEADER_BYTES // WORD)
    sums.clear(sums_of(fading), shape)


@kernel
def mass(fading: Fading) -> float:
    return fading.masses[0]  # type: ignore[no-any-return]


@kernel
def effective_count(fading: Fading) -> float:
    """Kish's effective sample size."""
    return mass(fading) ** 2 / fading.masses[2] if fading.masses[2] > 0 else 0.0


@kernel
def _halvings(periods: int) -> float:
    return math.ldexp(1.0, -periods) if periods < _FORGOTTEN_PERIODS else 0.0


@kernel
def _within_period(elapsed: int, half_life: int) -> float:
    """2 to the power (elapsed / half_life − ½), as a series because that vectorises."""
    exponent, value = elapsed / half_life - 0.5, 0.0
    for coefficient in _EXP_SERIES:
        value = fma(value, exponent, coefficient)
    return value


@kernel
def factor(fading: Fading, time: int, half_life: int) -> float:
    period, elapsed = divmod(time, half_life)
    return _halvings(fading.period - period) * _within_period(elapsed, half_life)


@kernel
def write_factors(fading: Fading, rows: Rows, half_life: int, out: Floats) -> None:
    """The fading factors of rows that are in time order."""
    times, start = ints_at(rows.time), 0
    while start < rows.size:
        period = times[start] // half_life
        begins, base = period * half_life, _halvings(fading.period - period)
        size = count_before(rows.time + start * WORD, rows.size - start, begins + half_life)
        some_times = ints_at(rows.time + start * WORD)
        some_out = floats_at(address_of(out) + start * WORD)
        for at in range(size):
            some_out[at] = base * _within_period(some_times[at] - begins, half_life)
        start += size


@kernel
def apply_weights(rows: Rows, factors: Floats) -> Rows:
    for at in range(rows.size if rows.weight else 0):
        factors[at] *= floats_at(rows.weight)[at]
    return reweighted(rows, address_of(factors))


@kernel
def add_fading_rows(fading: Fading, rows: Rows, half_life: int, tiles: Tiles) -> None:
    """Add rows that are in time order."""
    _advance(fading, ints_at(rows.time)[rows.size - 1] // half_life)
    for start in range(0, rows.size, CHUNK_ROWS):
        chunk = part(rows, start, CHUNK_ROWS)
        write_factors(fading, chunk, half_life, tiles.weights)
        _add_masses(fading, address_of(tiles.weights), chunk.size)
        add_rows(sums_of(fading), apply_weights(chunk, tiles.weights), tiles)


@kernel
def merge(target: Fading, source: Fading) -> None:
    """Add `source` to `target`. It changes `source`, so pass a copy of a stored one."""
    if sums_of(source).count:
        _advance(target, source.period)
        _advance(source, target.period)
        for at in range(2):
            total = dd.add(get(address_of(target.masses), at), get(address_of(source.masses), at))
            put(address_of(target.masses), at, total)
        sums.merge(sums_of(target), sums_of(source))


@kernel
def _advance(fading: Fading, period: int) -> None:
    if sums_of(fading).count == 0:
        fading.period = period
    elif period > fading.period:
        scale = _halvings(period - fading.period)
        sums.scale(sums_of(fading), scale)
        for at in range(4):
            fading.masses[at] *= scale if at < 2 else scale * scale
        fading.period = period


@kernel
def _add_masses(fading: Fading, factors: int, size: int) -> None:
    """Summed with a biased accumulator, like the products, so that batching leaves no trace."""
    zero, bias = lanes.spread(0.0), lanes.spread(8.0 * size)
    for power in range(2):
        high, low = bias, zero
        for at in range(0, size, LANES):
            value = lanes.load_first(factors + at * WORD, size - at, zero)
            other = value if power else lanes.spread(1.0)
            high, rounded_away = add_to_biased(high, value, other)
            low = low + rounded_away
        added = dd.exact_sum(lanes.total(high - bias), lanes.total(low))
        put(address_of(fading.masses), power, dd.add(get(address_of(fading.masses), power), added))
