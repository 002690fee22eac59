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

    def __init__(self, columns: dict[str, Column]) -> None:
        self.columns = columns

    @classmethod
    def from_wire(cls, columns: dict[str, Any]) -> Self:
        return cls({name: _decode(column) for name, column in columns.items()})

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

    def __repr__(self) -> str:
        more = f"\n… {len(self):,} rows in all" if len(self) > _SHOWN_ROWS else ""
        return display.table_text(self._first_cells()) + more

    def _repr_html_(self) -> str:
        return display.table_html(self._first_cells(), f"{len(self):,} rows")

    def _first_cells(self) -> list[list[str]]:
        head = Table({name: column[:_SHOWN_ROWS] for name, column in self.columns.items()})
        return [list(self.columns), *([display.cell(v) for v in row.values()] for row in head)]


def _decode(column: Any) -> Column:
    if isinstance(column, list):
        return np.fromiter(column, object, len(column))
    values = np.frombuffer(column["data"], column["type"])
    return _decode(column["labels"])[values] if "labels" in column else values.copy()
