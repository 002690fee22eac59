"""Fits as the columns of a table, and a table as it goes on the wire."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.terms.grammar import TIME
from livefit.values.floats import Floats, Ints
from livefit.values.times import to_seconds
from livefitd.stats.choices import ERRORS, Plan
from livefitd.stats.estimate import COEF, STATUSES, STDERR, T_RATIO
from livefitd.stats.inference import critical_values, t_test

FIGURES = ("r", "r2", "adj_r2", "f", "sse", "mse", "sigma", "autocorrelation")


class Labelled(NamedTuple):
    """A column of few distinct texts."""

    codes: NDArray[Any]
    labels: tuple[str | None, ...]


WireColumn = NDArray[Any] | Labelled | list[Any]


def critical_of(dof: Floats, level: float) -> Floats:
    distinct = np.unique(dof)  # few, and each quantile is slow
    critical: Floats = critical_values(distinct, level)[np.searchsorted(distinct, dof)]
    return critical


def fit_figures(plan: Plan, results: NDArray[Any], details: Floats) -> dict[str, Any]:
    """The columns that every table of fits has. `status` and `errors` are still codes."""
    details[np.flatnonzero(np.isnan(results["sse"]))] = np.nan  # the kernel wrote nothing there
    columns: dict[str, Any] = {name: results[name] for name in ("status", "n")}
    columns["start"], columns["end"] = to_seconds(results["first"]), to_seconds(results["last"])
    if len(plan.terms) > 2:
        columns |= {
            f"coef.{term}": details[:, COEF, at] for at, term in enumerate(plan.terms) if at
        }
    else:
        slope, error, ratio = (details[:, row, 1].copy() for row in (COEF, STDERR, T_RATIO))
        dof = results["error_dof"].copy()  # the copies are read often, and contiguous
        with np.errstate(all="ignore"):
            tested = t_test(slope, error, ratio, dof, critical_of(dof, plan.choices.level))
        columns |= {"slope": slope, "stderr": error}
        columns |= zip(("low", "high", "pvalue"), tested, strict=True)
    columns["intercept"] = details[:, COEF, 0]
    columns |= {name: results[name] for name in (*FIGURES, "errors")}
    return columns | {"trend": plan.trend, "timed": any(t.code == TIME for t in plan.chosen)}


def stretch_columns(
    plan: Plan, results: NDArray[Any], details: Floats, starts: Ints
) -> dict[str, WireColumn]:
    """For stretches of one stream. They share their terms, so each gets its errors too."""
    columns = fit_figures(plan, results, details) | {"offset": starts}
    columns["stderr.intercept"] = details[:, STDERR, 0]
    if len(plan.terms) > 2:
        critical = critical_of(results["error_dof"], plan.choices.level)
        for at, term in enumerate(plan.terms[1:], 1):
            value, error = details[:, COEF, at], details[:, STDERR, at]
            columns[f"stderr.{term}"] = error
            columns[f"low.{term}"] = value - critical * error
            columns[f"high.{term}"] = value + critical * error
    for name, labels in (("status", STATUSES), ("errors", ERRORS)):
        columns[name] = Labelled(columns[name].astype(np.int8), labels)
    return columns | {name: np.full(len(results), columns[name]) for name in ("trend", "timed")}


def columns_to_wire(columns: dict[str, Any]) -> dict[str, Any]:
    def encode(column: WireColumn) -> Any:
        if isinstance(column, Labelled):
            return {**encode(column.codes), "labels": column.labels}
        if isinstance(column, list):
            return column
        return {"type": column.dtype.str, "data": np.ascontiguousarray(column).data}

    return {name: encode(column) for name, column in columns.items()}
