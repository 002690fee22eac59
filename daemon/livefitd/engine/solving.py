"""The one path of every fit: span → rows and buckets → sums → solution → result."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefitd.engine.correlation import count_blocks, may_use_blocks
from livefitd.engine.layout import (
    Pool,
    Stream,
    bucket,
    faded_total,
    pool_at,
    row_columns,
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
from livefitd.native.jit import entry, kernel, long
from livefitd.native.memory import WORD, copy_bytes, dtype_of, floats_at, prefetch, release, resize
from livefitd.stats import fading, jackknife, sums
from livefitd.stats.accumulate import tiles_at
from livefitd.stats.estimate import (
    BLOCK_COUNT,
    REFUSED,
    Result,
    add_error_direction,
    begin,
    classic_errors,
    estimate,
    report,
    result_at,
)
from livefitd.stats.jackknife import FEWEST_BLOCKS, block, block_errors, blocks_at
from livefitd.stats.rows import Rows, reweighted
from livefitd.stats.solve import (
    BLOCKS,
    CLASSIC,
    HUBER,
    QUANTILE,
    Model,
    model_at,
    on_rows,
    row_of,
    solution_at,
    solve,
)
from livefitd.stats.solvers import huber, quantile, quantile_errors
from livefitd.stats.solvers.tableau import open_tableau, tableau_at
from livefitd.stats.sums import sums_at

_RESULT_BYTES = dtype_of(Result).itemsize
_LINE_BYTES = 64
_PREFETCHED_ROWS, _PREFETCHED_COLUMNS = 128, 4  # beyond these, the processor sees the pattern
_TRACELESS_HALF_LIVES = 200  # 1e-60, which even a lever of decades cannot lift into a digit


class _Fit(NamedTuple):
    """One stream's least-squares fit, from which its method and its errors go on."""

    stream: Stream
    found: Selection
    rows: Rows
    whole: bool
    fades: bool
    mass: float
    model: Model
    result: Result
    details: int


@entry
@long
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
@long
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
    for at in range(len(slots)):
        stream, found = stream_in(pool, slots[at]), selection_at(selections + at * SELECTION_BYTES)
        result, out = result_at(results + at * _RESULT_BYTES), details + at * detail_bytes
        if at + 1 < len(slots):
            _prefetch(stream_in(pool, slots[at + 1]))
        if on_rows(model) and (found.stop_bucket > found.first_bucket or found.omitted):
            found.refusal = NEEDS_ROWS
        if found.refusal != ANSWERED:
            begin(result, REFUSED)
            continue
        omit_ties(stream, found)
        fades = whole and stream.half_life > 0 and model.method != HUBER
        mass, effective = _sum_selection(pool, stream, found, whole, fades, model)
        total, solution = sums_at(pool.total), solution_at(pool.solution)
        if not estimate(total, mass, effective, model, solution, result, out):
            continue
        rows = rows_between(stream, found.first_row, found.stop_row)
        fit = _Fit(stream, found, rows, whole, fades, mass, model, result, out)
        if model.method == HUBER:
            _finish_robust(pool, fit, weights)
        elif model.method == QUANTILE:
            _finish_quantile(pool, fit)
        elif not _block_errors(pool, fit, rows, 1.0, 0):
            classic_errors(math.sqrt(result.sse / result.dof), model, solution, result, out)


@kernel
def _prefetch(stream: Stream) -> None:
    """In a fleet of small streams, waiting for each one's memory took a quarter of the time."""
    for at in range(0, sums.size_bytes(sums.shape_of(1, 1)), _LINE_BYTES):
        prefetch(stream.totals + at)
    size = min(stream.end - stream.head, _PREFETCHED_ROWS) * WORD
    for column in range(1 - stream.timed, min(row_columns(stream), _PREFETCHED_COLUMNS)):
        start = stream.rows + (column * stream.capacity + stream.head) * WORD
        for at in range(0, size, _LINE_BYTES):
            prefetch(start + at)


@kernel
def _finish_robust(pool: Pool, fit: _Fit, weights: int) -> None:
    rows, model, result = fit.rows, fit.model, fit.result
    total, solution = sums_at(pool.total), solution_at(pool.solution)
    plain = solution_at(pool.plain)
    solve(total, model, plain)
    scratch = resize(0, huber.SCRATCH_COLUMNS * rows.size * WORD)
    robust = huber.reweigh(total, rows, scratch, model, solution, tiles_at(pool.tiles))
    if weights:
        copy_bytes(weights, scratch, rows.size * WORD)
    if estimate(total, fit.mass, result.n_effective, model, solution, result, fit.details):
        fit.found.discounted = robust.discounted
        result.sigma = robust.scale if result.dof > 0 else math.nan
        if not _block_errors(pool, fit, reweighted(rows, scratch), robust.inflation, 0):
            classic_errors(robust.noise, model, plain, result, fit.details)
    release(scratch)


@kernel
def _finish_quantile(pool: Pool, fit: _Fit) -> None:
    rows, model, result, solution = fit.rows, fit.model, fit.result, solution_at(pool.solution)
    scratch = resize(0, rows.size * WORD) if fit.fades else 0
    table = open_tableau(_faded(fit.stream, rows, scratch) if fit.fades else rows, model, solution)
    quantile.minimise(tableau_at(table), rows, model, solution)
    report(sums_at(pool.total), fit.mass, model, solution, result, fit.details)
    dof = quantile_errors.measure_density(tableau_at(table), model, result.n_effective)
    if not dof > 0:  # it has no errors, but its residuals still have a correlation
        count_blocks(pool, fit.stream, fit.found, fit.whole, model, result)
    elif not _block_errors(pool, fit, rows, 1.0, table):
        directions = solution_at(pool.refit).lower
        quantile_errors.write_directions(tableau_at(table), model, directions)
        for row in range(solution.rank):
            add_error_direction(row_of(directions, row), 1.0, model, solution, result, fit.details)
        result.errors, result.error_dof = CLASSIC, dof
    release(scratch)
    release(table)


@kernel
def _block_errors(pool: Pool, fit: _Fit, rows: Rows, inflation: float, table: int) -> bool:
    """False if the fit is to have classic errors. `table` is a quantile fit's tableau, or 0."""
    stream, found, model, result = fit.stream, fit.found, fit.model, fit.result
    blocks, solution = blocks_at(pool.blocks), solution_at(pool.solution)
    block_count, used = count_blocks(pool, stream, found, fit.whole, model, result), 0
    while block_count and result.dof > 0 and used < FEWEST_BLOCKS:
        if not _sums_in_blocks(model, result.n_effective):
            sum_blocks(pool, stream, found, rows, block_count, fit.fades, model.trend)
        if table:
            used = quantile_errors.refit_without_blocks(tableau_at(table), blocks)
        else:
            total, refit = sums_at(pool.total), solution_at(pool.refit)
            used = jackknife.refit_without_blocks(total, blocks, model, solution, refit, result)
        block_count = BLOCK_COUNT if block_count < BLOCK_COUNT else 0  # smaller ones may do
    if used >= FEWEST_BLOCKS:
        block_errors(blocks, used, inflation, model, solution, result, fit.details)
    elif model.errors == BLOCKS and result.errors == CLASSIC:
        result.errors = BLOCKS  # asked for, but these data do not determine them
    return used >= FEWEST_BLOCKS or model.errors == BLOCKS


@kernel
def _sums_in_blocks(model: Model, samples: float) -> bool:
    """Whether the blocks are known to be needed before there is a fit."""
    return model.trend and model.method != HUBER and may_use_blocks(model, samples)


@kernel
def _sum_selection(
    pool: Pool, stream: Stream, found: Selection, whole: bool, fades: bool, model: Model
) -> tuple[float, float]:
    """Fill the pool's total, and its blocks if needed. Returns the mass and the effective count."""
    total = sums_at(pool.total)
    count = total_of(stream).count - found.unset if whole else selected_count(stream, found)
    fades = fades and count > 0
    mass, effective = _copy_faded_total(pool, stream) if fades else (float(count), float(count))
    mass, effective = min(mass, count), min(effective, count)
    in_totals = whole and (found.unset == 0 or (fades and _unset_have_faded(stream, found)))
    block_count = BLOCK_COUNT if _sums_in_blocks(model, effective) else 1
    if count and (block_count > 1 or not in_totals):
        rows = rows_between(stream, found.first_row, found.stop_row)
        sum_blocks(pool, stream, found, rows, block_count, fades, model.trend)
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
def _faded(stream: Stream, rows: Rows, scratch: int) -> Rows:
    """The rows with the weights that they have in `_copy_faded_total`."""
    faded, factors = faded_total(stream), floats_at(scratch)
    newest = fading.factor(faded, fading.sums_of(faded).last, stream.half_life)
    fading.write_factors(faded, rows, stream.half_life, factors)
    for at in range(rows.size):
        factors[at] /= newest
    return fading.apply_weights(rows, factors)


@kernel
def _copy_faded_total(pool: Pool, stream: Stream) -> tuple[float, float]:
    """Give the newest sample its full weight. Returns the mass and the effective count."""
    faded, total = faded_total(stream), sums_at(pool.total)
    newest = fading.factor(faded, fading.sums_of(faded).last, stream.half_life)
    sums.copy(total, fading.sums_of(faded))
    sums.scale(total, 1 / newest)
    return fading.mass(faded) / newest, fading.effective_count(faded)
