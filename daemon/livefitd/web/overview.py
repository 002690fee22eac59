"""One page of the list of streams. The daemon searches and sorts, so little crosses the wire."""

from typing import Any

from livefit import Client, Table
from livefit.results.display import cell, printable, span_text
from livefit.results.units import Unit, unit_for
from livefitd.views.wording import slope_unit
from livefitd.web.query import Query, number_of, span_of

PAGE_ROWS = 100
_USED = ("stream", "status", "trend", "n", "start", "end", "slope", "r2", "age", "skipped")


def stream_list(client: Client, query: Query) -> dict[str, Any]:
    search = query.get("search", "")
    pattern = search if "*" in search else f"*{search}*" if search else "*"
    first = (max(int(number_of(query, "page") or 1), 1) - 1) * PAGE_ROWS
    stop = first + PAGE_ROWS
    fits = client.fits(pattern, sort=query.get("sort") or None, limit=stop + 1, **span_of(query))
    page = list(Table({name: fits[name][first:stop] for name in _USED}))
    unit = unit_for(page, query.get("per"))
    return {
        "rows": [_row(row, unit) for row in page],
        "first": first,
        "more": len(fits) > stop,
        "total": client.status()["streams"],
    }


def _row(row: dict[str, Any], of_trends: Unit) -> dict[str, Any]:
    slope = slope_unit(row["trend"], of_trends).text(row["slope"], 4)
    if row["slope"] is None:
        slope = "several terms" if row["status"] == "ok" else row["status"].replace("_", " ")
    figures = [cell(row["r2"], 4), cell(row["n"]), span_text(row["age"]), cell(row["skipped"])]
    return {"stream": row["stream"], "cells": [printable(row["stream"]), slope, *figures]}
