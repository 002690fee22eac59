"""A fit or a forecast for people to read. Each function takes the result's fields."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from livefit.results.display import (
    cell,
    counted,
    date_text,
    height_text,
    percent_text,
    printable,
    span_text,
    table_html,
    table_text,
)
from livefit.results.units import Unit, rate_unit_for, unit_for

Fields = Mapping[str, Any]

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
    return "\n".join([printable(_fit_heading(fit, unit)), *table, *_notes(fit)])


def fit_html(fit: Fields) -> str:
    unit = unit_for([fit])
    return table_html(_term_cells(fit, unit), ". ".join([_fit_heading(fit, unit), *_notes(fit)]))


def equation(fit: Fields, per_unit: str, seconds: float) -> str:
    """What was fitted, or why nothing was. `per_unit` follows a trend's slope per `seconds`."""
    if not fit["model"]:
        return _ADVICE[fit["status"]]
    if fit["trend"]:
        slope = fit["slope"]
        shape = (
            f"degree {fit['degree']}"
            if slope is None
            else height_text(slope * seconds, 4) + per_unit
        )
        return f"a trend of {shape} that ends at y = {height_text(final_level(fit))}"
    parts = [
        f"{'-' if value < 0 else '+'} {abs(value):.6g}"
        + ("" if term == "intercept" else f"·{term}")
        for term, value in sorted(fit["coef"].items(), key=lambda item: item[0] == "intercept")
        if value is not None
    ]
    sign, _, rest = " ".join(parts).partition(" ")
    return f"y = {sign.strip('+')}{rest}"


def unset_text(fit: Fields) -> str:
    samples, date = counted(fit["unset"], "sample"), date_text(fit["unset_start"])
    return f"left out {samples} from an unset clock, dated {date}{' and on' * (fit['unset'] > 1)}"


def final_level(fit: Fields) -> float | None:
    """A trend's fitted y at its newest sample."""
    return _trend_terms(fit, Unit())[0].estimate if fit["trend"] and fit["model"] else None


def terms(fit: Fields, unit: Unit) -> list[Term]:
    """The coefficients. A trend's are taken at its newest sample, since 1970 says nothing."""
    if fit["trend"]:
        return _trend_terms(fit, unit) if fit["model"] else []
    found = []
    for name, value in fit["coef"].items():
        low, high = fit["interval"][name] or (None, None)
        found.append(Term(name, value, fit["stderr"][name], low, high, fit["pvalue"][name]))
    return found


def forecast_text(forecast: Fields, per: str | None = None) -> str:
    heading, *notes = _forecast_lines(forecast, per)
    return "\n".join([printable(heading), *notes])


def forecast_html(forecast: Fields) -> str:
    heading, *notes = _forecast_lines(forecast, None)
    return table_html([[heading], *([note] for note in notes)], "forecast")


def _fit_heading(fit: Fields, unit: Unit) -> str:
    return f"{fit['stream'] or 'fit'}: {equation(fit, f' per {unit.name}', unit.seconds)}"


def _trend_terms(fit: Fields, unit: Unit) -> list[Term]:
    model, powers = fit["model"], range(fit["degree"] + 1)
    offset = fit["end"] - model["origin"][0]
    factor = np.reshape(model["factor"] or [], (-1, len(powers)))
    names = ["level at the end", f"slope per {unit.name}"]
    names += [f"time^{power} per {unit.name}^{power}" for power in powers[2:]]
    keys = ["intercept", *list(fit["coef"])[-fit["degree"] :]]
    found = []
    for power, name, term in zip(powers, names, keys, strict=True):
        if power and fit["coef"][term] is None:
            found.append(Term(name, None, None, None, None, None))
            continue
        # The binomial theorem moves the polynomial's origin to the end.
        shift = [math.comb(k, power) * offset ** max(k - power, 0) for k in powers]
        weights = np.array(shift) * unit.seconds**power
        value, error = float(weights @ model["coef"]), math.hypot(*factor @ weights)
        p = fit["pvalue"][term] if power == fit["degree"] else None  # the others test 1970's
        if model["factor"]:
            reach = model["critical"] * error
            found.append(Term(name, value, error, value - reach, value + reach, p))
        else:
            found.append(Term(name, value, None, None, None, None))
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
    counts += [f"{key} {fit[key]:,}" for key in ("omitted", "skipped", "discounted") if fit[key]]
    if fit["model"]:
        counts += [
            f"R² {cell(fit['r2'])}",
            f"sigma {cell(fit['sigma'])}",
            f"{fit['errors']} errors",
        ]
    notes = [", ".join(counts)]
    if fit["start"] is not None:
        notes.append(f"from {date_text(fit['start'])} to {date_text(fit['end'])}")
    elif fit["age"] is not None:
        notes.append(f"the newest sample is {span_text(fit['age'])} old")
    if fit["unset"]:
        notes.append(unset_text(fit))
    if pairing := fit["pairing"]:
        notes.append(f"{pairing['paired']:,} intervals paired, {pairing['unpaired']:,} unpaired")
    if fit["status"] == "collinear":
        notes.append(f"collinear: {_ADVICE['collinear']}")
    return notes


def _forecast_lines(forecast: Fields, per: str | None) -> list[str]:
    name, heading, end = forecast["stream"], forecast["heading"], forecast["end"]
    if forecast["value"] is None:
        return [f"{name}: no samples"]
    unit, value = rate_unit_for([forecast], per), height_text(forecast["value"])
    rate = f"{height_text(unit.scaled(forecast['rate']), 4)} per {unit.name}"
    newest = forecast["reading" if forecast["doubted"] is None else "doubted"]
    course = f" and {heading}, at {rate}" if heading else "; too few readings to tell its course"
    if forecast["doubted"] is not None:
        course += f", but for an unconfirmed reading of {height_text(forecast['doubted'])}"
    age = forecast["queried"] - end
    lines = [
        f"{name}: {value}{course}",
        f"newest reading {height_text(newest)} at {date_text(end)}"
        + (f", {span_text(age)} old" if age >= 1 else ""),
        f"a run of {counted(forecast['n'], 'sample')} since {date_text(forecast['since'])}",
    ]
    if forecast["period"]:
        lines.append(f"a cycle repeats every {span_text(forecast['period'])}")
    return lines
