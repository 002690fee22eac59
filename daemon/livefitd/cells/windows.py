"""Fits of windows that slide over cells, each in constant time and with nothing subtracted.

Two stacks meet at a pivot. A cell before it holds the sums from itself up to the pivot, and `back`
holds those after it, so a window is one merge of the two.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Floats, Ints
from livefitd.native.jit import entry, kernel, long
from livefitd.native.memory import WORD, address_of, allocate, dtype_of
from livefitd.stats import sums
from livefitd.stats.choices import Plan
from livefitd.stats.estimate import Result, classic_errors, estimate, result_at
from livefitd.stats.solve import Solution, model_at, solution_at
from livefitd.stats.sums import Sums, sums_at

_RESULT_BYTES = dtype_of(Result).itemsize


def fit_windows(
    cells: Floats, starts: Ints, stops: Ints, plan: Plan
) -> tuple[NDArray[Any], Floats]:
    """A `Result` and its details, with classic errors, for each range of cells.

    Neither `starts` nor `stops` may fall. The cells are overwritten.
    """
    results = allocate(dtype_of(Result), len(starts))
    details = allocate(np.float64, (len(starts), plan.detail_rows, len(plan.terms)))
    spare = allocate(np.float64, 3 * cells.shape[1])
    solution = allocate(dtype_of(Solution))  # its own, since a long query may run beside this one
    scratch = spare.address, solution.address
    out = results.address, details.address, plan.detail_rows * len(plan.terms) * WORD
    _slide(cells.reshape(-1), starts, stops, plan.model.address, *scratch, *out)
    return results.array, details.array


@kernel
def _add(target: Sums, source: Sums, spare: Sums) -> None:
    sums.copy(spare, source)
    sums.merge(target, spare)


@entry
@long
def _slide(
    cells: Floats,
    starts: Ints,
    stops: Ints,
    model_address: int,
    scratch: int,
    solution_address: int,
    results: int,
    details: int,
    detail_bytes: int,
) -> None:
    model, solution = model_at(model_address), solution_at(solution_address)
    first = address_of(cells)
    shape = sums_at(first).shape
    size = sums.size_bytes(shape)
    back, total, spare = sums_at(scratch), sums_at(scratch + size), sums_at(scratch + 2 * size)
    sums.clear(back, shape)
    pivot = reached = 0
    for window in range(len(starts)):
        start, stop = starts[window], stops[window]
        assert 0 <= start < stop and reached <= stop and stop * size <= len(cells) * WORD
        if start > pivot:
            for at in range(stop - 1, start, -1):
                _add(sums_at(first + (at - 1) * size), sums_at(first + at * size), spare)
            sums.clear(back, shape)
            pivot = reached = stop
        for at in range(reached, stop):
            _add(back, sums_at(first + at * size), spare)
        reached = stop
        sums.copy(total, back)
        if start < pivot:
            _add(total, sums_at(first + start * size), spare)
        result, out = result_at(results + window * _RESULT_BYTES), details + window * detail_bytes
        count = float(total.count)
        if estimate(total, count, count, model, solution, result, out):
            classic_errors(math.sqrt(result.sse / result.dof), model, solution, result, out)
