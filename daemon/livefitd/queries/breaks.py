"""Finds where a stream's relation or trend changed, and fits each stretch between.

The span is cut into even cells and partitioned. Then the cells around each break are cut finer, and
it is partitioned again, until the breaks are placed to a row or a bucket.
"""

import numpy as np

from livefit.values.floats import Ints
from livefitd.cells.partition import partitions
from livefitd.queries.break_evidence import Series, count_breaks
from livefitd.queries.columns import WireColumn, stretch_columns
from livefitd.queries.glitches import without_glitches
from livefitd.queries.selected import Selected
from livefitd.stats.choices import Plan

_MOST_CELLS = 256
_CELL_BUDGET = 2048  # cells × coefficients, as the work grows with both
_CELLS_PER_STRETCH = 4  # on average, at the most breaks
_ZOOM = 8
_LEAST_SQUARES = {"robust": False, "quantile": None, "deming": None, "lasso": 0.0, "ridge": 0.0}


def break_columns(samples: Selected) -> dict[str, WireColumn]:
    edges = _edges(samples) if samples.n else np.zeros(1, np.int64)
    _, results, details = samples.fit(edges[:-1], edges[1:])
    return stretch_columns(samples.plan, results, details)


def _edges(samples: Selected) -> Ints:
    plan, n = samples.plan_for(**_LEAST_SQUARES), samples.n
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
        cuts = samples.snapped(np.concatenate([fixed, around.reshape(-1)]))


def _partition(samples: Selected, plan: Plan, cuts: Ints, even: Ints, most: int) -> Ints:
    """The places that part the stretches, among `cuts`, with the first and the last."""
    cells, counts = samples.cells(cuts[1:]), np.diff(cuts)
    fewest = 2 * len(plan.terms)
    if len(counts) < 2 or (cleaned := without_glitches(cells, counts, plan)) is None:
        return cuts[[0, -1]]
    found, level, is_kept = cleaned
    products, counts = found.products * is_kept[:, None, None], counts * is_kept
    best = partitions(products, counts, plan.choices.intercept, fewest, most)
    weights = products[:, 0, 0]
    offsets = found.height - found.height @ weights / weights.sum()
    squares = found.spread @ is_kept + weights @ offsets**2
    series = Series(
        counts,
        weights,
        cuts.searchsorted(even[:-1]),
        len(plan.terms) - (not plan.choices.intercept),
        squares if plan.model.array["trend"][0] and len(plan.chosen) == 1 else None,
        squares + weights.sum() * level**2,
    )
    if len(best.totals) < 2:
        return cuts[[0, -1]]
    breaks = count_breaks(best, series)
    edges: Ints = cuts[best.edges[breaks, : breaks + 2]]
    return edges
