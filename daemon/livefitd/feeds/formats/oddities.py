"""Tells what a line of delimited text is when it is not plainly a row."""

import re
from enum import StrEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefitd.feeds.formats.fields import VALUE, SplitLine, filled, is_value, split_at
from livefitd.feeds.formats.headings import closest
from livefitd.feeds.formats.layout import Layout, named_columns
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import mask
from livefitd.feeds.values.numbers import NO_READING, is_unit

_TOTAL = r"(?i)^ *((grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|(min|max)(imum)?):? *$"
_MOMENT = r"\d[-/. ]\w+[-/. ]\d|\d{8}"
"""A date or a Unix time. A small count could itself be a total."""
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
        self._y = layout.places[mapping.telltales[0]]
        self._inputs = [layout.places[name] for name in mapping.numeric] if mapping.whole else []
        self._header_end = after + layout.start
        self._has_totals = all(layout.places[key] for key in mapping.keys)
        self._times = [layout.places[name] for name in mapping.time]
        self._last_judged = self._header_end
        self._seen_rows = False
        """Whether a row has come since the last header."""
        self._after_gap = False
        """Whether an empty line has come since the last row."""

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
                is_remark = texts.str.contains(f"^{self._layout.comment}|{_TOTAL}")
                found[worded] |= mask(is_remark | (texts == name))
        return found

    def judge(self, texts: list[str], at: int, split: SplitLine, line: int, more: bool) -> Kind:
        """Call it in order for each line that is not a plain row. `more`: lines may follow."""
        if line > self._last_judged + 1:
            self._seen_rows, self._after_gap = True, False
        kind = self._kind(texts, at, split, line, more)
        self._last_judged = line
        if kind is Kind.EMPTY:
            self._after_gap = True
        elif kind is Kind.HEADER:
            self._header_end = self._last_judged = line + split.lines - 1
            self._seen_rows = self._after_gap = False
        elif kind is Kind.ROW and any(map(is_value, split.fields)):
            self._seen_rows, self._after_gap = True, False
        return kind

    def _kind(self, texts: list[str], at: int, split: SplitLine, line: int, more: bool) -> Kind:
        layout, text, fields = self._layout, texts[at], split.fields
        if not text.strip(f' \t\0\x1a"{layout.dialect.separator}'):
            return Kind.EMPTY
        names = tuple(split_at(texts, at, layout.dialect, header=True).fields)
        if names and layout.header in (names, ("", *names)):
            return Kind.HEADER
        if self._opens_table(names, texts, at + split.lines, more):
            return Kind.NEW_HEADER
        is_rule = re.search("[-=_*`]{3}", text) and not re.search(r"\w", text)
        if is_rule or (re.match(layout.comment, text) and not (fields and _is_absent(fields[0]))):
            return Kind.COMMENT
        if self._is_total(fields):
            return Kind.TOTAL
        worded = not any(map(is_value, fields)) and (
            "-" in fields or not all(map(_is_absent, fields))
        )
        if worded and not self._seen_rows and line <= self._header_end + _UNIT_LINES:
            # It may be a first row with no reading, which must not be lost if rows are passed on.
            cells = (fields[at].strip() for at in self._inputs if at < len(fields))
            if not self._inputs or any(map(is_unit, cells)):
                return Kind.UNITS
        return Kind.ROW if layout.holds(fields) else Kind.RAGGED

    def _is_total(self, fields: list[str]) -> bool:
        """A row with a time of its own is a reading, whatever its label."""
        if not (self._has_totals and fields and re.match(_TOTAL, fields[0])):
            return False
        time = " ".join(fields[at].strip() for at in self._times if at < len(fields))
        return not re.search(_MOMENT, time)

    def _opens_table(
        self, names: tuple[str, ...], texts: list[str], below: int, more: bool
    ) -> bool:
        """Whether these are a header's names, under which the columns may lie elsewhere."""
        dialect, old = self._layout.dialect, self._layout.header
        if not self._named or (len(names) > self._y and is_value(names[self._y])):
            return False
        lines = range(below, min(below + _UNIT_LINES, len(texts)))
        rows = [split_at(texts, at, dialect).fields for at in lines]
        if not all(closest(name, names) for name in self._named):
            if any(map(is_value, names)):
                return False
            if (kept := sum(bool(name and closest(name, old)) for name in names)) > 1:
                return True
            # With so little in common it may be a logger's message, so it must head rows.
            set_apart = self._seen_rows and (kept == 1 or self._after_gap)
            is_remark = re.match(self._layout.comment, texts[below - 1])
            return set_apart and not is_remark and _heads(names, rows, more)
        # Any sentence splits at spaces, so one that holds the names must also fit the rows.
        return not dialect.field or not rows or len(names) in map(len, rows)


def _heads(names: tuple[str, ...], rows: list[list[str]], more: bool) -> bool:
    """Whether these are different words with values below them, or with rows yet to come."""
    words = {name.strip() for name in names if not _is_absent(name)}
    if len(words) < max(filled(names), 2):
        return False
    first = next((row for row in rows if any(map(is_value, row))), None)
    return len(first) == len(names) if first else more and len(rows) < _UNIT_LINES


def _holds_value(cells: pl.Series) -> NDArray[np.bool_]:
    return mask(cells.str.contains(VALUE) if cells.dtype == pl.String else cells.is_not_null())


def _is_absent(field: str) -> bool:
    return re.match(NO_READING, field.strip()) is not None
