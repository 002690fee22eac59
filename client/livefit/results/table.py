"""Columns of equal length, and their form on the wire."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from livefit.results import display

Column = NDArray[Any]

_SHOWN_ROWS = 20


class Table:
    """`table["slope"]` is an array, and `pandas.DataFrame(table.columns)` a data frame.

    What the data do not determine is NaN.
    """

    omitted = 0
    """How many samples of the span are left out: for `samples`, those that are only in buckets."""

    def __init__(self, columns: dict[str, Column], omitted: int = 0) -> None:
        self.columns, self.omitted = columns, omitted

    @classmethod
    def from_wire(cls, columns: dict[str, Any], omitted: int = 0) -> Self:
        return cls({name: _decode(column) for name, column in columns.items()}, omitted)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The rows as dicts of plain values, with None for NaN."""
        columns = [
            np.where(np.isfinite(column), column, np.array(None)).tolist()
            if column.dtype.kind == "f"
            else column.tolist()
            for column in self.columns.values()
        ]
        return (dict(zip(self.columns, row, strict=True)) for row in zip(*columns, strict=True))

    def take(self, rows: Any) -> Self:
        """The rows that a slice, a mask or an array of positions picks."""
        return type(self)({name: column[rows] for name, column in self.columns.items()})

    def __repr__(self) -> str:
        more = [f"… {len(self):,} rows in all"] if len(self) > _SHOWN_ROWS else []
        return "\n".join([display.table_text(self._first_cells()), *more, *self._notes()])

    def _repr_html_(self) -> str:
        caption = "; ".join([f"{len(self):,} rows", *self._notes()])
        return display.table_html(self._first_cells(), caption)

    def _notes(self) -> list[str]:
        return [display.omitted_text(self.omitted)] if self.omitted else []

    def _first_cells(self) -> list[list[str]]:
        return [list(self.columns), *map(_cells, self.take(slice(_SHOWN_ROWS)))]


def _cells(row: dict[str, Any]) -> list[str]:
    times = _time_columns(row)
    return [
        display.moment_text(value)
        if name in times and isinstance(value, float)
        else display.cell(value)
        for name, value in row.items()
    ]


def _time_columns(row: dict[str, Any]) -> tuple[str, ...]:
    """Samples and buckets have a column for each input, which may have any other name."""
    if "time" in row:
        return ("time",) if "time_ns" in row else ("time", "start", "end")
    # Only a forecast has a state. The crossing of any other line is a value of its input.
    crossings = ("crossing", "crossing_low", "crossing_high") if row.get("state") else ()
    return ("start", "end", "since", "crossed", *crossings)


def _decode(column: Any) -> Column:
    if isinstance(column, list):
        return np.fromiter(column, object, len(column))
    values = np.frombuffer(column["data"], column["type"])
    return _decode(column["labels"])[values] if "labels" in column else values.copy()
