"""Writes whole rows and their results as CSV that a spreadsheet may open."""

import json
import logging
from collections.abc import Iterator
from typing import Any

import polars as pl

from livefit.frames.series import listed
from livefitd.feeds.predictions.columns import Added, free_names, named_columns
from livefitd.feeds.predictions.json_rows import encoded
from livefitd.feeds.raw import Cells, Whole

log = logging.getLogger("livefitd.feeds")

_FORMULA = r"^(\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"
_SIGNED_NUMBER = r"^ *[-+][.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)? *$"


class CsvRows:
    """A column that first appears in a later row goes on the right, under a new header."""

    def __init__(self) -> None:
        self._header: dict[tuple[str, bool], str] = {}
        """The heading of each column, by its name and whether it is an added one."""

    def tables(self, whole: Whole, added: Added) -> Iterator[pl.DataFrame]:
        """The header, if it is new, and the rows."""
        own = named_columns(whole) if isinstance(whole, Cells) else _flattened(whole)
        columns = {(name, False): _as_text(cells) for name, cells in own.items()}
        columns |= {(name, True): cells for name, cells in added.items()}
        if new := [key for key in columns if key not in self._header]:
            if self._header:
                log.warning("a new header follows, to add %s", listed([name for name, _ in new]))
            taken = set(self._header.values())
            for key in new:
                [self._header[key]] = free_names([key[0]], taken)
                taken.add(self._header[key])
            headings = _as_text(pl.Series(list(self._header.values()), dtype=pl.String))
            yield headings.to_frame().transpose()
        absent = next(iter(added.values())).clear(len(next(iter(added.values()))))
        yield pl.DataFrame({f"{at}": columns.get(k, absent) for at, k in enumerate(self._header)})


def _as_text(cells: pl.Series) -> pl.Series:
    """An apostrophe goes before what a spreadsheet would run. `feed` takes it off again."""
    if cells.dtype.is_nested() or cells.dtype == pl.Duration:
        cells = encoded(cells).set(cells.is_null(), None)
    elif cells.dtype.is_numeric() or cells.dtype.is_temporal():
        return cells
    cells = cells.cast(pl.String)
    if not (risky := cells.str.contains(_FORMULA)).any():
        return cells
    risky &= ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells) if risky.any() else cells


def _flattened(objects: pl.Series) -> dict[str, pl.Series]:
    """A column for each dotted path, as `feed` names them. A list stays JSON."""
    columns: dict[str, list[str | None]] = {}
    for row, text in enumerate(objects):
        for name, cell in _cells(json.loads(text), ""):
            column = columns.get(name) or columns.setdefault(name, [None] * len(objects))
            while column[row] is not None:  # as when "a.b" lies beside {"a": {"b": …}}
                name += "_2"
                column = columns.setdefault(name, [None] * len(objects))
            column[row] = cell
    return {name: pl.Series(cells, dtype=pl.String) for name, cells in columns.items()}


def _cells(fields: dict[str, Any], prefix: str) -> Iterator[tuple[str, str | None]]:
    for key, value in fields.items():
        if value is None or type(value) is str:
            yield prefix + key, value
        elif type(value) is dict and value:
            yield from _cells(value, f"{prefix}{key}.")
        elif type(value) is float or type(value) is int:
            yield prefix + key, repr(value)
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False)
