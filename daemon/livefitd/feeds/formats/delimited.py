"""Reads CSV and its relatives.

Polars reads a block whole if each line is plainly a row. Otherwise it reads the lines that are,
and the others are judged one at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefit.errors import shown
from livefitd.feeds.formats.blocks import Block, Then
from livefitd.feeds.formats.fields import QUOTED_LINES, record_at
from livefitd.feeds.formats.headings import squeezed
from livefitd.feeds.formats.layout import HEAD_LINES, Layout, find_layout, named_columns
from livefitd.feeds.formats.oddities import Kind, Oddities
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.rows import Fault, FeedError, Rows, mask, numbered, text_cells
from livefitd.feeds.values.numbers import EXACT_INTEGERS

Types = dict[int, type[pl.DataType]]


class _Judged(NamedTuple):
    rows: dict[int, list[str] | None]
    """The fields at each index of a line, or None for a ragged one."""
    ignored: list[tuple[str, int]]
    end: int
    """The index of the first line that is left for later."""


class Delimited:
    def __init__(self, mapping: Mapping, layout: Layout, after: int) -> None:
        self._mapping = mapping
        self._adopt(layout, after)

    def _adopt(self, layout: Layout, after: int) -> None:
        mapping, places = self._mapping, layout.places
        self._layout, self._oddities = layout, Oddities(mapping, layout, after)
        self._start, self._new_header = after + layout.start, False
        self._preamble = [("above the data", after + at + 1) for at in range(layout.top)]
        self._types: Types = {}
        # Polars would take 1.234 for a fraction, so where that is in doubt it only splits.
        if not layout.prefers_comma and mapping.decimal != ",":
            self._types = {places[name]: pl.Float64 for name in mapping.numeric}
        for name in (*mapping.keys, *mapping.time):
            self._types.pop(places[name], None)
        if layout.counts_time:
            self._types[places[mapping.time[0]]] = pl.Int64

    def read(self, block: Block) -> Iterator[tuple[Rows, Block]]:
        """Rows, each with the lines that they leave for later."""
        while True:
            block = block.without(max(self._start - block.after, 0))
            rows = self._read_whole(block) or self._read_mixed(block)
            rows = rows._replace(
                ignored=[*self._preamble, *rows.ignored],
                notes=self._layout.notes,
                prefers_comma=self._layout.prefers_comma,
                time_heading="".join(map(self._layout.heading, self._mapping.time[:1])),
            )
            block, self._preamble = block.without(rows.end - block.after), []
            yield rows, block
            if not self._new_header or not self._follow_header(block):
                return

    def _follow_header(self, block: Block) -> bool:
        """Switch to the header that opens the block. False if that must wait for rows below it."""
        head, self._new_header = block.head(HEAD_LINES), False
        final = block.then is Then.END or len(head) > QUOTED_LINES
        try:
            layout = find_layout(head, block.after, self._mapping, final=final)
            self._check_headings(layout)
        except FeedError as error:
            if final:
                raise FeedError(f"line {block.after + 1} starts another table: {error}") from None
            return False
        self._adopt(layout, block.after)
        return True

    def _check_headings(self, layout: Layout) -> None:
        """One name finds both Temp (C) and Temp (F), which must not share a fit."""
        for column in named_columns(self._mapping):
            old, new = self._layout.heading(column), layout.heading(column)
            if squeezed(old) != squeezed(new):
                raise FeedError(
                    f"{shown(column)} was {shown(old)} and is now {shown(new)}; "
                    "give --x, --y or --time the full name of the one to read"
                )

    def _read_whole(self, block: Block) -> Rows | None:
        layout, separator = self._layout, self._layout.dialect.separator
        if layout.dialect.field or not block.data:
            return None
        table = self._parse_typed(block.data)
        if table is None or table.height != block.count or self._oddities.suspects(table).any():
            return None
        # Polars refuses a long row, but fills a short one with nulls.
        if table.to_series(-1).null_count() and (
            block.occurrences(separator) != block.count * (layout.width - 1) or b'"' in block.data
        ):
            return None
        lines = numbered(block.after, block.count)
        return Rows(self._select(table), lines, block.after + block.count)

    def _parse_typed(self, data: bytes) -> pl.DataFrame | None:
        """Parse numeric columns as numbers until that fails once, and as text from then on."""
        for types in [self._types, {}] if self._types else [{}]:
            try:
                table = self._parse(data, self._layout.dialect.separator, types)
            except pl.exceptions.PolarsError:
                continue
            floats = (table.to_series(at) for at, kind in types.items() if kind is pl.Float64)
            if not any(map(_may_be_rounded, floats)):
                self._types = types
                return table
        return None

    def _parse(self, data: bytes, separator: str, types: Types) -> pl.DataFrame:
        schema = {f"{at}": types.get(at, pl.String) for at in range(self._layout.width)}
        quote = '"' if b'"' in data else None  # faster without
        return pl.read_csv(
            data, has_header=False, separator=separator, quote_char=quote, schema=schema
        )

    def _select(self, table: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame({name: table.to_series(at) for name, at in self._layout.places.items()})

    def _read_mixed(self, block: Block) -> Rows:
        layout, columns, lines = self._layout, self._mapping.columns, block.lines
        separator = "\t" if layout.dialect.field else layout.dialect.separator
        if layout.dialect.field:
            lines = lines.str.extract_all(layout.dialect.field).list.join(separator)
        mark = f"\\x{ord(separator):02x}"
        field = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        row = f"^{field}(?:{mark}{field}){{{layout.width - 1}}}$"
        plain = mask(lines.str.contains(row) & (lines != "")).copy()
        cells, places = text_cells(columns, []), np.flatnonzero(plain)
        if len(places):
            table = self._parse(lines.filter(plain).str.join("\n").item().encode(), separator, {})
            plain[places] = ~self._oddities.suspects(table)
            cells = self._select(table)
        judged = self._judge(block, plain)
        cells, places = cells.filter(plain[places]), np.flatnonzero(plain)
        faults = np.zeros(len(places), np.uint8)
        if judged.rows:
            used = [layout.places[name] for name in columns]
            picked = [[row[at] if row else None for at in used] for row in judged.rows.values()]
            ragged = [0 if row else Fault.RAGGED for row in judged.rows.values()]
            order = np.argsort(places := np.append(places, list(judged.rows)), kind="stable")
            cells = pl.concat([cells, text_cells(columns, picked)])[order]
            places, faults = places[order], np.append(faults, np.array(ragged, np.uint8))[order]
        end = block.after + judged.end
        return Rows(cells, places + block.after + 1, end, faults, judged.ignored)

    def _judge(self, block: Block, plain: NDArray[np.bool_]) -> _Judged:
        """Takes the lines that are not plain, and clears those that prove not to be."""
        texts = [] if plain.all() else block.lines.to_list()
        judged, free = _Judged({}, [], block.count), 0
        more = block.then is not Then.END
        for at in np.flatnonzero(~plain).tolist():
            if at < free:
                continue
            record, line = record_at(texts, at, self._layout.dialect), block.after + at + 1
            kind = self._oddities.judge(texts, at, record, line, more)
            self._new_header = kind is Kind.NEW_HEADER
            if self._new_header or (record.unclosed and block.then in (Then.MORE, Then.LATER)):
                plain[at:] = False
                return judged._replace(end=at)
            if kind in (Kind.ROW, Kind.RAGGED):
                judged.rows[at] = record.fields if kind is Kind.ROW else None
            else:
                judged.ignored.append((kind, line))
            if kind in (Kind.ROW, Kind.HEADER):
                free = at + record.lines
                plain[at:free] = False
                judged.ignored.extend(("inside quotes", line + n) for n in range(1, record.lines))
        return judged


def _may_be_rounded(column: pl.Series) -> bool:
    """Whether a value is so large that only its text shows if float64 holds it."""
    ends = column.min(), column.max()
    return any(isinstance(end, float) and abs(end) >= EXACT_INTEGERS for end in ends)
