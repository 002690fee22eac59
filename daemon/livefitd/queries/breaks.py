"""Finds where a stream's relation or trend changed, and fits each stretch between.

The span is cut into even cells and partitioned. Then the cells around each break are cut finer, and
it is partitioned again, until the breaks are placed to a row or a bucket.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from livefit.values.floats import Floats, Ints
from livefitd.cells.misfit import Misfit, misfit
from livefitd.cells.partition import partitions
from livefitd.cells.windows import fit_windows
from livefitd.queries.break_evidence import Series, count_breaks
from livefitd.queries.columns import WireColumn, stretch_columns
from livefitd.queries.selected import Selected
from livefitd.stats.choices import Plan
from livefitd.stats.estimate import CENTRED, ORIGIN

Flags = NDArray[np.bool_]

_MOST_CELLS = 256
_CELL_BUDGET = 2048  # cells × coefficients, as the work grows with both
_CELLS_PER_STRETCH = 4  # on average, at the most breaks
_ZOOM = 8
_CLEANINGS = 4  # each can uncover spikes that a far larger one hid
# A cell is wild beyond (this × its samples + that) × the variance around it: 5σ for a lone sample.
_WILD_PER_SAMPLE, _WILD_AT_LEAST = 4, 50
_WILD_LEVER = 0.99  # of a term's whole variance, in one cell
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
    # A change matters most when it is new, so the newest cell is halved again and again.
    fixed = np.concatenate([even, n - (step >> np.arange(1, step.bit_length()))])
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
    if len(counts) < 2 or (cleaned := _without_glitches(cells, counts, plan)) is None:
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


def _without_glitches(
    cells: Floats, counts: Ints, plan: Plan
) -> tuple[Misfit, float, Flags] | None:
    """The misfit to one fit of the sound cells, its y at its origins, and which cells those are."""
    is_kept = np.ones(len(cells), bool)
    for _ in range(_CLEANINGS):
        results, details = fit_windows(
            cells[is_kept], np.array([0]), np.array([is_kept.sum()]), plan
        )
        if not results["dof"][0] > 0:
            return None
        found = misfit(cells, plan, details[:, ORIGIN], details[:, CENTRED])
        is_sound = _is_sound(found.products, counts, is_kept)
        if not is_sound.any() or is_sound[is_kept].all():
            break
        # Only a glitch that swamps the rest spoils the fit as a reference.
        squares = np.diagonal(found.products, axis1=1, axis2=2)
        swamps = (squares[is_kept & ~is_sound].sum(0) > squares[is_sound].sum(0)).any()
        is_kept = is_sound
        if not swamps:
            break
    return found, details[0, CENTRED, 0], is_kept


def _is_sound(products: Floats, counts: Ints, is_kept: Flags) -> Flags:
    """Whether each cell is like its neighbours. A change lasts, and a glitch does not."""
    weight, total, squares = products[:, 0, 0], products[:, 0, -1], products[:, -1, -1]
    mean = total / weight
    within = np.maximum(squares - total * mean, 0)
    steps = np.diff(mean, prepend=mean[1]) ** 2 / 2
    variance = (within + weight * steps) / counts
    variance = np.maximum(median_filter(variance, 9, mode="mirror"), np.median(variance))
    deviation = within + weight * (mean - median_filter(mean, 5, mode="mirror")) ** 2
    rounding = 1e-14 * squares
    is_usual = deviation <= variance * (_WILD_PER_SAMPLE * counts + _WILD_AT_LEAST) + rounding
    # A wild input draws the fit through itself, so its residual does not give it away.
    levers = np.diagonal(products, axis1=1, axis2=2)[:, 1:-1] * is_kept[:, None]
    is_lever = (levers > _WILD_LEVER * levers.sum(0)).any(1) & (4 * counts < counts.sum())
    is_sound: Flags = is_kept & is_usual & ~is_lever
    return is_sound
