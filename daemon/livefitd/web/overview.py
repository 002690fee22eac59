"""One page of the list of streams. The daemon searches and sorts, so little crosses the wire."""

from typing import Any

from livefit import Client, Table
from livefit.results.display import cell, printable, span_text
from livefit.results.units import Unit, fitted_unit, is_timed, row_unit_for
from livefitd.views.listing import coefficients_in, with_targets
from livefitd.views.wording import coefficients_text, slope_unit
from livefitd.web.query import Query, number_of, span_of
from livefitd.web.verdicts import verdicts_of

PAGE_ROWS = 100


def stream_list(client: Client, query: Query) -> dict[str, Any]:
    search = query.get("search", "")
    pattern = search if "*" in search else f"*{search}*" if search else "*"
    first = (max(int(number_of(query, "page") or 1), 1) - 1) * PAGE_ROWS
    stop = first + PAGE_ROWS
    fits = client.fits(pattern, sort=query.get("sort") or None, limit=stop + 1, **span_of(query))
    page = list(Table({name: column[first:stop] for name, column in fits.columns.items()}))
    unit = row_unit_for(page, query.get("per"))
    verdicts = verdicts_of(client, [row["stream"] for row in page])
    rows = zip(with_targets(client, page), verdicts, strict=True)
    return {
        "rows": [_row(row, unit) | {"verdict": verdict} for row, verdict in rows],
        "first": first,
        "more": len(fits) > stop,
        "total": client.status()["streams"],
    }


def _row(row: dict[str, Any], of_time: Unit) -> dict[str, Any]:
    unit = slope_unit(is_timed(row), of_time).of(fitted_unit(row))
    slope = unit.text(row["slope"], 4)
    if row["slope"] is None:
        several = printable(coefficients_text(coefficients_in(row), unit)) or "several terms"
        slope = several if row["status"] == "ok" else row["status"].replace("_", " ")
    figures = [cell(row["r2"], 4), cell(row["n"]), span_text(row["age"]), cell(row["skipped"])]
    return {"stream": row["stream"], "cells": [printable(row["stream"]), slope, *figures]}
