"""A stream's kept samples as CSV, which a spreadsheet opens and `livefit feed` reads back."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from livefit import Table
from livefitd.views.spreadsheet import as_text

_ROWS_AT_ONCE = 50_000


def csv_pieces(samples: Table) -> Iterator[str]:
    """Times are in UTC, with as many decimals as they need."""
    columns = dict(samples.columns)
    nanoseconds = columns.pop("time_ns")
    units: dict[Any, int] = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
    unit = next(name for name, size in units.items() if not (nanoseconds % size).any())
    columns["time"] = nanoseconds.view("datetime64[ns]")
    if (columns["weight"] == 1).all():
        del columns["weight"]
    yield "\ufeff" + _lines([map(as_text, columns)])  # without the mark, Excel assumes no UTF-8
    for first in range(0, len(samples), _ROWS_AT_ONCE):
        time, *rest = (column[first : first + _ROWS_AT_ONCE] for column in columns.values())
        piece = np.datetime_as_string(time, unit, "UTC"), *rest
        yield _lines(zip(*(column.tolist() for column in piece), strict=True))


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()
