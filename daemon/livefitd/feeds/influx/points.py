"""Line protocol as rows: one for each point, or with no mapping one for each numeric field."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from livefit.frames.series import listed
from livefit.values.floats import Ints
from livefit.values.times import MISSING
from livefitd.feeds.formats.chunks import Chunk, Then
from livefitd.feeds.formats.headings import closest
from livefitd.feeds.formats.objects import UNPARSED, json_texts
from livefitd.feeds.influx.grammar import read_key, read_series, read_string
from livefitd.feeds.mapping import BARE, SERIES, STAMP, TOPIC, Mapping
from livefitd.feeds.raw import Fault, Names, RawRows
from livefitd.native.line_protocol import BLANK, BOOLEAN, FLOAT, INEXACT, MALFORMED, TEXT, scan

_MEASUREMENT = "measurement"
_ABSENT = -1


class Lines:
    """The reader of a file or a pipe."""

    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping

    def read(self, chunk: Chunk) -> Iterator[tuple[RawRows, Chunk]]:
        points = Points(chunk.data, chunk.after, more=chunk.then in (Then.MORE, Then.LATER))
        rows = points.rows(self._mapping)
        yield rows, chunk.without(rows.end - chunk.after)


class Points:
    def __init__(self, data: bytes, after: int = 0, *, more: bool = False) -> None:
        self._data, found = data, scan(data, more=more)
        self._points, self._fields, self._end = found.points, found.fields, after + found.lines
        self.lines: Ints = found.points["line"] + after
        self.starts: Ints = found.points["start"]
        """Where each point begins in the data."""
        self._series_of, keys = found.points["series"].copy(), found.fields["key"]
        self._series = {at: read_series(found.names[at]) for at in _distinct(self._series_of)}
        self._keys = {at: read_key(found.names[at]) for at in _distinct(keys)}
        if None in self._series.values() or None in self._keys.values():
            self._drop_misnamed()

    @property
    def is_malformed(self) -> Any:
        return self._series_of == MALFORMED

    def rows(self, mapping: Mapping) -> RawRows:
        return self._by_field() if mapping.is_automatic else self._by_point(mapping)

    def _drop_misnamed(self) -> None:
        series_of, fields = self._series_of, self._fields
        wrong = (
            [at for at, name in each.items() if not name] for each in (self._series, self._keys)
        )
        series_of[np.isin(series_of, next(wrong))] = MALFORMED
        series_of[fields["point"][np.isin(fields["key"], next(wrong))]] = MALFORMED
        self._fields = fields[series_of[fields["point"]] != MALFORMED]

    def _rows_of(self, chosen: Any, cells: pl.DataFrame, other: str) -> RawRows:
        """`chosen` are the rows' points, in order. Those of no row are of the `other` kind."""
        is_unused = np.ones(len(self.lines), bool)
        is_unused[chosen] = False
        kinds = zip(
            self._series_of[is_unused].tolist(), self.lines[is_unused].tolist(), strict=True
        )
        ignored = [("empty or a comment" if of == BLANK else other, line) for of, line in kinds]
        faults = np.where(self.is_malformed[chosen], Fault.MALFORMED, 0).astype(np.uint8)
        stamps = self._points["stamp"][chosen]
        return RawRows(cells, self.lines[chosen], self._end, faults, ignored, stamps=stamps)

    def _by_field(self) -> RawRows:
        fields, count = self._fields, max([*self._keys, 0]) + 1
        if (fields["kind"] > INEXACT).any():
            fields = fields[fields["kind"] <= INEXACT]
        chosen, values, is_inexact = fields["point"], fields["value"], fields["kind"] == INEXACT
        pairs = self._series_of[chosen] * count + fields["key"]
        if len(broken := np.flatnonzero(self.is_malformed)):
            places = chosen.searchsorted(broken)
            chosen, values = np.insert(chosen, places, broken), np.insert(values, places, np.nan)
            pairs, is_inexact = np.insert(pairs, places, -1), np.insert(is_inexact, places, False)
        distinct, of_row = np.unique(pairs, return_inverse=True)
        series, keys = self._series, self._keys
        streams: list[tuple[Any, ...]] = [
            (series[one].prefix + keys[other] if one >= 0 else None,)  # type: ignore[union-attr, operator]
            for one, other in zip(
                (distinct // count).tolist(), (distinct % count).tolist(), strict=True
            )
        ]
        rows = self._rows_of(chosen, pl.DataFrame({BARE: values}), "without a numeric field")
        assert rows.faults is not None
        rows.faults[is_inexact] = Fault.INEXACT
        return rows._replace(names=Names(streams, of_row.astype(np.int32)))

    def _by_point(self, mapping: Mapping) -> RawRows:
        is_timed = mapping.time in ((), (STAMP,))
        columns = [name for name in mapping.columns if name != TOPIC]
        places = {name: self._places_of(name) for name in columns}
        # Senders such as Telegraf mix many measurements, of which the mapping means only some.
        is_meant = np.any([places[name] != _ABSENT for name in mapping.telltales], axis=0)
        is_meant |= self.is_malformed | (mapping.whole & (self._series_of != BLANK))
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
        whole = json_texts(self._objects(chosen)) if mapping.whole else None
        return rows._replace(whole=whole, stamps=rows.stamps if is_timed else None)

    def _places_of(self, column: str) -> Ints:
        """For each point, which of the fields is this column."""
        numbers, keys = list(self._keys), tuple(key or "" for key in self._keys.values())
        meant = [numbers[at] for at in closest(column, keys)]
        places = np.full(len(self.lines), _ABSENT)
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
                line = self._data[self.starts[at] : self._data.index(b"\n", self.starts[at])]
                objects[at] = {UNPARSED: line.decode(errors="backslashreplace")}
        for field in self._fields.tolist():
            (point, key, kind, value, _, stop), text = field, self._text(field)
            is_whole = self._data[stop - 1] in b"iu" and kind <= INEXACT
            typed = {TEXT: text, BOOLEAN: bool(value)}.get(kind, int(text) if is_whole else value)
            objects[point][self._keys[key] or ""] = typed
        return list(objects.values())


def _distinct(numbers: Ints) -> list[int]:
    """Those that are not negative."""
    return list((np.flatnonzero(np.bincount(numbers - BLANK)[-BLANK:])).tolist())


def _tag(series: Any, column: str) -> str | None:
    if series is None:
        return None
    if (value := series.tags.get(column)) is None:
        found = closest(column, tuple(series.tags))
        value = list(series.tags.values())[found[0]] if len(found) == 1 else None
    return str(series.measurement) if value is None and column == _MEASUREMENT else value
