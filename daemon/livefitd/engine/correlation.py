"""Decides from a fit's residuals how many blocks its errors need, if any."""

from livefitd.engine.buckets import coarsen, set_clock
from livefitd.engine.layout import Pool, Stream, bucket, rows_between
from livefitd.engine.spans import Selection
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, address_of, floats_at
from livefitd.stats import residuals
from livefitd.stats.accumulate import tiles_at
from livefitd.stats.estimate import BLOCK_COUNT, Result
from livefitd.stats.jackknife import ENOUGH_SAMPLES, FEWEST_BLOCKS
from livefitd.stats.residuals import SAMPLED_ROWS, STRETCH
from livefitd.stats.rows import Rows
from livefitd.stats.solve import AUTOMATIC, BLOCKS, LASSO, Model, on_rows, solution_at

_SAMPLED_BUCKETS = 256
_ROUNDING = 1e-26
"""A squared error this far below what is explained is lost in the residuals' own rounding."""
_FEW_MEMORIES = 15
"""In a span only this many times as long as the noise remembers, sixths are not independent."""


@kernel
def may_use_blocks(model: Model, samples: float) -> bool:
    enough = max(ENOUGH_SAMPLES, 5 * (1 + model.input_count * model.degree))
    wanted = model.errors == BLOCKS or (model.errors == AUTOMATIC and samples >= enough)
    return wanted and model.method != LASSO


@kernel
def count_blocks(
    pool: Pool, stream: Stream, found: Selection, whole: bool, model: Model, result: Result
) -> int:
    """0 stands for classic errors. It also writes the result's autocorrelation."""
    solution, tiles = solution_at(pool.solution), tiles_at(pool.tiles)
    samples, variance = result.n_effective, result.mse
    may = may_use_blocks(model, samples)
    is_correlated = model.trend or model.errors == BLOCKS
    if not result.dof > 0 or result.sse == 0 or result.sse < _ROUNDING * solution.explained:
        return BLOCK_COUNT if may and is_correlated else 0
    # Samples that have faded away say nothing of the present fit.
    first = max(found.first_row, found.stop_row - round(samples))
    rows = rows_between(stream, first, found.stop_row)
    values = address_of(tiles.weights) + _SAMPLED_BUCKETS * WORD
    size = residuals.sample_residuals(rows, model, solution, values)
    if on_rows(model):
        residuals.tame(values, size, address_of(tiles.time))
        variance = 0.0
        for at in range(size):
            variance += floats_at(values)[at] ** 2 / size
    correlation, resembles = residuals.lag_one(values, size, size < rows.size, variance)
    if resembles and size < rows.size and not on_rows(model):  # blocks read every row anyway
        correlation = residuals.lag_one_of_all(rows, model, solution, address_of(tiles.time))
    if size > 2:
        result.autocorrelation = round(correlation * 1e9) / 1e9  # the rest is rounding
    if not may or model.trend:
        return BLOCK_COUNT if may else 0
    surprises, groups = 0.0, size // STRETCH if size >= 2 * STRETCH else 0
    for at in range(groups):
        surprises += residuals.stretch_surprise(values + at * STRETCH * WORD, variance)
    if size < SAMPLED_ROWS and found.stop_bucket > found.first_bucket:
        _coarsen(pool, stream, found, whole)
        at, left = found.stop_bucket, samples - size
        while at > max(found.first_bucket, found.stop_bucket - _SAMPLED_BUCKETS) and left > 0:
            at, values, size = at - 1, values - WORD, size + 1
            floats_at(values)[0] = residuals.bucket_residual(bucket(stream, at), model, solution)
            left -= bucket(stream, at).count
            if bucket(stream, at).count > 1:
                surprises += residuals.surprise(floats_at(values)[0], variance)
                groups += 1
        correlation, resembles = residuals.lag_one(values, size, False, variance)
    if not (is_correlated or resembles or residuals.wanders(surprises, groups)):
        return 0
    _coarsen(pool, stream, found, whole)
    is_short = resembles and samples * (1 - correlation) < _FEW_MEMORIES * (1 + correlation)
    return FEWEST_BLOCKS if is_short and not _is_sweep(rows, model) else BLOCK_COUNT


@kernel
def _is_sweep(rows: Rows, model: Model) -> bool:
    """Whether x is sorted, as a trend's is. A slight curve then looks like a long memory."""
    x, rises, falls = floats_at(rows.x + model.inputs[0] * rows.stride), False, False
    for at in range(1, rows.size):
        rises, falls = rises | (x[at] > x[at - 1]), falls | (x[at] < x[at - 1])
    return rises != falls


@kernel
def _coarsen(pool: Pool, stream: Stream, found: Selection, whole: bool) -> None:
    """A fit from the totals has put this off, as most never look at the buckets."""
    if whole and not stream.timed and stream.bucket_capacity:
        set_clock(stream)
        coarsen(pool, stream)
        found.stop_bucket = stream.bucket_count
