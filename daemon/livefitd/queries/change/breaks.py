"""Finds where a stream's relation or trend changed, and fits each stretch between.

The span is cut into even cells and partitioned. Then the cells around each break are cut finer, and
it is partitioned again, until the breaks are placed to a row or a bucket.
"""

import numpy as np

from livefit.values.floats import Ints
from livefitd.cells.misfit import Misfit
from livefitd.cells.partition import partitions
from livefitd.queries.change.break_evidence import Series, count_breaks
from livefitd.queries.change.glitches import without_glitches
from livefitd.queries.change.selected import Selected
from livefitd.queries.columns import WireColumn, stretch_columns
from livefitd.stats.choices import Plan

_MOST_CELLS = 256
_CELL_BUDGET = 2048  # cells × coefficients, as the work grows with both
_CELLS_PER_STRETCH = 4  # on average, at the most breaks
_ZOOM = 8
_LEAST_SQUARES = {"robust": False, "quantile": None, "deming": None, "lasso": 0.0, "ridge": 0.0}


def break_columns(samples: Selected) -> dict[str, WireColumn]:
    edges = _edges(samples) if samples.n else np.zeros(1, np.int64)
    _, results, details = samples.fit(edges[:-1], edges[1:])
    return stretch_columns(samples.plan, results, details, edges[:-1])


def _edges(samples: Selected) -> Ints:
    plan, n = samples.plan_for(intercept=True, **_LEAST_SQUARES), samples.n
    count = min(_MOST_CELLS, _CELL_BUDGET // len(plan.terms))
    count = n if n <= 2 * count else count
    even, step = samples.snapped(np.arange(count + 1) * n // count), -(-n // count)
    # The outermost cells are halved again and again, so that a warm-up or a new fault shows.
    halves = step >> np.arange(1, step.bit_length())
    fixed = np.concatenate([even, halves, n - halves])
    cuts, most = samples.snapped(fixed), max(min(len(even), _MOST_CELLS) // _CELLS_PER_STRETCH, 3)
    while True:
        edges = _partition(samples, plan, cuts, even, most)
        if step == 1 or len(edges) == 2:
            return edges
        step, most = -(-step // _ZOOM), min(most, 2 * len(edges) + 2)
        around = edges[1:-1, None] + step * np.arange(-_ZOOM, _ZOOM + 1)
        # In history the steps become finer than the buckets, which must stay apart too.
        beside = samples.pieces_before(edges[1:-1, None]) + np.arange(-2, 3)
        around = np.concatenate([around, samples.place_after(beside.clip(0))], axis=1)
        cuts = samples.snapped(np.concatenate([fixed, around.reshape(-1)]))


def _partition(samples: Selected, plan: Plan, cuts: Ints, even: Ints, most: int) -> Ints:
    """The places that part the stretches, among `cuts`, with the first and the last."""
    cells, counts = samples.cells(cuts[1:]), np.diff(cuts)
    if len(counts) < 2 or (cleaned := without_glitches(cells, counts, plan)) is None:
        return cuts[[0, -1]]
    found, level, is_kept = cleaned
    groups = cuts.searchsorted(even[:-1])
    edges = _best_edges(found, level, counts * is_kept, groups, plan, most)
    # A bucket in which the change fell is a blend of both sides, and no stretch of its own.
    is_blend = np.diff(samples.pieces_before(cuts[edges[1:-1]])) == 1
    if is_blend.any():
        is_kept[edges[1:-2][is_blend]] = False
        edges = _best_edges(found, level, counts * is_kept, groups, plan, most)
    return cuts[edges]


def _best_edges(
    found: Misfit, level: float, counts: Ints, groups: Ints, plan: Plan, most: int
) -> Ints:
    """The edges of the stretches, as positions of cells. Cells with a count of 0 are set aside."""
    products = found.products * (counts > 0)[:, None, None]
    best = partitions(products, counts, 2 * len(plan.terms), most)
    if len(best.totals) < 2:
        return np.array([0, len(counts)])
    weights = products[:, 0, 0]
    offsets = found.height - found.height @ weights / weights.sum()
    squares = found.spread @ (counts > 0) + weights @ offsets**2
    is_trend = plan.model.array["trend"][0] and len(plan.chosen) == 1
    around_zero = squares + weights.sum() * level**2
    series = Series(
        counts, weights, groups, len(plan.terms), squares if is_trend else None, around_zero
    )
    breaks = count_breaks(best, series)
    return best.edges[breaks, : breaks + 2]
