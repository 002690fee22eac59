"""The samples and bucket means behind a fit, in numbers that a chart can take."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from livefit import Client, Fit, Refused, Table, UnknownStream
from livefit.errors import shown
from livefit.results.coefficients import Fields
from livefit.terms.evaluation import SCALES
from livefit.values.floats import Floats

SLACK_SECONDS = 1e-6
"""A float holds a time only to about 240 ns, so an edge made from one is moved outwards."""

MOST_FETCHED_ROWS = 100_000
_SLICES = 128
_SLICE_ROWS = 64


class Points(NamedTuple):
    time: Floats
    x: Floats
    """One column for each input of the fit."""
    y: Floats
    weight: Floats

    def named(self, fit: Fit) -> dict[str, Floats]:
        """The inputs as `predict` takes them."""
        return dict(zip(fit.inputs, self.x.T, strict=True))

    def take(self, chosen: Any) -> "Points":
        return Points(*(column[chosen] for column in self))


class Evidence(NamedTuple):
    rows: Points
    means: Points
    kept: int
    """How many of the fit's samples are kept as rows. `rows` may hold only some."""


def span_of_fit(fit: Fields) -> dict[str, Any]:
    """The span that holds the samples of a fit, or of a row of fits."""
    return {"start": fit["start"] - SLACK_SECONDS, "end": fit["end"] + SLACK_SECONDS}


def fetch_evidence(client: Client, stream: str, fit: Fit, only_rows: bool) -> Evidence:
    """`only_rows` is for a span that is a count: a bucket may share its time, but not be in it."""
    if fit.start is None or fit.end is None:
        none = Points(np.empty(0), np.empty((0, len(fit.inputs))), np.empty(0), np.empty(0))
        return Evidence(none, none, 0)
    if (held := next(iter(client.streams(stream)), None)) is None:
        raise UnknownStream(f"the stream {shown(stream)} was dropped")
    start, end = span_of_fit(vars(fit)).values()
    buckets = client.history(stream, start=start, end=start if only_rows else end)
    count = fit.n - int(buckets["n"].sum())
    if held["rows"] <= MOST_FETCHED_ROWS or (count <= MOST_FETCHED_ROWS and not only_rows):
        table = client.samples(stream, partial=True, start=start, end=end)
    elif count <= MOST_FETCHED_ROWS:
        table = client.samples(stream, partial=True, last=count, end=end)
    else:
        horizon = buckets["end"].max(initial=fit.start)
        table = _slices(client, stream, horizon - SLACK_SECONDS, end)
    # Inputs follow the time column. Their names are not safe to use: one may be called "y".
    inputs = [] if held["trend"] else held["inputs"]
    places = [1 + inputs.index(name) if name in inputs else 0 for name in fit.inputs]
    rows = _defined(fit, _points(table, places)).take(slice(-fit.n, None))
    return Evidence(rows, _points(buckets, places), count)


def _defined(fit: Fit, rows: Points) -> Points:
    """Without those that a fit of other terms, or of another target, than the stream's skips."""
    if fit.model is None or (fit.terms is None and fit.target == "y"):
        return rows
    with np.errstate(all="ignore"):
        targets = SCALES[fit.target].there(rows.y)
    return rows.take(np.isfinite(targets) & ~np.isnan(fit.predict(rows.named(fit))))


def thinned(misses: Floats, most: int) -> Any:
    """The positions of an even selection, and of the worst misses, which must not be hidden."""
    if len(misses) <= most:
        return slice(None)
    worst = np.argpartition(np.abs(misses), -(most // 50))[-(most // 50) :]
    # A regular stride could beat with a periodic signal, so each pick is jittered in its stride.
    count = most - len(worst)
    picks = (np.arange(count) + np.random.default_rng(0).random(count)) * (len(misses) / count)
    return np.union1d(picks.astype(np.intp), worst)


def _slices(client: Client, stream: str, start: float, end: float) -> Table:
    """Short runs of rows from all over a span that holds too many to fetch."""
    is_instant = end - start < _SLICES * SLACK_SECONDS
    stops = [end] if is_instant else np.linspace(start, end, _SLICES + 1)[1:].tolist()
    pieces, reached = [], start
    for stop in stops:
        with suppress(Refused):  # too few rows lie before this stop
            table = client.samples(
                stream, partial=True, last=_SLICES * _SLICE_ROWS // len(stops), end=stop
            )
            fresh = table["time"] > reached
            pieces.append(table.take(fresh).columns)
            reached = table["time"].max(initial=reached)
    return Table({name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]})


def _points(table: Table, places: list[int]) -> Points:
    columns = list(table.columns.values())
    x = np.column_stack([columns[place] for place in places])
    return Points(table["time"], x, table["y"], table["weight"])
