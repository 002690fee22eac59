"""The fits of many streams as columns, with crossings, sorting and a limit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.errors import BadRequest, shown
from livefit.results.crossing import crossings
from livefit.results.outlook import APPROACHING, STATES, Side
from livefit.terms.evaluation import SCALES
from livefit.values.floats import Floats
from livefit.values.times import to_seconds
from livefitd.engine.face import Fitted
from livefitd.queries.columns import FIGURES, Labelled, WireColumn, critical_of, fit_figures
from livefitd.queries.fit import fit_by_kind
from livefitd.queries.forecast import project, verdict_columns
from livefitd.stats.choices import ERRORS, Choices, Plan
from livefitd.stats.estimate import (
    CENTRED,
    FACTOR,
    ORIGIN,
    REFUSED,
    STATUSES,
)
from livefitd.streams.registry import Matches, Registry
from livefitd.streams.spans import ZonedSpan
from livefitd.trends.projection import HEADINGS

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
    *FIGURES,
)
_CROSSING_FLOATS = ("crossing", "crossing_low", "crossing_high", "remaining", "crossed")
_FORECAST_FLOATS = ("value", "rate", "reading", "doubted", "since")
_LABELS = {"status": STATUSES, "errors": ERRORS, "state": (*STATES, None), "heading": HEADINGS}
_NO_STATE = np.int8(len(STATES))
_MOST_TERM_COLUMNS = 256


def fit_columns(
    registry: Registry,
    matches: Matches,
    span: ZonedSpan,
    choices: Choices,
    level: float | None,
    side: Side | None,
    now: int,
) -> dict[str, WireColumn]:
    """`level` is the y whose crossing is wanted, if any."""
    count = len(matches.names)
    blanks: dict[str, Any] = {"status": np.int8(REFUSED), "n": 0, "omitted": 0, "skipped": 0}
    blanks |= dict.fromkeys(_FLOATS, np.nan) | {
        "errors": np.int8(0),
        "trend": False,
        "timed": False,
        "term": np.int32(0),
        "target": np.int32(0),
    }
    blanks |= {"discounted": 0} if choices.robust else {}
    if level is not None:
        blanks |= dict.fromkeys(_CROSSING_FLOATS + _FORECAST_FLOATS, np.nan)
        blanks |= {"state": _NO_STATE, "heading": np.int8(0)}
    columns = {name: np.full(count, blank) for name, blank in blanks.items()}
    texts: dict[str | None, int] = {None: 0}  # the codes of terms and targets
    # A forecast needs no exact edges, so it is not refused with the fit.
    spared = level is not None and not (span.written.newest or choices.robust or choices.quantile)
    for positions, plan, fitted in fit_by_kind(
        registry, matches.slots, span, choices, trends_do=spared
    ):
        first, last = positions[[0, -1]]
        is_contiguous = last - first < len(positions)
        rows = slice(first, last + 1) if is_contiguous else positions
        found = _columns_of(plan, fitted, level, now)
        term = plan.terms[1] if len(plan.terms) == 2 else None
        for name, text in (("term", term), ("target", plan.target)):
            found[name] = texts.setdefault(text, len(texts))
        is_trend = not registry.engine.blueprints[int(matches.slots[first])].inputs
        if level is not None and (plan.trend or is_trend):
            placed = span.on(registry.engine, int(matches.slots[first]))
            _, made = project(registry, matches.slots[positions], placed, choices.level)
            found |= verdict_columns(made, placed, level, side, now)
            del found["silence"]
        for name, values in found.items():
            if name not in columns and len(columns) < len(blanks) + _MOST_TERM_COLUMNS:
                columns[name] = np.full(count, np.nan)
            if name in columns:
                columns[name][rows] = values
    labels = _LABELS | dict.fromkeys(("term", "target"), tuple(texts))
    labelled = {name: Labelled(columns[name], labels[name]) for name in labels if name in columns}
    return {"stream": matches.names, **columns, **labelled}


def _columns_of(plan: Plan, fitted: Fitted, level: float | None, now: int) -> dict[str, Any]:
    selections, results, details = fitted
    columns = fit_figures(plan, results, details)
    columns["omitted"] = selections["omitted"] + selections["unset"]
    columns["skipped"] = selections["skipped"]
    columns |= {"discounted": selections["discounted"]} if plan.choices.robust else {}
    columns["age"] = now / 1e9 - to_seconds(selections["newest"])
    if level is not None and len(plan.terms) == 2 and len(plan.chosen[0].code) == 1:
        with np.errstate(all="ignore"):
            level = float(SCALES[plan.target].there(level))
        columns |= _crossing_columns(plan, fitted, level, columns["end"])
    return columns


def _crossing_columns(plan: Plan, fitted: Fitted, level: float, end: Floats) -> dict[str, Any]:
    details, critical = fitted.details, critical_of(fitted.results["error_dof"], plan.choices.level)
    written = np.arange(plan.detail_rows - FACTOR) < fitted.results["factor_rows"][:, None]
    factor = np.where(written[..., None], details[:, FACTOR:], 0.0)
    at, low, high = crossings(level, details[:, ORIGIN, 0], details[:, CENTRED], factor, critical)
    if plan.trend:
        return {"crossed": np.where(at < end, at, np.nan)}
    return {"crossing": at, "crossing_low": low, "crossing_high": high}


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
    column, sign = columns[name], -1 if sort.startswith("-") else 1
    keys: list[Any]
    if name in ("crossing", "remaining", "state"):
        keys = [sign * key for key in _urgency(columns, "crossing" if name == "state" else name)]
    elif isinstance(column, Labelled):
        keys = [
            sign * np.argsort(np.argsort([label or "~" for label in column.labels]))[column.codes]
        ]
    else:
        keys = [
            sign * (np.arange(count) if isinstance(column, list) else column.astype(np.float64))
        ]
    order = np.lexsort(keys)[:limit]
    return {name: _take(column, order) for name, column in columns.items()}


def _urgency(columns: dict[str, Any], name: str) -> tuple[Floats, Floats]:
    """Keys that sort by state, and then by a column. A line that is no trend has no state."""
    states, values = columns["state"].codes, columns[name]
    return values, np.where(
        states != _NO_STATE, states, np.where(np.isnan(values), np.nan, APPROACHING)
    )


def _take(column: WireColumn, order: NDArray[np.intp]) -> WireColumn:
    if isinstance(column, Labelled):
        return Labelled(column.codes[order], column.labels)
    return [column[at] for at in order.tolist()] if isinstance(column, list) else column[order]
