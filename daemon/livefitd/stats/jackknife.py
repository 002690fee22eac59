"""Errors that allow for correlated noise: refit without each of six contiguous blocks.

Neighbouring samples share their noise, but long blocks hardly do. The spread of the six refits
therefore measures the error, with five degrees of freedom.
"""

import math
from typing import Annotated

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, address_of, copy_bytes, struct_at
from livefitd.stats import dd, sums
from livefitd.stats.estimate import BLOCK_COUNT, Result, add_error_direction
from livefitd.stats.solve import BLOCKS, DEMING, Model, Solution, get, put, row_of, solve
from livefitd.stats.solvers import deming
from livefitd.stats.sums import MAX_BYTES, MAX_COLUMNS, MAX_WORDS, Sums, sums_at

ENOUGH_SAMPLES = 30
"""From this many samples on, and five for each parameter, block errors can be the default."""
FEWEST_BLOCKS = 3
_TRACE = 2.0**-30
_UNKNOWN_MEMORY = 0.9  # the correlation that is assumed where no rows show it
_DILUTION = BLOCK_COUNT / (BLOCK_COUNT - 1)  # of one refit's displacement, in the spread of all


class Blocks:
    uneven: int
    """1 if one bucket holds so many samples that the other blocks had to be smaller."""
    sums: Annotated[Floats, (BLOCK_COUNT, MAX_WORDS)]
    whole: Annotated[Floats, MAX_WORDS]
    rest: Annotated[Floats, MAX_WORDS]
    shares: Annotated[Floats, BLOCK_COUNT]
    """Of the weight, for the block that each refit lacks."""
    refits: Annotated[Floats, (BLOCK_COUNT, 2 * MAX_COLUMNS)]


blocks_at = struct_at(Blocks)


@kernel
def block(blocks: Blocks, at: int) -> Sums:
    assert 0 <= at < BLOCK_COUNT
    return sums_at(address_of(blocks.sums) + at * MAX_BYTES)


@kernel
def refit_without_blocks(
    total: Sums, blocks: Blocks, model: Model, solution: Solution, refit: Solution, result: Result
) -> int:
    """Returns how many refits there are, or 0 if one fails."""
    whole, rest = sums_at(address_of(blocks.whole)), sums_at(address_of(blocks.rest))
    sums.copy(whole, total)
    sums.scale(whole, 0.0)
    for at in range(BLOCK_COUNT):
        for variable in range(sums.inputs_of(total.shape) + 1):
            sums.move_origin(block(blocks, at), variable, sums.origin(total, variable))
        sums.add_products(whole, block(blocks, at), 1.0)
    used = 0
    for at in range(BLOCK_COUNT):
        if sums.weight(block(blocks, at)) > 0:
            # The only subtraction of sums. Its rounding is far below the errors that it measures.
            sums.copy(rest, whole)
            sums.add_products(rest, block(blocks, at), -1.0)
            solve(rest, model, refit)
            if refit.rank < solution.rank and model.method != DEMING:
                _refit_with_a_trace(rest, block(blocks, at), model, solution, refit, result)
            if refit.rank != solution.rank or refit.raw != solution.raw:
                return 0
            if model.method == DEMING and not deming.tilt(model, refit):
                return 0
            blocks.shares[used] = sums.weight(block(blocks, at)) / sums.weight(whole)
            size = 2 * WORD * refit.parameters
            copy_bytes(row_of(blocks.refits, used), address_of(refit.coef), size)
            used += 1
    return used


@kernel
def _refit_with_a_trace(
    rest: Sums, lone: Sums, model: Model, solution: Solution, refit: Solution, result: Result
) -> None:
    """For a block that alone determines some terms, such as a rare event.

    A trace of it settles those terms and moves no other. No refit can show their own noise, so
    they are displaced by their classic error, widened as for a mean of correlated samples.
    """
    sums.scale(rest, 1 / _TRACE)
    sums.add_products(rest, lone, 1.0)
    sums.scale(rest, _TRACE)
    solve(rest, model, refit)
    memory = min(max(result.autocorrelation, 0.0), 0.999)
    memory = _UNKNOWN_MEMORY if math.isnan(result.autocorrelation) else memory
    variance = solution.sse / result.dof * (1 + memory) / (1 - memory)
    coef = address_of(refit.coef)
    for term in range(refit.parameters):
        pivot = get(address_of(refit.pivot), term)[0]
        if refit.kept[term] and pivot < 1e3 * _TRACE * get(address_of(solution.pivot), term)[0]:
            length = _DILUTION * math.sqrt(variance * _TRACE / pivot), 0.0
            for at in range(term + 1):
                put(
                    coef,
                    at,
                    dd.add_product(get(coef, at), length, get(row_of(refit.inverse, term), at)),
                )


@kernel
def block_errors(
    blocks: Blocks,
    used: int,
    inflation: float,
    model: Model,
    solution: Solution,
    result: Result,
    details: int,
) -> None:
    """Write the errors of `solution` from the spread of so many refits."""
    _centre(blocks, used, solution)
    for at in range(used):
        # The smaller a block, the less its absence moves the fit.
        others = 1 / blocks.shares[at] - 1 if blocks.uneven else used - 1.0
        length = inflation * math.sqrt(others / used) if solution.sse > 0 else 0.0
        add_error_direction(row_of(blocks.refits, at), length, model, solution, result, details)
    result.errors, result.error_dof = BLOCKS, min(used - 1, result.dof)


@kernel
def _centre(blocks: Blocks, used: int, solution: Solution) -> None:
    for parameter in range(solution.parameters):
        total = dd.ZERO
        for at in range(used):
            total = dd.add(total, get(row_of(blocks.refits, at), parameter))
        mean = dd.divide(total, (float(used), 0.0))
        centre = get(address_of(solution.coef), parameter) if blocks.uneven else mean
        for at in range(used):
            refit = row_of(blocks.refits, at)
            put(refit, parameter, dd.add(get(refit, parameter), dd.negate(centre)))
