"""The cells of tables with a row for each stream or stretch, under a heading."""

from collections.abc import Sequence
from typing import Any

from livefit import Forecast
from livefit.results.display import (
    cell,
    date_text,
    log_change_text,
    quantity_text,
    span_text,
    with_unit,
)
from livefit.results.prospect import Prospect, level_text, wait_text
from livefit.results.units import Unit, fitted_unit, is_timed, rate_unit_for, row_unit_for
from livefitd.views.wording import coefficients_text, half_width, slope_unit

Columns = dict[str, list[str]]

_MOST_TERM_COLUMNS = 8
"""If streams of many kinds have more terms between them, each stream's share one cell."""


def as_rows(columns: Columns) -> list[Sequence[str]]:
    return [list(columns), *zip(*columns.values(), strict=True)]


def fit_columns(rows: list[dict[str, Any]], per: str | None, level: float | None) -> Columns:
    """For the rows of `fits`."""
    columns = {
        "stream": [row["stream"] for row in rows],
        "status": [row["status"] for row in rows],
        "n": [cell(row["n"]) for row in rows],
    }
    if any(row["omitted"] for row in rows):
        columns["omitted"] = [cell(row["omitted"]) for row in rows]
    if any(row["target"] not in ("y", None) for row in rows):
        columns["target"] = [cell(row["target"]) for row in rows]
    if any(row["term"] not in ("x", "time", None) for row in rows):
        columns["term"] = [cell(row["term"]) for row in rows]
    columns |= _slope_columns(rows, per)
    ages = {"age": [span_text(row["age"]) for row in rows]}
    if level is not None:
        return columns | ages | prospect_columns([Prospect.of_row(row, level) for row in rows])
    if any(row["trend"] for row in rows):
        columns["level"] = list(map(_level_text, rows))
    if not all(map(is_timed, rows)):
        columns["intercept"] = [
            cell(None) if is_timed(row) else _fitted_text(row, "intercept") for row in rows
        ]
    return columns | {"R²": [cell(row["r2"], 4) for row in rows]} | ages


def stretch_columns(rows: list[dict[str, Any]], per: str | None) -> Columns:
    """For the rows of `rolling` and `breaks`, with the stream's `unit` and `target`."""
    columns = {name: [date_text(row[name]) for row in rows] for name in ("start", "end")}
    if any(row["start"] == row["end"] and row["n"] > 1 for row in rows):  # times tell nothing
        columns["offset"] = [cell(row["offset"]) for row in rows]
    columns |= {"n": [cell(row["n"]) for row in rows]} | _slope_columns(rows, per)
    if rows[0]["trend"]:
        columns["level"] = list(map(_level_text, rows))
    elif not is_timed(rows[0]):
        columns["intercept"] = [_fitted_text(row, "intercept") for row in rows]
    return columns | {"sigma": [_fitted_text(row, "sigma", 4) for row in rows]}


def score_columns(rows: list[dict[str, Any]]) -> Columns:
    def verdict(row: dict[str, Any]) -> str:
        if row["bias_low"] is None:
            return "no range" if row["status"] == "ok" else str(row["status"]).replace("_", " ")
        if row["bias_low"] <= 0 <= row["bias_high"]:
            where = "no clear difference"
        else:
            where = "above" if row["bias_low"] > 0 else "below"
        return where if row["target"] == "y" else f"{where}, in {row['target']}"

    def bias(row: dict[str, Any]) -> str:
        text = quantity_text(row["bias"], fitted_unit(row), 4)
        is_log = row["target"] == "log(y)" and row["bias"] is not None
        return f"{text} ({log_change_text(row['bias'])})" if is_log else text

    return {
        "stream": [row["stream"] for row in rows],
        "n": [cell(row["n"]) for row in rows],
        "bias": list(map(bias, rows)),
        "±": [cell(half_width(row["bias_low"], row["bias_high"]), 2) for row in rows],
        "total": [quantity_text(row["total"], fitted_unit(row), 4) for row in rows],
        "rmse": [_fitted_text(row, "rmse", 4) for row in rows],
        "verdict": list(map(verdict, rows)),
    }


def _slope_columns(rows: list[dict[str, Any]], per: str | None) -> Columns:
    of_time = row_unit_for(rows, per)
    sloped = [(row, slope_unit(is_timed(row), of_time).of(fitted_unit(row))) for row in rows]
    several = _term_columns(sloped)
    if several and all(row.get("slope") is None for row in rows):
        return several
    reaches = (unit.scaled(half_width(row.get("low"), row.get("high"))) for row, unit in sloped)
    slopes = [unit.text(row.get("slope")) for row, unit in sloped]
    return {"slope": slopes, "±": [cell(reach, 2) for reach in reaches], **several}


def coefficients_in(row: dict[str, Any]) -> dict[str, float]:
    """The coefficients in a row of `fits` that has several."""
    return {
        name.removeprefix("coef."): value
        for name, value in row.items()
        if name.startswith("coef.") and value is not None
    }


def _term_columns(sloped: list[tuple[dict[str, Any], Unit]]) -> Columns:
    """Only the time's coefficient has a unit, to keep the table narrow."""
    found = [(coefficients_in(row), unit) for row, unit in sloped]
    names = dict.fromkeys(name for each, _ in found for name in each)
    if len(names) > max([_MOST_TERM_COLUMNS, *(len(each) for each, _ in found)]):
        return {"coefficients": [coefficients_text(*each) or cell(None) for each in found]}
    return {
        f"coef.{name}": [slope_unit(name == "time", u).text(each.get(name)) for each, u in found]
        for name in names
    }


def forecast_columns(forecasts: list[Forecast], per: str | None) -> Columns:
    unit = rate_unit_for(map(vars, forecasts), per)
    return {
        "stream": [each.stream for each in forecasts],
        "level": [quantity_text(each.value, each.unit) for each in forecasts],
        "rate": [unit.of(each.unit).text(each.rate, 4) for each in forecasts],
        "since": [date_text(each.since) for each in forecasts],
        "age": [span_text(each.age) for each in forecasts],
    }


def prospect_columns(prospects: list[Prospect]) -> Columns:
    ranges = list(map(_range_cells, prospects))
    return {
        "now": [each.position for each in prospects],
        f"reaches {level_text(prospects[0].level)}": [each.words().answer for each in prospects],
        "earliest": [earliest for earliest, _ in ranges],
        "latest": [latest for _, latest in ranges],
    }


def _range_cells(prospect: Prospect) -> list[str]:
    found = prospect.crossing
    if found and found.state is None:
        return ["unbounded" if x is None else cell(x, 8) for x in (found.low, found.high)]
    if not found or found.state not in ("overdue", "approaching"):
        return ["", ""]
    now = (found.at or 0) - (found.remaining or 0)
    return ["never" if at is None else wait_text(at - now) for at in (found.low, found.high)]


def _fitted_text(row: dict[str, Any], name: str, digits: int = 6) -> str:
    return with_unit(cell(row[name], digits), fitted_unit(row))


def _level_text(row: dict[str, Any]) -> str:
    """Where a trend ends."""
    if not row["trend"] or row.get("slope") is None:
        return cell(None)
    return quantity_text((row["intercept"] or 0) + row["slope"] * row["end"], row.get("unit"))
