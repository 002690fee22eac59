"""The fits of many streams as columns, with crossings, sorting and a limit."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.errors import BadRequest, shown
from livefit.results.crossing import crossings
from livefit.values.floats import Floats
from livefit.values.times import to_seconds
from livefitd.engine.face import Fitted
from livefitd.engine.spans import Span
from livefitd.queries.fit import fit_by_shape
from livefitd.stats.choices import ERRORS, Choices, Plan
from livefitd.stats.estimate import (
    CENTRED,
    COEF,
    FACTOR,
    ORIGIN,
    REFUSED,
    STATUSES,
    STDERR,
    T_RATIO,
)
from livefitd.stats.inference import critical_values, t_test
from livefitd.streams.registry import Matches, Registry


class Labelled(NamedTuple):
    """A column of few distinct texts."""

    codes: NDArray[Any]
    labels: tuple[str | None, ...]


WireColumn = NDArray[Any] | Labelled | list[Any]

_FIGURES = ("r", "r2", "adj_r2", "f", "sse", "mse", "sigma")
_FLOATS = (
    "start",
    "end",
    "age",
    "slope",
    "intercept",
    "stderr",
    "low",
    "high",
    "pvalue",
    *_FIGURES,
)
_CROSSING_FLOATS = ("crossing", "crossing_low", "crossing_high", "remaining", "crossed")
_LABELS = {"status": STATUSES, "errors": ERRORS, "state": (None, "approaching", "receding")}
_MOST_TERM_COLUMNS = 256


def fit_columns(
    registry: Registry,
    matches: Matches,
    span: Span,
    choices: Choices,
    level: float | None,
    now: int,
) -> dict[str, WireColumn]:
    """`level` is the y whose crossing is wanted, if any."""
    count = len(matches.names)
    blanks: dict[str, Any] = {"status": np.int8(REFUSED), "n": 0, "omitted": 0, "skipped": 0}
    blanks |= dict.fromkeys(_FLOATS, np.nan) | {"errors": np.int8(0), "trend": False}
    blanks |= {"discounted": 0} if choices.robust else {}
    if level is not None:
        blanks |= dict.fromkeys(_CROSSING_FLOATS, np.nan) | {"state": np.int8(0)}
    columns = {name: np.full(count, blank) for name, blank in blanks.items()}
    for positions, plan, fitted in fit_by_shape(registry, matches.slots, span, choices):
        first, last = positions[[0, -1]]
        is_contiguous = last - first < len(positions)
        rows = slice(first, last + 1) if is_contiguous else positions
        for name, values in _columns_of(plan, fitted, level, now).items():
            if name not in columns and len(columns) < len(blanks) + _MOST_TERM_COLUMNS:
                columns[name] = np.full(count, np.nan)
            if name in columns:
                columns[name][rows] = values
    labelled = {
        name: Labelled(columns[name], labels) for name, labels in _LABELS.items() if name in columns
    }
    return {"stream": matches.names, **columns, **labelled}


def _columns_of(plan: Plan, fitted: Fitted, level: float | None, now: int) -> dict[str, Any]:
    selections, results, details = fitted
    details[np.flatnonzero(np.isnan(results["sse"]))] = np.nan  # the kernel wrote nothing there
    columns: dict[str, Any] = {name: results[name] for name in ("status", "n", "errors", *_FIGURES)}
    columns |= {name: selections[name] for name in ("omitted", "skipped")}
    columns |= {"discounted": selections["discounted"]} if plan.choices.robust else {}
    columns["start"], columns["end"] = to_seconds(results["first"]), to_seconds(results["last"])
    columns["age"] = now / 1e9 - to_seconds(selections["newest"])
    columns["intercept"], columns["trend"] = details[:, COEF, 0], plan.trend
    if len(plan.terms) > 2:
        return columns | {
            f"coef.{term}": details[:, COEF, at] for at, term in enumerate(plan.terms) if at
        }
    slope, error, ratio = (details[:, row, 1].copy() for row in (COEF, STDERR, T_RATIO))
    dof = results["error_dof"].copy()  # the copies are read often, and contiguous
    distinct = np.unique(dof)  # few, and each quantile is slow
    critical = critical_values(distinct, plan.choices.level)[np.searchsorted(distinct, dof)]
    with np.errstate(all="ignore"):
        low, high, pvalue = t_test(slope, error, ratio, dof, critical)
    columns |= {"slope": slope, "stderr": error, "low": low, "high": high, "pvalue": pvalue}
    if level is not None:
        columns |= _crossing_columns(plan, fitted, level, critical, columns["end"], now)
    return columns


def _crossing_columns(
    plan: Plan, fitted: Fitted, level: float, critical: Floats, end: Floats, now: int
) -> dict[str, Any]:
    details = fitted.details
    written = np.arange(plan.detail_rows - FACTOR) < fitted.results["factor_rows"][:, None]
    factor = np.where(written[..., None], details[:, FACTOR:], 0.0)
    at, low, high = crossings(level, details[:, ORIGIN, 0], details[:, CENTRED], factor, critical)
    if not plan.trend:
        return {"crossing": at, "crossing_low": low, "crossing_high": high}
    # A trend that is moving away has no crossing ahead, so it sorts after all that do.
    approaching, receding = at >= end, at < end
    ahead = {
        "crossing": at,
        "crossing_low": low,
        "crossing_high": high,
        "remaining": at - now / 1e9,
    }
    columns = {name: np.where(approaching, values, np.nan) for name, values in ahead.items()}
    return columns | {
        "crossed": np.where(receding, at, np.nan),
        "state": approaching + 2 * receding,
    }


def sort_and_limit(columns: dict[str, WireColumn], sort: str, limit: int) -> dict[str, WireColumn]:
    """`sort` names a column, after "-" to descend. Undetermined values come last either way."""
    name, count = sort.removeprefix("-"), len(columns["stream"])
    if name not in columns:
        hint = " (it needs a crossing level)" if name in _CROSSING_FLOATS else ""
        raise BadRequest(
            f"cannot sort by {shown(name)}{hint}; the columns are {', '.join(columns)}"
        )
    if sort == "stream" and limit >= count:
        return columns
    column = columns[name]
    if isinstance(column, Labelled):
        keys = np.argsort(np.argsort([label or "~" for label in column.labels]))[column.codes]
    else:
        keys = np.arange(count) if isinstance(column, list) else column.astype(np.float64)
    order = np.argsort(-keys if sort.startswith("-") else keys, kind="stable")[:limit]
    return {name: _take(column, order) for name, column in columns.items()}


def _take(column: WireColumn, order: NDArray[np.intp]) -> WireColumn:
    if isinstance(column, Labelled):
        return Labelled(column.codes[order], column.labels)
    return [column[at] for at in order.tolist()] if isinstance(column, list) else column[order]


def columns_to_wire(columns: dict[str, Any]) -> dict[str, Any]:
    def encode(column: WireColumn) -> Any:
        if isinstance(column, Labelled):
            return {**encode(column.codes), "labels": column.labels}
        if isinstance(column, list):
            return column
        return {"type": column.dtype.str, "data": np.ascontiguousarray(column).data}

    return {name: encode(column) for name, column in columns.items()}
