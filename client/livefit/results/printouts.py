"""A fit or a forecast for people to read. Each function takes the result's fields."""

import math
from typing import NamedTuple

import numpy as np

from livefit.results.coefficients import Fields, names_of, restating, time_place
from livefit.results.display import (
    cell,
    counted,
    date_text,
    height_text,
    percent_text,
    printable,
    quantity_text,
    span_text,
    table_html,
    table_text,
    with_unit,
)
from livefit.results.equation import equation_text, origin_text, time_origin, trend_text
from livefit.results.units import Unit, fitted_unit, rate_unit_for, unit_for

_ADVICE = {
    "empty": "no samples",
    "too_few": "too few samples for a fit",
    "no_variation": "the input does not vary, so there is no slope",
    "refused": "this span cannot be answered; ask for this stream alone to see why",
    "collinear": "some terms repeat what others say, and are left out",
}


class Term(NamedTuple):
    name: str
    estimate: float | None
    error: float | None
    low: float | None
    high: float | None
    p: float | None


def fit_text(fit: Fields, per: str | None = None) -> str:
    unit = unit_for([fit], per)
    table = [table_text(_term_cells(fit, unit))] if fit["model"] else []
    return "\n".join([printable(_fit_heading(fit, unit)), *table, *map(printable, _notes(fit))])


def fit_html(fit: Fields) -> str:
    unit = unit_for([fit])
    return table_html(_term_cells(fit, unit), ". ".join([_fit_heading(fit, unit), *_notes(fit)]))


def equation(fit: Fields, unit: Unit, *, is_brief: bool) -> str:
    """What was fitted, or why nothing was. `unit` is that of the time."""
    if not fit["model"]:
        return _ADVICE[fit["status"]]
    y_unit = fit.get("unit")
    if (level := final_level(fit)) is None:
        return equation_text(fit, unit) + (f", with y in {y_unit}" if y_unit else "")
    return trend_text(fit, level, _per_text(unit, y_unit, is_brief), unit)


def method_text(fit: Fields) -> str:
    """Nothing for least squares, which goes without saying."""
    if fit["method"] == "quantile":
        return f"quantile {fit['quantile']:g}"
    return "" if fit["method"] == "least squares" else f"{fit['method']} fit"


def sigma_text(fit: Fields, digits: int = 6) -> str:
    scale = "" if fit["target"] == "y" else f" in {fit['target']}"
    return f"sigma {with_unit(cell(fit['sigma'], digits), fitted_unit(fit))}{scale}"


def unset_text(fit: Fields) -> str:
    samples, date = counted(fit["unset"], "sample"), date_text(fit["unset_start"])
    return f"left out {samples} from an unset clock, dated {date}{' and on' * (fit['unset'] > 1)}"


def final_level(fit: Fields) -> float | None:
    """A trend's fitted y at its newest sample."""
    return terms(fit, Unit())[0].estimate if fit["trend"] and fit["model"] else None


def terms(fit: Fields, unit: Unit) -> list[Term]:
    """The coefficients. The time's are per `unit`, and taken at a time that means something."""
    found = []
    for name, value in fit["coef"].items():
        low, high = fit["interval"][name] or (None, None)
        found.append(Term(name, value, fit["stderr"][name], low, high, fit["pvalue"][name]))
    if (timed := time_place(fit)) is None:
        return found
    return _with_time_restated(fit, found, timed, unit) if fit["model"] else []


def forecast_text(forecast: Fields, per: str | None = None) -> str:
    return "\n".join(map(printable, _forecast_lines(forecast, per)))


def forecast_html(forecast: Fields) -> str:
    heading, *notes = _forecast_lines(forecast, None)
    return table_html([[heading], *([note] for note in notes)], "forecast")


def _fit_heading(fit: Fields, unit: Unit) -> str:
    return f"{fit['stream'] or 'fit'}: {equation(fit, unit, is_brief=False)}"


def _per_text(unit: Unit, y_unit: str | None, is_brief: bool = False) -> str:
    """What follows a slope: " per hour", "/h" or " L/h"."""
    return unit.of(y_unit).suffix if y_unit or is_brief else f" per {unit.name}"


def _with_time_restated(fit: Fields, given: list[Term], timed: int, unit: Unit) -> list[Term]:
    """A trend is taken at its newest sample, and any other fit where its equation counts from."""
    model, degree = fit["model"], fit["degree"]
    origins, units = [0.0] * len(model["origin"]), [1.0] * len(model["origin"])
    origins[timed] = fit["end"] if fit["trend"] else time_origin(fit, unit)
    units[timed] = unit.seconds
    matrix = restating(fit, origins, units)
    factor = np.reshape(model["factor"] or [], (-1, len(matrix)))

    def restated(at: int, name: str, p: float | None) -> Term:
        value, error = float(matrix[at] @ model["coef"]), math.hypot(*factor @ matrix[at])
        if not model["factor"]:
            return Term(name, value, None, None, None, None)
        reach = model["critical"] * error
        return Term(name, value, error, value - reach, value + reach, p)

    level = "level at the end" if fit["trend"] else f"intercept at {origin_text(origins[timed])}"
    found = [restated(0, level, None), *given[-len(names_of(fit)) :]]
    for power in range(1, degree + 1):
        term = found[at := timed * degree + power]
        name = f"{'slope' if fit['trend'] and power == 1 else term.name} per {unit.name}"
        name += f"^{power}" * (power > 1)
        p = term.p if power == degree else None  # the others test 1970's
        found[at] = term._replace(name=name) if term.estimate is None else restated(at, name, p)
    return found


def _term_cells(fit: Fields, unit: Unit) -> list[list[str]]:
    level = percent_text(fit["level"])
    return [
        ["term", "estimate", "std. error", f"{level} low", f"{level} high", "p"],
        *(
            [name, cell(value, 10), cell(error, 4), cell(low), cell(high), cell(p, 3)]
            for name, value, error, low, high, p in terms(fit, unit)
        ),
    ]


def _notes(fit: Fields) -> list[str]:
    counts = [f"n {fit['n']:,}"]
    if fit["n_effective"] != fit["n"]:
        counts.append(f"effective n {fit['n_effective']:,.1f}")
    counts += [f"{key} {fit[key]:,}" for key in ("omitted", "discounted") if fit[key]]
    if fit["skipped"]:  # a stream does not remember when it skipped them
        is_of_stream = fit["stream"] and not fit["pairing"]
        counts.append(f"skipped {fit['skipped']:,}{' over all time' if is_of_stream else ''}")
    if fit["model"]:
        counts += filter(None, [method_text(fit)])
        if fit["method"] != "quantile":
            counts += [f"R² {cell(fit['r2'])}", sigma_text(fit)]
        counts.append(f"{fit['errors']} errors" if fit["errors"] else "no errors for this method")
        if fit["autocorrelation"] is not None:
            counts.append(f"lag-one correlation {fit['autocorrelation']:.2f}")
    notes = [", ".join(counts)]
    if fit["start"] is not None:
        notes.append(f"from {date_text(fit['start'])} to {date_text(fit['end'])}")
    elif fit["age"] is not None:
        notes.append(f"the newest sample is {span_text(fit['age'])} old")
    if fit["unset"]:
        notes.append(unset_text(fit))
    if pairing := fit["pairing"]:
        notes.append(f"{pairing['paired']:,} intervals paired, {pairing['unpaired']:,} unpaired")
        if unresolved := pairing.get("unresolved"):
            notes.append(
                f"{counted(unresolved, 'earlier interval')} left out, as history is too coarse "
                "there; give a start to see what would allow them"
            )
    if fit["status"] == "collinear":
        notes.append(f"collinear: {_ADVICE['collinear']}")
    return notes


def _forecast_lines(forecast: Fields, per: str | None) -> list[str]:
    name, heading, end = forecast["stream"], forecast["heading"], forecast["end"]
    if forecast["value"] is None:
        return [f"{name}: no samples"]
    unit, y_unit = rate_unit_for([forecast], per), forecast["unit"]
    rate = height_text(unit.scaled(forecast["rate"]), 4) + _per_text(unit, y_unit)
    newest = forecast["reading" if forecast["doubted"] is None else "doubted"]
    course = f" and {heading}, at {rate}" if heading else "; too few readings to tell its course"
    if forecast["doubted"] is not None:
        course += f", but for an unconfirmed reading of {quantity_text(newest, y_unit)}"
    age = forecast["queried"] - end
    lines = [
        f"{name}: {quantity_text(forecast['value'], y_unit)}{course}",
        f"newest reading {quantity_text(newest, y_unit)} at {date_text(end)}"
        + (f", {span_text(age)} old" if age >= 1 else ""),
        f"a run of {counted(forecast['n'], 'sample')} since {date_text(forecast['since'])}",
    ]
    if forecast["period"]:
        lines.append(f"a cycle repeats every {span_text(forecast['period'])}")
    return lines
