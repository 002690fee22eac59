"""The best ways to cut a row of cells into 1, 2, 3… stretches, each with a fit of its own.

The squared error of every stretch is tabled, and dynamic programming does the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.values.floats import Floats, Ints
from livefitd.native.jit import entry, kernel
from livefitd.native.memory import WORD, address_of, allocate, floats_at, ints_at

_PIVOT_FLOOR = 1e-11
"""A term is left out of a stretch where so little of it is new: that much may be rounding."""


class Partitions(NamedTuple):
    """Row k is the best with k breaks. Only as many rows exist as are possible."""

    errors: Floats
    """[i, j] is the squared error of the stretch of cells from i up to j."""
    totals: Floats
    edges: Ints
    """From 0 to the number of cells, which then repeats."""
    residuals: Floats
    """The sum of each cell's, under the fit of its stretch."""


def partitions(products: Floats, counts: Ints, fewest: int, most: int) -> Partitions:
    """Of a `Misfit`'s cells, into at most `most` stretches of at least `fewest` samples."""
    cells = len(counts)
    size = products.shape[1]
    by_entry = np.ascontiguousarray(products.reshape(cells, -1).T).reshape(-1)
    errors, best = np.full((cells + 1, cells + 1), np.inf), np.full((most, cells + 1), np.inf)
    work = allocate(np.float64, (size * size + size) * cells)
    _table_errors(by_entry, counts, size, fewest, work.address, errors.reshape(-1))
    _minimise(errors.reshape(-1), cells, best.reshape(-1))
    totals = best[np.isfinite(best[:, -1]), -1]
    edges, residuals = (
        np.full((len(totals), len(totals) + 1), cells),
        np.empty((len(totals), cells)),
    )
    sums = np.ascontiguousarray(products[:, 0]).reshape(-1)
    tables, out = (errors.reshape(-1), best.reshape(-1)), (edges.reshape(-1), residuals.reshape(-1))
    _trace_back(by_entry, sums, cells, work.address, *tables, *out)
    return Partitions(errors, totals, edges, residuals)


@kernel
def _entry(matrices: int, size: int, count: int, i: int, j: int) -> Floats:
    """One entry of so many matrices, which lie side by side so that the loops vectorise."""
    return floats_at(matrices + (i * size + j) * count * WORD)


@kernel
def _eliminate(work: int, size: int, count: int) -> None:
    """Leave the squared error in the last corner, and the multipliers above the diagonal."""
    for j in range(size):
        floor, pivot = _entry(work, size, count, size, j), _entry(work, size, count, j, j)
        for at in range(count):
            floor[at] = _PIVOT_FLOOR * pivot[at]
    for j in range(size - 1):
        floor, pivot = _entry(work, size, count, size, j), _entry(work, size, count, j, j)
        for i in range(j + 1, size):
            share, shared = _entry(work, size, count, j, i), _entry(work, size, count, i, j)
            for at in range(count):
                share[at] = shared[at] / pivot[at] if pivot[at] > floor[at] else 0.0
            for k in range(j + 1, i + 1):
                target, other = _entry(work, size, count, i, k), _entry(work, size, count, k, j)
                for at in range(count):
                    target[at] -= share[at] * other[at]


@entry
def _table_errors(
    products: Floats, counts: Ints, size: int, fewest: int, work: int, errors: Floats
) -> None:
    cells = len(counts)
    for start in range(cells):
        count = cells - start
        for i in range(size):
            for j in range(i + 1):
                each, total = _entry(address_of(products), size, cells, i, j), 0.0
                running = _entry(work, size, count, i, j)
                for at in range(count):
                    running[at] = total = total + each[start + at]
        _eliminate(work, size, count)
        found, samples = _entry(work, size, count, size - 1, size - 1), 0
        out = floats_at(address_of(errors) + (start * (cells + 2) + 1) * WORD)
        for at in range(count):
            samples += counts[start + at]
            out[at] = max(found[at], 0.0) if samples >= fewest else math.inf


@entry
def _minimise(errors: Floats, cells: int, best: Floats) -> None:
    """best[k, j] becomes the least error of the cells up to j, with k breaks."""
    width = cells + 1
    for stop in range(width):
        floats_at(address_of(best))[stop] = errors[stop]
    for breaks in range(1, len(best) // width):
        for start in range(breaks, cells):
            before = best[(breaks - 1) * width + start]
            least = floats_at(address_of(best) + (breaks * width + start) * WORD)
            added = floats_at(address_of(errors) + (start * width + start) * WORD)
            for at in range(width - start):
                total = before + added[at]
                least[at] = total if total < least[at] else least[at]


@entry
def _trace_back(
    products: Floats,
    sums: Floats,
    cells: int,
    work: int,
    errors: Floats,
    best: Floats,
    edges: Ints,
    residuals: Floats,
) -> None:
    width, rows = cells + 1, len(residuals) // cells
    for row in range(rows):
        stop = cells
        for breaks in range(row, -1, -1):
            start = stop - 1 if breaks else 0
            while start and (
                best[(breaks - 1) * width + start] + errors[start * width + stop]
                > best[breaks * width + stop]
            ):
                start -= 1
            ints_at(address_of(edges))[row * (rows + 1) + breaks] = start
            out = floats_at(address_of(residuals) + row * cells * WORD)
            _sum_residuals(products, sums, cells, start, stop, work, out)
            stop = start


@kernel
def _sum_residuals(
    products: Floats, sums: Floats, cells: int, start: int, stop: int, work: int, out: Floats
) -> None:
    size, matrix = len(sums) // cells, floats_at(work)
    for place in range(size * size):
        total = 0.0
        for at in range(start, stop):
            total += products[place * cells + at]
        matrix[place] = total
    _eliminate(work, size, 1)
    form = floats_at(work + size * size * WORD)  # a residual is form · [terms…, y]
    form[size - 1] = 1.0
    for j in range(size - 2, -1, -1):
        form[j] = 0.0
        for i in range(j + 1, size):
            form[j] -= matrix[j * size + i] * form[i]
    for at in range(start, stop):
        out[at] = 0.0
        for j in range(size):
            out[at] += form[j] * sums[at * size + j]
