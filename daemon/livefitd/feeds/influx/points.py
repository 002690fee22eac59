"""Line protocol as rows: one for each point, or with no mapping one for each numeric field."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from livefit.frames.series import listed
from livefit.values.floats import Ints
from livefit.values.times import MISSING
from livefitd.feeds.formats.chunks import Chunk, Then
from livefitd.feeds.formats.headings import closest
from livefitd.feeds.formats.objects import UNPARSED, json_texts
from livefitd.feeds.influx.grammar import Series, read_key, read_series, read_string
from livefitd.feeds.mapping import BARE, SERIES, STAMP, TOPIC, Mapping
from livefitd.feeds.raw import Fault, Names, RawRows
from livefitd.native.line_protocol import (
    BLANK,
    BOOLEAN,
    FLOAT,
    INEXACT,
    MALFORMED,
    TEXT,
    Scanned,
    Scanner,
)
from livefitd.native.words import grouped

_MEASUREMENT = "measurement"
_ABSENT = -1
_KEY_BITS = 32
_REMEMBERED_STREAMS = 1 << 20


class LineProtocol:
    """The reader of one source. What it learns of a name serves for all later lines."""

    def __init__(self, mapping: Mapping) -> None:
        self.mapping, self._scanner, self._names = mapping, Scanner(), _Names()

    def read(self, chunk: Chunk) -> Iterator[tuple[RawRows, Chunk]]:
        rows = self.rows(chunk.data, chunk.after, more=chunk.then in (Then.MORE, Then.LATER))
        yield rows, chunk.without(rows.end - chunk.after)

    def rows(self, data: bytes, after: int = 0, *, more: bool = False) -> RawRows:
        found = self._scanner.scan(data, more=more)
        self._names = self._names if found.first_name else _Names()
        self._names.learn(found.new_names)
        points = _Points(data, found, self._names, after)
        return points.by_field() if self.mapping.is_automatic else points.by_point(self.mapping)


class _Names(dict[int, tuple[str | None]]):
    """Each text by its number, read as a series and as a key; None where it is not one.

    As a dict, it gives the stream of a series and a key whose numbers are joined.
    """

    def __init__(self) -> None:
        self.series: list[Series | None] = []
        self.field_keys: list[str | None] = []
        self.is_series = self.is_key = np.zeros(0, bool)

    def learn(self, texts: list[bytes]) -> None:
        if texts:
            series, keys = list(map(read_series, texts)), list(map(read_key, texts))
            self.series += series
            self.field_keys += keys
            self.is_series = np.append(self.is_series, [each is not None for each in series])
            self.is_key = np.append(self.is_key, [each is not None for each in keys])

    def __missing__(self, pair: int) -> tuple[str | None]:
        if pair < 0:
            return (None,)
        if len(self) == _REMEMBERED_STREAMS:
            self.clear()
        series, key = self.series[pair >> _KEY_BITS], self.field_keys[pair % (1 << _KEY_BITS)]
        return self.setdefault(pair, (series and f"{series.prefix}{key}",))


class _Points:
    def __init__(self, data: bytes, found: Scanned, names: _Names, after: int) -> None:
        self._data, self._names, self._end = data, names, after + found.lines
        self._points, self._lines = found.points, found.points["line"] + after
        self._series_of = series_of = found.points["series"].copy()
        self._fields = fields = found.fields
        owners = fields["point"]
        is_sound = names.is_key[fields["key"]] & names.is_series[series_of[owners]]
        if not is_sound.all():
            series_of[owners[~is_sound]] = MALFORMED
            self._fields = fields[series_of[owners] != MALFORMED]
        self._is_malformed = series_of == MALFORMED

    @cached_property
    def _series(self) -> dict[int, Series | None]:
        return {at: self._names.series[at] for at in _distinct(self._series_of)}

    @cached_property
    def _keys(self) -> dict[int, str | None]:
        return {at: self._names.field_keys[at] for at in _distinct(self._fields["key"])}

    def _rows_of(self, chosen: Any, cells: pl.DataFrame, other: str) -> RawRows:
        """`chosen` are the rows' points, in order. Those of no row are of the `other` kind."""
        is_unused = np.ones(len(self._lines), bool)
        is_unused[chosen] = False
        kinds = zip(
            self._series_of[is_unused].tolist(), self._lines[is_unused].tolist(), strict=True
        )
        ignored = [("empty or a comment" if of == BLANK else other, line) for of, line in kinds]
        faults = self._is_malformed[chosen] * np.uint8(Fault.MALFORMED)
        stamps = self._points["stamp"][chosen]
        return RawRows(cells, self._lines[chosen], self._end, faults, ignored, stamps=stamps)

    def by_field(self) -> RawRows:
        fields = self._fields
        if (fields["kind"] > INEXACT).any():
            fields = fields[fields["kind"] <= INEXACT]
        # A whole number past 2⁵³ is rounded here: it cannot be a time that was mapped wrongly.
        chosen, values = fields["point"], fields["value"]
        pairs = self._series_of[chosen] << _KEY_BITS | fields["key"]
        if len(broken := np.flatnonzero(self._is_malformed)):
            places = chosen.searchsorted(broken)
            chosen, values = np.insert(chosen, places, broken), np.insert(values, places, np.nan)
            pairs = np.insert(pairs, places, -1)
        distinct, of_row = grouped(pairs)
        streams: list[Any] = list(map(self._names.__getitem__, distinct.tolist()))
        rows = self._rows_of(chosen, pl.Series(BARE, values).to_frame(), "without a numeric field")
        return rows._replace(names=Names(streams, of_row.astype(np.int32)))

    def by_point(self, mapping: Mapping) -> RawRows:
        is_timed = mapping.time in ((), (STAMP,))
        columns = [name for name in mapping.columns if name != TOPIC]
        places = {name: self._places_of(name) for name in columns}
        # Senders such as Telegraf mix many measurements, of which the mapping means only some.
        is_meant = np.any([places[name] != _ABSENT for name in mapping.telltales], axis=0)
        is_meant |= self._is_malformed | (mapping.whole & (self._series_of != BLANK))
        chosen = np.flatnonzero(is_meant)
        cells = {
            name: self._cells(name, places[name][chosen], chosen, name in mapping.numeric)
            for name in columns
        }
        table = pl.DataFrame(cells or {SERIES: chosen})
        rows = self._rows_of(chosen, table, f"without {listed(mapping.telltales)}")
        if not len(chosen) and self._keys:
            fields = listed([key for key in self._keys.values() if key])
            rows = rows._replace(notes=[f"the fields include {fields}"])
        elif _MEASUREMENT not in columns and len(mixed := self._measurements(chosen)) > 1:
            advice = "to keep them apart, put {measurement} in --stream"
            rows = rows._replace(
                notes=[f"the rows are of the measurements {listed(mixed)}; {advice}"]
            )
        whole = json_texts(self._objects(chosen)) if mapping.whole else None
        return rows._replace(whole=whole, stamps=rows.stamps if is_timed else None)

    def _measurements(self, chosen: Ints) -> list[str]:
        series = (self._series[at] for at in _distinct(self._series_of[chosen]))
        return sorted({each.measurement for each in series if each})

    def _places_of(self, column: str) -> Ints:
        """For each point, which of the fields is this column."""
        numbers, keys = list(self._keys), tuple(key or "" for key in self._keys.values())
        meant = [numbers[at] for at in closest(column, keys)]
        places = np.full(len(self._lines), _ABSENT)
        if len({self._keys[at] for at in meant}) == 1:
            found = np.flatnonzero(np.isin(self._fields["key"], meant))
            places[self._fields["point"][found]] = found
        return places

    def _cells(self, column: str, places: Ints, chosen: Ints, is_numeric: bool) -> pl.Series:
        """A field outranks a tag of its name. Cells are text, unless all are wanted numbers."""
        has_field = places != _ABSENT
        fields = self._fields[places[has_field]]
        tags = {at: _tag(series, column) for at, series in self._series.items()}
        if is_numeric and not any(tags.values()) and (fields["kind"] == FLOAT).all():
            values = np.full(len(places), np.nan)
            values[has_field] = fields["value"]
            return pl.Series(values, nan_to_null=True)
        by_series = pl.Series([*map(tags.get, range(max([*tags, 0]) + 1)), None], dtype=pl.String)
        texts = by_series.gather(self._series_of[chosen])  # a malformed point takes the last
        written = pl.Series(list(map(self._text, fields.tolist())), dtype=pl.String)
        return texts.scatter(np.flatnonzero(has_field), written) if len(written) else texts

    def _text(self, field: tuple[Any, ...]) -> str:
        _, _, kind, value, start, stop = field
        if kind == BOOLEAN:
            return "true" if value else "false"
        raw = self._data[start:stop]
        return read_string(raw) if kind == TEXT else raw.decode().rstrip("iu")

    def _objects(self, chosen: Ints) -> list[dict[str, Any]]:
        objects: dict[int, dict[str, Any]] = {}
        for at in chosen.tolist():
            if series := self._series.get(int(self._series_of[at])):
                stamp = int(self._points["stamp"][at])
                timed = {} if stamp == MISSING else {STAMP: stamp}
                objects[at] = {_MEASUREMENT: series.measurement, **series.tags, **timed}
            else:
                start = self._points["start"][at]
                line = self._data[start : self._data.index(b"\n", start)]
                objects[at] = {UNPARSED: line.decode(errors="backslashreplace")}
        for field in self._fields.tolist():
            (point, key, kind, value, _, stop), text = field, self._text(field)
            is_whole = self._data[stop - 1] in b"iu" and kind <= INEXACT
            typed = {TEXT: text, BOOLEAN: bool(value)}.get(kind, int(text) if is_whole else value)
            objects[point][self._keys[key] or ""] = typed
        return list(objects.values())


def _distinct(numbers: Ints) -> list[int]:
    """The distinct numbers that are not negative."""
    return list((np.flatnonzero(np.bincount(numbers - BLANK)[-BLANK:])).tolist())


def _tag(series: Series | None, column: str) -> str | None:
    if series is None:
        return None
    if (value := series.tags.get(column)) is None:
        found = closest(column, tuple(series.tags))
        value = list(series.tags.values())[found[0]] if len(found) == 1 else None
    return series.measurement if value is None and column == _MEASUREMENT else value
