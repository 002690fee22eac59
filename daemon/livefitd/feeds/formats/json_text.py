"""Reads JSON Lines, and JSON whose records fill an array, lie under a key or span lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from livefit.errors import shown
from livefitd.feeds.formats import chunks, wrappers
from livefitd.feeds.formats.chunks import LONGEST_LINE_BYTES, Chunk, Then
from livefitd.feeds.formats.objects import (
    UNDECODABLE,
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
_DOCUMENT_START = re.compile(r"\S")
_RECORDS_AT_ONCE = 50_000


class JsonLines:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping, self._columns = mapping, mapping.columns
        self._notes: list[str] | None = None

    def read(self, chunk: Chunk) -> Iterator[tuple[RawRows, Chunk]]:
        numbers, end = numbered(chunk.after, chunk.count), chunk.after + chunk.count
        first = from_json(chunk.data[: chunk.data.find(b"\n")])
        if self._notes is None and isinstance(first, dict):
            self._notes = _notes_on(first, self._columns)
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


def _notes_on(first: Any, columns: tuple[str, ...]) -> list[str]:
    return absent_note(first, columns) + wrappers.lists_note(first, columns)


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
    """Reads an array or indented JSON. Rows are numbered by record: all may share a line.

    With --records, it reads that list of each document, as of each page that an API gave.
    """

    def __init__(self, mapping: Mapping) -> None:
        self._mapping, self._columns, self._count = mapping, mapping.columns, 0
        self._notes = ["records are counted in place of lines"]
        self._start = _DOCUMENT_START if mapping.records else _RECORD_START
        self._seen_list = False
        self._unfinished_bytes = 0

    def read(self, chunk: Chunk) -> Iterator[tuple[RawRows, Chunk]]:
        # Trying a long document again with each chunk would take quadratic time.
        due_bytes = min(4 * self._unfinished_bytes, LONGEST_LINE_BYTES)
        if chunk.then is Then.MORE and chunks.CHUNK_BYTES < len(chunk.data) < due_bytes:
            return
        text, decoder, at = chunk.data.decode(), json.JSONDecoder(), 0
        records: list[Any] = []
        while start := self._start.search(text, at):
            at = start.start()
            try:
                record, at = decoder.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                stop = getattr(error, "pos", at)
                line = chunk.after + text.count("\n", 0, stop) + 1
                if chunk.then is Then.END or text[stop:].strip():
                    hint = "; --records is only for JSON" * bool(self._mapping.records and not at)
                    raise FeedError(f"line {line}: the JSON is broken or cut short{hint}") from None
                if len(text) - at > LONGEST_LINE_BYTES:
                    raise FeedError(
                        f"line {line}: the JSON object is longer than {LONGEST_LINE_BYTES >> 20} "
                        "MB; give its records as an array or as JSON Lines"
                    ) from None
                break
            records += self._records_in(record)
            if len(records) >= _RECORDS_AT_ONCE:
                yield from ((rows, chunk) for rows in self.rows_of(records))
                records = []
        at = at if start else len(text)
        rest = Chunk(text[at:].encode(), chunk.after + text.count("\n", 0, at), chunk.then)
        self._unfinished_bytes = len(rest.data)
        yield from ((rows, rest) for rows in self.rows_of(records))

    def _records_in(self, document: Any) -> list[Any]:
        if not (path := self._mapping.records):
            return [document]
        records = wrappers.list_at(document, path)
        if records is None and not self._seen_list:
            raise wrappers.no_list_at(document, path, self._columns)
        self._seen_list = True
        return [UNDECODABLE] if records is None else records

    def rows_of(self, records: list[Any]) -> Iterator[RawRows]:
        if records and not self._count:
            self._notes += _notes_on(records[0], self._columns)
        for at in range(0, len(records) or 1, _RECORDS_AT_ONCE):
            some = records[at : at + _RECORDS_AT_ONCE]
            cells, faults = to_cells(some, self._columns, self._mapping.bare)
            whole = json_texts(map(as_object, some)) if self._mapping.whole else None
            lines, self._count = numbered(self._count, len(some)), self._count + len(some)
            yield RawRows(cells, lines, self._count, faults, notes=self._notes, whole=whole)


def read_wrapped(chunk: Chunk, mapping: Mapping) -> Iterator[RawRows] | None:
    """The rows of a whole text, if it is one document with a list of records inside."""
    if not (lists := wrappers.wrapped_lists(from_json(chunk.data), mapping.columns)):
        return None
    path, records = wrappers.only_list(lists)
    notes = [f"the records are those in {shown(path)}"] if path else []
    batches = JsonDocument(mapping).rows_of(records)
    return (rows._replace(notes=[*notes, *rows.notes]) for rows in batches)
