"""Reads JSON Lines, and JSON whose records fill an array or span lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from livefitd.feeds.formats.chunks import LONGEST_LINE_BYTES, Chunk, Then
from livefitd.feeds.formats.objects import (
    absent_note,
    as_object,
    from_json,
    json_texts,
    path_to,
    to_cells,
)
from livefitd.feeds.mapping import Mapping, position
from livefitd.feeds.raw import FeedError, RawRows, mask, numbered, text_cells

_RECORD_START = re.compile(r"[^\s,\[\]]")
_RECORDS_AT_ONCE = 50_000


class JsonLines:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping, self._columns = mapping, mapping.columns
        self._notes: list[str] | None = None

    def read(self, chunk: Chunk) -> Iterator[tuple[RawRows, Chunk]]:
        numbers, end = numbered(chunk.after, chunk.count), chunk.after + chunk.count
        first = from_json(chunk.data[: chunk.data.find(b"\n")])
        if self._notes is None and isinstance(first, dict):
            self._notes = absent_note(first, self._columns)
        cells = self._read_whole(chunk, first)
        faults, used = np.zeros(chunk.count, np.uint8), np.ones(chunk.count, np.bool_)
        if cells is None:
            cells = text_cells(self._columns, []).clear(chunk.count)
        whole = chunk.lines.str.strip_chars() if self._mapping.whole else None
        # A null may be a field that is spelt or nested differently in this record.
        has_null = cells.select(null=pl.any_horizontal(pl.all().is_null())).to_series()
        if len(unread := np.flatnonzero(mask(has_null))):
            texts = chunk.lines.gather(unread).str.strip_chars(" \t,\0\x1e\ufeff")
            used[unread] = ~mask(texts.str.contains("^(#|//|```|$)"))
            records = list(map(from_json, texts))
            picked, faults[unread] = to_cells(records, self._columns, self._mapping.bare)
            if whole is not None:
                whole.scatter(unread, _as_objects(records, texts))
            cells = pl.DataFrame([each.scatter(unread, picked[each.name]) for each in cells])
        ignored = [("empty or a comment", line) for line in numbers[~used].tolist()]
        notes = self._notes or ()
        rows = RawRows(cells.filter(used), numbers[used], end, faults[used], ignored, notes)
        whole = None if whole is None else whole.filter(used)
        yield rows._replace(whole=whole), chunk.without(chunk.count)

    def _read_whole(self, chunk: Chunk, first: Any) -> pl.DataFrame | None:
        """The fields as text, where the first record has them, if each line is a record."""
        schema: dict[str, Any] = {}
        fields = {}
        for column in self._columns:
            path = path_to(first, column) or ()
            keys = [key for key in path if isinstance(key, str)]
            if not keys or len(keys) < len(path) or position(column) is not None:
                return None
            level = schema
            for key in keys:
                level = level.setdefault(key, {})
            fields[column] = keys
        try:
            table = pl.read_ndjson(chunk.data, schema={k: _type_of(v) for k, v in schema.items()})
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None
        cells = pl.DataFrame({name: nested(table, keys) for name, keys in fields.items()})
        return cells if table.height == chunk.count and set(cells.dtypes) == {pl.String} else None


def _as_objects(records: list[Any], texts: pl.Series) -> pl.Series:
    """The lines as they are, but for those that are not strictly JSON objects."""
    is_object = pl.Series([type(record) is dict for record in records])
    as_is = is_object & ~texts.str.contains("NaN|Infinity")
    return texts.zip_with(as_is, json_texts(map(as_object, records, texts)))


def _type_of(fields: dict[str, Any]) -> pl.DataType:
    return pl.Struct({k: _type_of(v) for k, v in fields.items()}) if fields else pl.String()


def nested(table: pl.DataFrame, keys: list[str]) -> pl.Series:
    column = table[keys[0]]
    for key in keys[1:]:
        column = column.struct.unnest()[key]
    return column


class JsonDocument:
    """Reads an array or indented JSON. Rows are numbered by record: all may share a line."""

    def __init__(self, mapping: Mapping) -> None:
        self._mapping, self._columns, self._count = mapping, mapping.columns, 0
        self._notes: list[str] = []

    def read(self, chunk: Chunk) -> Iterator[tuple[RawRows, Chunk]]:
        text, decoder, at = chunk.data.decode(), json.JSONDecoder(), 0
        records: list[Any] = []
        while start := _RECORD_START.search(text, at):
            at = start.start()
            try:
                record, at = decoder.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                stop = getattr(error, "pos", at)
                may_go_on = chunk.then is not Then.END and not text[stop:].strip()
                if not may_go_on or len(text) - at > LONGEST_LINE_BYTES:
                    line = chunk.after + text.count("\n", 0, stop) + 1
                    raise FeedError(f"line {line}: the JSON is broken or cut short") from None
                break
            records.append(record)
            if len(records) == _RECORDS_AT_ONCE:
                yield self._rows(records), chunk
                records = []
        at = at if start else len(text)
        rest = Chunk(text[at:].encode(), chunk.after + text.count("\n", 0, at), chunk.then)
        yield self._rows(records), rest

    def _rows(self, records: list[Any]) -> RawRows:
        if records and not self._count:
            absent = absent_note(records[0], self._columns)
            self._notes = ["records are counted in place of lines", *absent]
        cells, faults = to_cells(records, self._columns, self._mapping.bare)
        whole = json_texts(map(as_object, records)) if self._mapping.whole else None
        lines, self._count = numbered(self._count, len(records)), self._count + len(records)
        return RawRows(cells, lines, self._count, faults, notes=self._notes, whole=whole)
