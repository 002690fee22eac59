"""The fits of a window that slides over a stream, or expands."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.errors import Refused
from livefit.values import limits
from livefit.values.floats import Floats, Ints
from livefitd.cells.windows import fit_windows
from livefitd.engine.face import Fitted
from livefitd.queries.change.selected import Selected
from livefitd.queries.change.windows import Length, place_windows
from livefitd.queries.columns import WireColumn, stretch_columns
from livefitd.stats.estimate import STDERR, T_RATIO
from livefitd.stats.solve import BLOCKS

# Within both of these, every window can afford a pass over its own samples.
_FEW_WINDOWS = 2000
_FEW_PIECES = 4_000_000
_ANCHORS_PER_WINDOW = 2


def rolling_columns(
    samples: Selected, window: Length | None, every: Length | None
) -> dict[str, WireColumn]:
    plan = samples.plan
    starts = stops = np.zeros(0, np.int64)
    if samples.n:
        most = limits.WINDOWS * 3**2 // samples.columns**2
        starts, stops = place_windows(samples, window, every, most)
    pieces = int((samples.pieces_before(stops) - samples.pieces_before(starts)).sum())
    if plan.choices.robust or plan.choices.quantile or not len(starts):
        if pieces > limits.KEEP_ROWS:
            raise Refused(
                f"this method reads each window's rows afresh, and {pieces:,} in all are over the "
                f"limit of {limits.KEEP_ROWS:,}; give a longer every, or a shorter span",
                "limit",
            )
        _, results, details = samples.fit(starts, stops)
    elif not _is_correlated(samples):
        results, details = _slide(samples, starts, stops)
    elif len(starts) <= _FEW_WINDOWS and pieces <= _FEW_PIECES:
        _, results, details = samples.fit(starts, stops)
    else:
        results, details = _slide(samples, starts, stops)
        anchors, nearest = _anchors(starts, stops)
        _widen(results, details, anchors, nearest, samples.fit(starts[anchors], stops[anchors]))
    columns = stretch_columns(plan, results, details, starts)
    del columns["autocorrelation"]  # sums do not hold it
    return columns


def _is_correlated(samples: Selected) -> bool:
    """Judged once on the whole span, so that no window of independent noise differs by chance."""
    plan = samples.plan
    if plan.choices.errors or plan.choices.lasso:
        return plan.choices.errors == "blocks"
    whole = samples.fit(np.array([0]), np.array([samples.n]))
    return bool(whole.results["errors"][0] == BLOCKS)


def _slide(samples: Selected, starts: Ints, stops: Ints) -> tuple[NDArray[Any], Floats]:
    edges = np.concatenate([[0], starts, stops])
    edges.sort(kind="stable")  # which merges sorted runs
    edges = edges[np.diff(edges, prepend=-1) > 0]
    cells = samples.cells(edges[1:])
    return fit_windows(cells, edges.searchsorted(starts), edges.searchsorted(stops), samples.plan)


def _anchors(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Windows that share about half their samples with the next, and each window's own."""
    moved = np.diff(starts + stops, prepend=starts[0] + stops[0]) / (2 * (stops - starts))
    turns = np.floor(np.cumsum(moved) * _ANCHORS_PER_WINDOW)
    firsts = np.flatnonzero(np.diff(turns, prepend=-1))
    sizes = np.diff(firsts, append=len(turns))
    return firsts + sizes // 2, np.arange(len(firsts)).repeat(sizes)


def _widen(
    results: NDArray[Any], details: Floats, anchors: Ints, nearest: Ints, exact: Fitted
) -> None:
    """Scale each window's classic errors as correlated noise scales its anchor's."""
    with np.errstate(all="ignore"):
        ratios = exact.details[:, STDERR] / details[anchors, STDERR]
    ratios[details[anchors, STDERR] == 0] = 1
    widened = np.flatnonzero((exact.results["errors"] == BLOCKS)[nearest])
    details[widened, STDERR] *= ratios[nearest[widened]]
    details[widened, T_RATIO] /= ratios[nearest[widened]]
    for name in ("errors", "error_dof"):
        results[name][widened] = exact.results[name][nearest[widened]]
