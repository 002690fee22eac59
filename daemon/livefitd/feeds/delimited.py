"""Reads CSV and its relatives.

Polars reads a block whole if each line is a row of the usual width. Otherwise it reads the lines
that are, and the others are judged one at a time.
"""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from livefitd.feeds.blocks import Block, Then
from livefitd.feeds.fields import (
    COMMENT,
    QUOTED_LINES,
    STARTS_NUMBER,
    TOTAL,
    Record,
    is_value,
    record_at,
)
from livefitd.feeds.headings import closest
from livefitd.feeds.layout import HEAD_LINES, Layout, find_layout, named_columns
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.numbers import EXACT_INTEGERS, NO_READING
from livefitd.feeds.rows import Fault, Rows, mask, numbered, text_cells

_UNIT_LINES = 4
_ROW, _RAGGED, _NEW_HEADER = "row", "ragged", "new header"


class Delimited:
    def __init__(self, mapping: Mapping, layout: Layout, after: int) -> None:
        self._mapping = mapping
        self._adopt(layout, after)

    def _adopt(self, layout: Layout, after: int) -> None:
        mapping, separator = self._mapping, layout.dialect.separator
        self._layout = layout
        self._header_end = after + layout.start
        self._preamble = [("above the data", after + at + 1) for at in range(layout.top)]
        self._has_totals = 0 not in (layout.places[key] for key in mapping.keys)
        # Polars would take 1.234 for a fraction, so where that is in doubt it only splits.
        typed = separator != ";" and mapping.decimal != ","
        as_text = {layout.places[name] for name in (*mapping.keys, *mapping.time)}
        self._types: dict[int, type[pl.DataType]] = {
            at: pl.Float64
            for name in mapping.numeric
            if typed and (at := layout.places[name]) not in as_text
        }
        self._counts_time = len(mapping.time) == 1 and not mapping.time_format and not mapping.keys

    def read(self, block: Block) -> Iterator[tuple[Rows, Block]]:
        """Rows, each with the lines that they leave for later."""
        while True:
            if (skip := self._header_end - block.after) > 0:
                block = block.without(skip)
            rows = self._read_whole(block) or self._read_mixed(block)
            ignored, self._preamble = [*self._preamble, *rows.ignored], []
            done = rows.end - block.after
            rest = Block(b"", rows.end, block.then) if done == block.count else block.without(done)
            comma = self._layout.dialect.separator == ";"
            yield (
                rows._replace(ignored=ignored, notes=self._layout.notes, prefers_comma=comma),
                rest,
            )
            head = rest.head(HEAD_LINES)
            if not head or not self._is_header(
                record_at(head, 0, self._layout.dialect, header=True)
            ):
                return
            final = block.then is Then.END
            if len(head) < _UNIT_LINES and not final:
                return
            self._adopt(find_layout(head, rest.after, self._mapping, final=True), rest.after)
            block = rest

    def _read_whole(self, block: Block) -> Rows | None:
        layout = self._layout
        if layout.dialect.field or not block.data:
            return None
        near_header = block.after < self._header_end + _UNIT_LINES
        if near_header and not self._regular(pl.Series(block.head(_UNIT_LINES))).all():
            return None
        table = self._parse(block.data, layout.dialect.separator)
        if table is None or table.height != block.count:
            return None
        first, last, y = (table.to_series(at) for at in (0, -1, layout.places[self._mapping.y[0]]))
        # Polars refuses a long row, but fills a short one with nulls.
        if last.null_count():
            separators = block.occurrences(layout.dialect.separator)
            if separators != block.count * (layout.width - 1) or b'"' in block.data:
                return None
        if y.null_count() and table.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return None
        if first.dtype == pl.String and first.str.contains(f"^{COMMENT}|{TOTAL}$").any():
            return None
        if (
            y.dtype == pl.String
            and y.str.strip_chars().is_in([name.strip() for name in layout.header if name]).any()
        ):
            return None
        return Rows(
            self._select(table), numbered(block.after, block.count), block.after + block.count
        )

    def _parse(self, data: bytes, separator: str) -> pl.DataFrame | None:
        """With numbers as such until that fails once, and as text from then on."""
        if self._counts_time:
            at, self._counts_time = self._layout.places[self._mapping.time[0]], False
            fields = data[: data.find(b"\n")].split(separator.encode())
            if at < len(fields) and fields[at].isdigit():
                self._types[at] = pl.Int64
        for types in [self._types, {}] if self._types else [{}]:
            schema = {f"{at}": types.get(at, pl.String) for at in range(self._layout.width)}
            try:
                table = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
            except pl.exceptions.PolarsError:
                continue
            floats = (table.to_series(at) for at, kind in types.items() if kind is pl.Float64)
            if not any(map(_may_be_rounded, floats)):
                self._types = types
                return table
        return None

    def _select(self, table: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame({name: table.to_series(at) for name, at in self._layout.places.items()})

    def _regular(self, lines: pl.Series) -> pl.Series:
        """Which lines are plainly one row: the usual width, sound quotes, and a number."""
        layout = self._layout
        mark = "\\x{:02x}".format(ord("\t" if layout.dialect.field else layout.dialect.separator))
        field = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        y = layout.places[self._mapping.y[0]]
        number = f'(?:"{STARTS_NUMBER}[^"]*"| *[-+]?[.,]?\\d[^"{mark}]*)'.replace(
            "[.,]", "[.]" if mark == "\\x2c" else "[.,]", 2
        )
        row = f"^(?:{field}{mark}){{{y}}}{number}(?:{mark}{field}){{{layout.width - y - 1}}}$"
        plain = lines.str.contains(row) & ~lines.str.contains(f"^{COMMENT}|{TOTAL}{mark}")
        if layout.header and is_value(layout.header[y]):
            plain &= lines != layout.dialect.separator.join(layout.header)
        return plain

    def _read_mixed(self, block: Block) -> Rows:
        layout, columns = self._layout, self._mapping.columns
        lines, separator = block.lines, layout.dialect.separator
        if layout.dialect.field:
            words = lines.str.extract_all(layout.dialect.field)
            lines, separator = words.list.join("\t"), "\t"
        regular = mask(self._regular(lines)).copy()
        texts = [] if regular.all() else block.lines.to_list()
        odd: dict[int, list[str] | None] = {}
        ignored, end, free = [], block.count, 0
        for at in np.flatnonzero(~regular).tolist():
            if at < free:
                continue
            record = record_at(texts, at, layout.dialect)
            kind = self._judge(texts, at, record, block.after + at + 1)
            if kind == _NEW_HEADER or (
                kind == _RAGGED and record.unclosed and block.then in (Then.MORE, Then.LATER)
            ):
                end = at
                break
            if kind in (_ROW, _RAGGED):
                odd[at] = record.fields if kind == _ROW else None
            else:
                ignored.append((kind, block.after + at + 1))
            if kind in (_ROW, "header") and record.lines > 1:
                free = at + min(record.lines, QUOTED_LINES)
                regular[at:free] = False
                ignored += [
                    ("inside quotes", block.after + each + 1) for each in range(at + 1, free)
                ]
        regular[end:] = False
        cells = text_cells(
            columns,
            [
                [row[layout.places[name]] if row else None for name in columns]
                for row in odd.values()
            ],
        )
        places = np.array(list(odd), np.int64)
        faults = np.array([0 if row else Fault.RAGGED for row in odd.values()], np.uint8)
        if regular.any():
            schema = {f"{at}": pl.String for at in range(layout.width)}
            data = lines.filter(regular).str.join("\n").item().encode()
            table = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
            places = np.concatenate([np.flatnonzero(regular), places])
            order = np.argsort(places, kind="stable")
            cells, places = pl.concat([self._select(table), cells])[order], places[order]
            faults = np.concatenate([np.zeros(table.height, np.uint8), faults])[order]
        return Rows(cells, places + block.after + 1, block.after + end, faults, ignored)

    def _judge(self, texts: list[str], at: int, record: Record, line: int) -> str:
        """What an unusual line is: a row, a ragged row, a new header, or a kind to ignore."""
        layout, fields = self._layout, record.fields
        if not texts[at].strip(f' \t\0\x1a"{layout.dialect.separator}'):
            return "empty"
        names = (
            record_at(texts, at, layout.dialect, header=True) if layout.dialect.field else record
        )
        header = tuple(names.fields)
        if (
            header
            and header in (layout.header, layout.header[1:])
            and (header == layout.header or not layout.header[0])
        ):
            self._header_end = line + record.lines - 1
            return "header"
        if self._is_header(names):
            return _NEW_HEADER
        if re.match(COMMENT, texts[at]) and not re.match(NO_READING, (fields or ["#"])[0]):
            return "comment"
        if not re.search(r"\w", texts[at]) and re.search("[-=_*]{3}", texts[at]):
            return "comment"
        if self._has_totals and fields and re.match(f"{TOTAL}$", fields[0].strip()):
            return "total"
        if line <= self._header_end + _UNIT_LINES and fields:
            used = [
                fields[place].strip() for place in layout.places.values() if place < len(fields)
            ]
            if not any(map(is_value, used)) and not all(
                re.match(NO_READING, cell) for cell in used
            ):
                return "units"
        return _ROW if layout.holds(fields) else _RAGGED

    def _is_header(self, record: Record) -> bool:
        named, fields = named_columns(self._mapping), tuple(record.fields)
        y = self._layout.places[self._mapping.y[0]]
        if (
            not named
            or any(map(is_value, fields))
            or (len(fields) > y and re.match(NO_READING, fields[y]) and fields[y])
        ):
            return False
        return all(closest(name, fields) for name in named)


def _may_be_rounded(column: pl.Series) -> bool:
    """Whether a value is so large that only its text shows if float64 holds it."""
    return bool((column.abs().max() or 0.0) >= EXACT_INTEGERS)  # type: ignore[operator]
