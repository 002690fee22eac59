"""The one path of every fit: span → rows and buckets → sums → solution → result."""

import math

import numpy as np
from numpy.typing import NDArray

from livefitd.engine.layout import (
    Pool,
    Stream,
    bucket,
    faded_total,
    pool_at,
    row_time,
    rows_between,
    stream_in,
    total_of,
)
from livefitd.engine.spans import (
    ANSWERED,
    NEEDS_ROWS,
    SELECTION_BYTES,
    Selection,
    omit_ties,
    select,
    selection_at,
    span_at,
)
from livefitd.engine.summing import add_stored, selected_count, sum_blocks
from livefitd.engine.tracing import narrow_to_run
from livefitd.native.jit import entry, kernel
from livefitd.native.memory import WORD, copy_bytes, dtype_of, release, resize
from livefitd.stats import fading, huber, sums
from livefitd.stats.accumulate import tiles_at
from livefitd.stats.estimate import (
    BLOCK_COUNT,
    REFUSED,
    Result,
    begin,
    classic_errors,
    estimate,
    result_at,
)
from livefitd.stats.huber import Huber
from livefitd.stats.jackknife import ENOUGH_SAMPLES, block, block_errors, blocks_at
from livefitd.stats.rows import reweighted
from livefitd.stats.solve import AUTOMATIC, BLOCKS, Model, model_at, solution_at, solve
from livefitd.stats.sums import sums_at

_RESULT_BYTES = dtype_of(Result).itemsize
_TRACELESS_HALF_LIVES = 200  # 1e-60, which even a lever of decades cannot lift into a digit


@entry
def select_spans(
    pool_address: int, slots: NDArray[np.int32], span_address: int, selections: int
) -> None:
    """Where a span falls on each of these settled streams."""
    pool, span = pool_at(pool_address), span_at(span_address)
    for at in range(len(slots)):
        stream, found = stream_in(pool, slots[at]), selection_at(selections + at * SELECTION_BYTES)
        select(stream, span, found)
        if span.run and found.refusal == ANSWERED:
            narrow_to_run(pool, stream, found)


@entry
def fit_selections(
    pool_address: int,
    slots: NDArray[np.int32],
    whole: bool,
    model_address: int,
    selections: int,
    results: int,
    details: int,
    detail_bytes: int,
    weights: int,
) -> None:
    """Fit what `select_spans` found. A robust fit copies its weights to `weights`, if given."""
    pool, model = pool_at(pool_address), model_at(model_address)
    solution = solution_at(pool.solution)
    for at in range(len(slots)):
        stream, found = stream_in(pool, slots[at]), selection_at(selections + at * SELECTION_BYTES)
        result, out = result_at(results + at * _RESULT_BYTES), details + at * detail_bytes
        if model.robust and (found.stop_bucket > found.first_bucket or found.omitted):
            found.refusal = NEEDS_ROWS
        if found.refusal != ANSWERED:
            begin(result, REFUSED)
            continue
        omit_ties(stream, found)
        mass, effective = _sum_selection(pool, stream, found, whole, model)
        if not estimate(sums_at(pool.total), mass, effective, model, solution, result, out):
            continue
        if not model.robust:
            _write_errors(pool, model, math.sqrt(result.sse / result.dof), 1.0, result, out)
            continue
        robust = _reweigh(pool, stream, found, model, weights)
        if estimate(sums_at(pool.total), mass, effective, model, solution, result, out):
            found.discounted = robust.discounted
            result.sigma = robust.scale if result.dof > 0 else math.nan
            _write_errors(pool, model, robust.noise, robust.inflation, result, out)


@kernel
def _sum_selection(
    pool: Pool, stream: Stream, found: Selection, whole: bool, model: Model
) -> tuple[float, float]:
    """Fill the pool's total, and its blocks if needed. Returns the mass and the effective count."""
    total = sums_at(pool.total)
    count = total_of(stream).count - found.unset if whole else selected_count(stream, found)
    fades = whole and count > 0 and stream.half_life > 0 and not model.robust
    mass, effective = _copy_faded_total(pool, stream) if fades else (float(count), float(count))
    mass, effective = min(mass, count), min(effective, count)
    in_totals = whole and (found.unset == 0 or (fades and _unset_have_faded(stream, found)))
    block_count = BLOCK_COUNT if _wants_blocks(model, effective) and not model.robust else 1
    if count and (block_count > 1 or not in_totals):
        rows = rows_between(stream, found.first_row, found.stop_row)
        sum_blocks(pool, stream, found, rows, block_count, fades)
    if not in_totals:
        sums.clear(total, stream.shape)
        for at in range(block_count if count else 0):
            add_stored(pool, total, block(blocks_at(pool.blocks), at), 1.0)
    elif not fades:
        sums.copy(total, total_of(stream))
    elif found.unset:
        total.count, total.first = count, found.start
    return mass, effective


@kernel
def _unset_have_faded(stream: Stream, found: Selection) -> bool:
    """Whether the fading sums hold no trace of the samples from an unset clock."""
    row = found.first_row - 1
    last = (
        row_time(stream, row) if row >= stream.head else bucket(stream, found.first_bucket - 1).last
    )
    return (found.newest - last) // stream.half_life > _TRACELESS_HALF_LIVES


@kernel
def _reweigh(pool: Pool, stream: Stream, found: Selection, model: Model, weights: int) -> Huber:
    """Turn the pool's total and blocks into robust ones, keeping the plain solution for errors."""
    total, rows = sums_at(pool.total), rows_between(stream, found.first_row, found.stop_row)
    solve(total, model, solution_at(pool.plain))
    scratch = resize(0, huber.SCRATCH_COLUMNS * rows.size * WORD)
    solution, tiles = solution_at(pool.solution), tiles_at(pool.tiles)
    robust = huber.reweigh(total, rows, scratch, model, solution, tiles)
    if _wants_blocks(model, float(rows.size)):
        sum_blocks(pool, stream, found, reweighted(rows, scratch), BLOCK_COUNT, False)
    if weights:
        copy_bytes(weights, scratch, rows.size * WORD)
    release(scratch)
    return robust


@kernel
def _write_errors(
    pool: Pool, model: Model, noise: float, inflation: float, result: Result, details: int
) -> None:
    total, blocks = sums_at(pool.total), blocks_at(pool.blocks)
    solution, refit = solution_at(pool.solution), solution_at(pool.refit)
    in_blocks = _wants_blocks(model, result.n_effective)
    if in_blocks and block_errors(
        total, blocks, inflation, model, solution, refit, result, details
    ):
        return
    if model.errors == BLOCKS:
        result.errors = BLOCKS  # asked for, but these data do not determine them
    else:
        plain = solution_at(pool.plain) if model.robust else solution
        classic_errors(noise, model, plain, result, details)


@kernel
def _wants_blocks(model: Model, samples: float) -> bool:
    enough = max(ENOUGH_SAMPLES, 5 * (1 + model.input_count * model.degree))
    by_default = model.errors == AUTOMATIC and model.trend and samples >= enough
    return model.errors == BLOCKS or by_default


@kernel
def _copy_faded_total(pool: Pool, stream: Stream) -> tuple[float, float]:
    """Give the newest sample its full weight. Returns the mass and the effective count."""
    faded, total = faded_total(stream), sums_at(pool.total)
    newest = fading.factor(faded, fading.sums_of(faded).last, stream.half_life)
    sums.copy(total, fading.sums_of(faded))
    sums.scale(total, 1 / newest)
    return fading.mass(faded) / newest, fading.effective_count(faded)
