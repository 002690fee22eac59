"""One page of the list of streams. The whole fleet is judged, but only the page is put in words."""

import shlex
from collections import Counter
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit import BadRequest, Client, Table
from livefit.calls import DEFAULT_ENDPOINT
from livefit.errors import shown
from livefit.results.display import cell, quantity_text, span_text
from livefit.results.units import Unit, fitted_unit, is_timed, row_unit_for
from livefit.values.floats import Floats
from livefitd.views.answers import aimed_at
from livefitd.views.listing import coefficients_in
from livefitd.views.wording import coefficients_text, slope_unit
from livefitd.web.page.names import directory_of, legible
from livefitd.web.page.nearest import nearest
from livefitd.web.query import Query, number_of, span_of, threshold_of

PAGE_ROWS = 100
STATES = ("critical", "warning", "unknown", "ok", "none")
"""Worst first. "none" is for a stream with no limits, as "ok" would claim that it is watched."""

_SHOWN_TERMS = 3
_LAST_PAGE = 10**6
_MOST_NAMED = 2000  # beyond so many matches, it is quicker to judge every stream


def stream_list(client: Client, query: Query) -> dict[str, Any]:
    """The stream that is `held` stays on the page wherever it sorts, since it has the focus."""
    span, threshold = span_of(query), threshold_of(query)
    limits = aimed_at(threshold, span) if threshold else {}
    sort = query.get("sort") or ("crossing" if threshold else "state")
    found = _found(client, query.get("search", ""))
    asked = "*" if found is None or len(found) > _MOST_NAMED else found
    fleet = client.check(asked, reasons=False, **limits)
    if found is not None:
        fleet = fleet.take(np.fromiter(map(set(found).__contains__, fleet["stream"]), bool))
    states = np.where(fleet["limited"], fleet["state"], "none")
    order = _order(fleet, states, sort, partial(_column, client, asked, span))
    if (state := query.get("state", "")) not in ("", *STATES):
        raise BadRequest(f"state must be one of {', '.join(STATES)}, not {shown(state)}")
    names = fleet["stream"][order[states[order] == state] if state else order]
    first = _first_row(query)
    page = names[first : first + PAGE_ROWS].tolist()
    if (held := query.get("held")) and held not in page and held in names:
        page.insert(0 if held in names[:first] else len(page), held)
    return {
        "rows": _rows(client, page, limits, span, query.get("per")),
        "held": held,
        "sort": sort,
        "counts": dict.fromkeys(STATES, 0) | Counter(states.tolist()),
        "first": first,
        "stop": min(first + PAGE_ROWS, len(names)),
        "matches": len(names),
        "first_command": _first_command(client.endpoint),
    }


def verdict_of(row: dict[str, Any]) -> dict[str, Any]:
    """For a row of `check`."""
    return {"state": row["state"], "reason": legible(row["reason"]), "limited": row["limited"]}


def _first_command(endpoint: str) -> str:
    rows = r"printf 'power,temp\n0,21\n1,59\n2,102\n3,140\n'"
    where = "" if endpoint == DEFAULT_ENDPOINT else f" --endpoint {shlex.quote(endpoint)}"
    return f"{rows} | livefit feed - --stream first --x power --y temp{where}"


def _found(client: Client, search: str) -> list[str] | None:
    if not search.strip():
        return None
    return directory_of(frozenset(client.streams()["stream"])).found(search)


def _first_row(query: Query) -> int:
    page = number_of(query, "page") if query.get("page") else 1
    if not isinstance(page, int) or not 0 < page <= _LAST_PAGE:
        raise BadRequest("page must be a whole number from 1")
    return (page - 1) * PAGE_ROWS


def _order(fleet: Table, states: Any, sort: str, column_of: Any) -> NDArray[np.intp]:
    """What is undetermined comes last either way, and equals stay in the order of their names."""
    names, by = fleet["stream"].tolist(), sort.removeprefix("-")
    ranks = np.fromiter(map(directory_of(frozenset(names)).ranks.get, names), int)
    severity = np.select([states == state for state in STATES], range(len(STATES)))
    urgency = np.where(fleet["remaining"] == 0, -np.inf, fleet["remaining"])  # before overdue
    keys: dict[str, list[Any]] = {
        "state": [urgency, severity],
        "crossing": [severity, urgency],
        "remaining": [severity, urgency],
        "stream": [ranks],
        "value": [fleet["value"]],
    }
    sign = 1 if by == sort else -1
    return np.lexsort([ranks, *(sign * key for key in keys.get(by) or [column_of(by, names)])])


def _column(client: Client, asked: Any, span: dict[str, Any], name: str, names: Any) -> Floats:
    """A column of `fits`, as numbers in the order of `names`."""
    fits, _ = nearest(partial(client.fits, asked), span)
    if name not in fits:
        raise BadRequest(f"the list cannot be sorted by {shown(name)}")
    values = fits[name]
    if values.dtype == object:
        values = np.unique(values.astype(str), return_inverse=True)[1]
    by_stream = dict(zip(fits["stream"], values.tolist(), strict=True))
    return np.array(list(map(by_stream.get, names)), float)


def _rows(
    client: Client, names: list[str], limits: dict[str, Any], span: dict[str, Any], per: str | None
) -> list[dict[str, Any]]:
    """A stream that has just been dropped has none."""
    checked = client.check(names, sketch=True, **limits)
    fits = list(nearest(partial(client.fits, names), span)[0])
    unit, fit_of = row_unit_for(fits, per), {fit["stream"]: fit for fit in fits}
    rows = {
        row["stream"]: _row(row | {"left": left}, fit_of[row["stream"]], unit)
        for row, left in zip(checked, checked["left"].tolist(), strict=True)
        if row["stream"] in fit_of
    }
    return [rows[name] for name in names if name in rows]


def _row(checked: dict[str, Any], fit: dict[str, Any], of_time: Unit) -> dict[str, Any]:
    cells = {
        "value": quantity_text(checked["value"], checked["unit"], 4),
        "left": _left_text(checked["left"], checked["remaining"]),
        "slope": _slope_text(fit, of_time),
        "r2": cell(fit["r2"], 4),
        "n": cell(fit["n"]),
        "age": span_text(fit["age"]),
        "skipped": cell(fit["skipped"]),
    }
    return {
        "stream": fit["stream"],
        "name": legible(fit["stream"]),
        "verdict": verdict_of(checked),
        "sketch": checked["sketch"],
        "cells": cells,
    }


def _left_text(left: float, remaining: float | None) -> str:
    if left == 0:
        return "overdue" if remaining else "reached"
    return "not heading there" if left == np.inf else span_text(remaining)


def _slope_text(fit: dict[str, Any], of_time: Unit) -> str:
    unit = slope_unit(is_timed(fit), of_time).of(fitted_unit(fit))
    if fit["slope"] is not None:
        return unit.text(fit["slope"], 4)
    if fit["status"] != "ok":
        return "try another span" if fit["status"] == "refused" else fit["status"].replace("_", " ")
    if fit.get("coef.time^2") is not None:  # its coefficients are those of 1970
        return "a curve"
    terms = list(coefficients_in(fit).items())
    text = legible(coefficients_text(dict(terms[:_SHOWN_TERMS]), unit)) or "several terms"
    return f"{text}, …" if terms[_SHOWN_TERMS:] else text
