"""Writes whole rows and their results as CSV that a spreadsheet may open."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import polars as pl

from livefit.frames.series import listed
from livefitd.feeds.predictions.columns import Added, free_names, named_columns
from livefitd.feeds.predictions.json_rows import encoded
from livefitd.feeds.raw import Cells, Whole
from livefitd.views.spreadsheet import FORMULA, SIGNED_NUMBER

log = logging.getLogger("livefitd.feeds")

_TYPES = {str: pl.String, float: pl.Float64, int: pl.Int64}
_DEEPEST = 8
"""An object that is nested deeper stays JSON."""


class CsvRows:
    """A column that first appears in a later row goes on the right, under a new header."""

    def __init__(self) -> None:
        self._header: dict[tuple[str, bool], str] = {}
        """The heading of each column, by its name and whether it is an added one."""

    def write(self, whole: Whole, added: Added, file: IO[bytes]) -> None:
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
            headings.to_frame().transpose().write_csv(file, include_header=False)
        absent = added["predicted"].clear(len(added["predicted"]))
        table = pl.DataFrame({f"{at}": columns.get(k, absent) for at, k in enumerate(self._header)})
        table.write_csv(file, include_header=False)


def _as_text(cells: pl.Series) -> pl.Series:
    """`spreadsheet.as_text` for a whole column."""
    if cells.dtype.is_nested() or cells.dtype == pl.Duration:
        cells = encoded(cells).set(cells.is_null(), None)
    elif cells.dtype.is_numeric() or cells.dtype.is_temporal():
        return cells
    cells = cells.cast(pl.String)
    first, last = cells.min(), cells.max()
    if first is None or (str(first) >= "0" and str(last) < ":"):  # all start with a digit
        return cells
    risky = cells.str.contains(FORMULA) & ~cells.str.contains(SIGNED_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells) if risky.any() else cells


def _flattened(objects: pl.Series) -> dict[str, pl.Series]:
    """A column for each dotted path, as `feed` names them. A list stays JSON."""
    columns: dict[str, pl.Series] = {}
    for path, values in _fields(json.loads(f"[{objects.str.join(',').item()}]"), ()):
        [name] = free_names([_sound(".".join(path))], columns)
        columns[name] = _cells(values)
    return columns


def _fields(
    records: list[dict[str, Any]], path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    for key in dict.fromkeys(chain.from_iterable(records)):
        values = [record.get(key) for record in records]
        if dict not in set(map(type, values)) or len(path) == _DEEPEST:
            yield (*path, key), values
            continue
        others = [None if type(each) is dict and each else each for each in values]
        if others.count(None) < len(others):
            yield (*path, key), others
        yield from _fields([each if type(each) is dict else {} for each in values], (*path, key))


def _cells(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) == 1 and (kind := _TYPES.get(kinds.pop())):
        with suppress(TypeError, OverflowError, UnicodeError):
            return pl.Series(values, dtype=kind)
    texts = [
        each if each is None or type(each) is str else json.dumps(each, ensure_ascii=False)
        for each in values
    ]
    return pl.Series([each and _sound(each) for each in texts], dtype=pl.String)


def _sound(text: str) -> str:
    """JSON may hold half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
