"""Reads CSV and its relatives.

Polars reads a chunk whole if each line is plainly a row. Otherwise it reads the lines that are,
and the others are judged one at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefit.errors import shown
from livefitd.feeds.formats.chunks import Chunk, Then
from livefitd.feeds.formats.fields import QUOTED_LINES, filled, split_at
from livefitd.feeds.formats.headings import squeezed
from livefitd.feeds.formats.layout import HEAD_LINES, Layout, find_layout, named_columns
from livefitd.feeds.formats.oddities import Kind, Oddities
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import Cells, Fault, FeedError, RawRows, mask, numbered, text_cells
from livefitd.feeds.values.numbers import EXACT_INTEGERS

Types = dict[int, type[pl.DataType]]


class _Judged(NamedTuple):
    rows: dict[int, list[str]]
    """The fields at each index of a line."""
    ragged: set[int]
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

    def read(self, chunk: Chunk) -> Iterator[tuple[RawRows, Chunk]]:
        """The chunk's rows, table by table, each with the lines that it leaves for later."""
        while True:
            chunk = chunk.without(max(self._start - chunk.after, 0))
            rows = self._read_whole(chunk) or self._read_mixed(chunk)
            rows = rows._replace(
                ignored=[*self._preamble, *rows.ignored],
                notes=self._layout.notes,
                prefers_comma=self._layout.prefers_comma,
                time_heading="".join(map(self._layout.heading, self._mapping.time[:1])),
            )
            chunk, self._preamble = chunk.without(rows.end - chunk.after), []
            yield rows, chunk
            if not self._new_header or not self._follow_header(chunk):
                return

    def _follow_header(self, chunk: Chunk) -> bool:
        """Switch to the header that opens the chunk. False if that must wait for rows below it."""
        head, self._new_header = chunk.head(HEAD_LINES), False
        final = chunk.then is Then.END or len(head) > QUOTED_LINES
        try:
            layout = find_layout(head, chunk.after, self._mapping, final=final)
            self._check_headings(layout)
        except FeedError as error:
            if final:
                raise FeedError(f"line {chunk.after + 1} starts another table: {error}") from None
            return False
        self._adopt(layout, chunk.after)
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

    def _read_whole(self, chunk: Chunk) -> RawRows | None:
        layout, separator = self._layout, self._layout.dialect.separator
        if layout.dialect.field or not chunk.data:
            return None
        table = self._parse_typed(chunk.data)
        if table is None or table.height != chunk.count or self._oddities.suspects(table).any():
            return None
        # Polars refuses a long row, but fills a short one with nulls.
        if table.to_series(-1).null_count() and (
            chunk.occurrences(separator) != chunk.count * (layout.width - 1) or b'"' in chunk.data
        ):
            return None
        lines = numbered(chunk.after, chunk.count)
        rows = RawRows(self._select(table), lines, chunk.after + chunk.count)
        if not self._mapping.whole:
            return rows
        texts = self._parse(chunk.data, separator, {}) if self._types else table
        return rows._replace(whole=self._whole(texts))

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

    def _whole(self, texts: pl.DataFrame) -> Cells:
        header = self._layout.header or self._mapping.names
        return Cells([*header, *[""] * texts.width][: texts.width], texts)

    def _fitted(self, fields: list[str], width: int) -> list[str | None]:
        """Exactly `width` cells. The last takes any surplus, so that nothing is lost."""
        if filled(fields) > width:
            fields = [
                *fields[: width - 1],
                self._layout.dialect.separator.join(fields[width - 1 :]),
            ]
        return [*(field or None for field in fields), *[None] * width][:width]

    def _read_mixed(self, chunk: Chunk) -> RawRows:
        layout, lines = self._layout, chunk.lines
        width = max(layout.width, layout.widths.stop - 1)
        names = [f"{at}" for at in range(width)]
        separator = "\t" if layout.dialect.field else layout.dialect.separator
        if layout.dialect.field:
            lines = lines.str.extract_all(layout.dialect.field).list.join(separator)
        mark = f"\\x{ord(separator):02x}"
        field = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        row = f"^{field}(?:{mark}{field}){{{layout.width - 1}}}$"
        plain = mask(lines.str.contains(row) & (lines != "")).copy()
        table, places = text_cells(names, []), np.flatnonzero(plain)
        if len(places):
            table = self._parse(lines.filter(plain).str.join("\n").item().encode(), separator, {})
            plain[places] = ~self._oddities.suspects(table)
            table = table.with_columns(
                pl.lit(None, pl.String).alias(n) for n in names[layout.width :]
            )
        judged = self._judge(chunk, plain)
        table, places = table.filter(plain[places]), np.flatnonzero(plain)
        faults = np.zeros(len(places), np.uint8)
        if judged.rows:
            fitted = [self._fitted(row, width) for row in judged.rows.values()]
            ragged = [Fault.RAGGED if at in judged.ragged else 0 for at in judged.rows]
            order = np.argsort(places := np.append(places, list(judged.rows)), kind="stable")
            table = pl.concat([table, text_cells(names, fitted)])[order]
            places, faults = places[order], np.append(faults, np.array(ragged, np.uint8))[order]
        cells, end = self._select(table), chunk.after + judged.end
        if judged.ragged:  # whose cells may lie under the wrong names
            cells = pl.DataFrame([each.set(pl.Series(faults != 0), None) for each in cells])
        whole = self._whole(table) if self._mapping.whole else None
        return RawRows(cells, places + chunk.after + 1, end, faults, judged.ignored, whole=whole)

    def _judge(self, chunk: Chunk, plain: NDArray[np.bool_]) -> _Judged:
        """Takes the lines that are not plain, and clears those that prove not to be."""
        texts = [] if plain.all() else chunk.lines.to_list()
        judged, free = _Judged({}, set(), [], chunk.count), 0
        more = chunk.then is not Then.END
        for at in np.flatnonzero(~plain).tolist():
            if at < free:
                continue
            split, line = split_at(texts, at, self._layout.dialect), chunk.after + at + 1
            kind = self._oddities.judge(texts, at, split, line, more)
            self._new_header = kind is Kind.NEW_HEADER
            if self._new_header or (split.unclosed and chunk.then in (Then.MORE, Then.LATER)):
                plain[at:] = False
                return judged._replace(end=at)
            if kind in (Kind.ROW, Kind.RAGGED):
                judged.rows[at] = split.fields or [texts[at]]
                if kind is Kind.RAGGED:
                    judged.ragged.add(at)
            else:
                judged.ignored.append((kind, line))
            if kind in (Kind.ROW, Kind.HEADER):
                free = at + split.lines
                plain[at:free] = False
                judged.ignored.extend(("inside quotes", line + n) for n in range(1, split.lines))
        return judged


def _may_be_rounded(column: pl.Series) -> bool:
    """Whether a value is so large that only its text shows if float64 holds it."""
    ends = column.min(), column.max()
    return any(isinstance(end, float) and abs(end) >= EXACT_INTEGERS for end in ends)
