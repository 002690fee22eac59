"""Tells what a line of delimited text is when it is not plainly a row."""

import re
from enum import StrEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefitd.feeds.formats.fields import COMMENT, VALUE, Record, is_value, record_at
from livefitd.feeds.formats.headings import closest
from livefitd.feeds.formats.layout import Layout, named_columns
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.rows import mask
from livefitd.feeds.values.numbers import NO_READING

_TOTAL = r"(?i)^ *((grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|(min|max)(imum)?):? *$"
_UNIT_LINES = 4


class Kind(StrEnum):
    ROW = "row"
    RAGGED = "ragged"
    NEW_HEADER = "new header"
    HEADER = "repeated header"
    UNITS = "units"
    EMPTY = "empty"
    COMMENT = "comment"
    TOTAL = "total"


class Oddities:
    def __init__(self, mapping: Mapping, layout: Layout, after: int) -> None:
        self._layout, self._named = layout, named_columns(mapping)
        self._y = layout.places[mapping.y[0]]
        self._header_end = after + layout.start
        self._has_totals = all(layout.places[key] for key in mapping.keys)

    def suspects(self, table: pl.DataFrame) -> NDArray[np.bool_]:
        """Which rows of the usual width may be something else. Most tables cost one look."""
        first, y = table.to_series(0), table.to_series(self._y)
        found = np.zeros(table.height, np.bool_)
        if not (has_y := _holds_value(y)).all():
            rest = table.filter(~has_y)
            found[~has_y] = ~np.any([_holds_value(column) for column in rest], axis=0)
        if first.dtype == pl.String:
            # Nearly all start with a digit, and comparing is faster than matching.
            name = "".join(self._layout.header[:1])
            worded = mask((first < "0") | (first >= ":") | (first == name))
            if worded.any():
                texts = first.filter(worded)
                found[worded] |= mask(texts.str.contains(f"^{COMMENT}|{_TOTAL}") | (texts == name))
        return found

    def judge(self, texts: list[str], at: int, record: Record, line: int) -> Kind:
        layout, text, fields = self._layout, texts[at], record.fields
        if not text.strip(f' \t\0\x1a"{layout.dialect.separator}'):
            return Kind.EMPTY
        names = tuple(record_at(texts, at, layout.dialect, header=True).fields)
        if names and layout.header in (names, ("", *names)):
            self._header_end = line + record.lines - 1
            return Kind.HEADER
        if self._opens_table(names, texts, at + record.lines):
            return Kind.NEW_HEADER
        is_rule = re.search("[-=_*`]{3}", text) and not re.search(r"\w", text)
        if is_rule or (re.match(COMMENT, text) and not (fields and _is_absent(fields[0]))):
            return Kind.COMMENT
        if self._has_totals and fields and re.match(_TOTAL, fields[0]):
            return Kind.TOTAL
        worded = not any(map(is_value, fields)) and (
            "-" in fields or not all(map(_is_absent, fields))
        )
        if worded and line <= self._header_end + _UNIT_LINES:
            return Kind.UNITS
        return Kind.ROW if layout.holds(fields) else Kind.RAGGED

    def _opens_table(self, names: tuple[str, ...], texts: list[str], below: int) -> bool:
        """Whether these are a header's names, under which the columns may lie elsewhere."""
        dialect, old = self._layout.dialect, self._layout.header
        if not self._named or (len(names) > self._y and is_value(names[self._y])):
            return False
        if not all(closest(name, names) for name in self._named):
            kept = sum(bool(name and closest(name, old)) for name in names)
            return kept > 1 and not any(map(is_value, names))
        # Any sentence splits at spaces, so one that holds the names must also fit the rows.
        rows = range(below, min(below + _UNIT_LINES, len(texts)))
        widths = [len(record_at(texts, at, dialect).fields) for at in rows]
        return not dialect.field or not widths or len(names) in widths


def _holds_value(cells: pl.Series) -> NDArray[np.bool_]:
    return mask(cells.str.contains(VALUE) if cells.dtype == pl.String else cells.is_not_null())


def _is_absent(field: str) -> bool:
    return re.match(NO_READING, field.strip()) is not None
