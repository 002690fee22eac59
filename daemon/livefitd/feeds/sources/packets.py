"""Turns the messages of a broker, a socket or HTTP into samples."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import webencodings

from livefit.values.floats import Ints
from livefitd.feeds.formats.objects import (
    UNDECODABLE,
    absent_note,
    as_object,
    from_json,
    json_texts,
    to_cells,
)
from livefitd.feeds.influx.grammar import is_line_protocol
from livefitd.feeds.mapping import TOPIC, Mapping
from livefitd.feeds.raw import Fault, RawRows
from livefitd.feeds.samples import Converter, Samples

LARGEST_BYTES = 1 << 20
AT_ONCE = 5000
POLL_SECONDS = 0.1

LINES: Any = object()
"""The record of a message in line protocol. Many of those are read at once."""


class Packet(NamedTuple):
    """What a sensor published, decoded."""

    topic: str
    record: Any
    payload: bytes
    stale: bool = False  # retained by the broker
    arrived: int | None = None
    """See `RawRows.arrived`. None means just now."""


def from_text(payload: bytes, most_bytes: int = LARGEST_BYTES) -> Any:
    """JSON, line protocol, or one bare value such as `21,5` or `unavailable`."""
    if len(payload) > most_bytes:
        return UNDECODABLE
    try:
        text = webencodings.decode(payload, "utf-8", "strict")[0].strip()
    except UnicodeError:
        return UNDECODABLE
    is_bracketed = text.startswith(("{", "["))
    if not is_bracketed and "=" in text and is_line_protocol(text.split("\n", 5)[:5]):
        return LINES
    if (record := from_json(text)) is not UNDECODABLE:
        return record
    return text if text.isprintable() and not is_bracketed else UNDECODABLE


def packet_samples(batches: Iterable[list[Packet]], converter: Converter) -> Iterator[Samples]:
    """Messages are counted in place of lines."""
    count, line_rows = 0, _LineRows()
    for packets in batches:
        mapping, numbers = converter.mapping, np.arange(count + 1, count + 1 + len(packets))
        has_lines = np.array([mapping.format == "influx" or p.record is LINES for p in packets])
        for read, chosen in ((object_rows, ~has_lines), (line_rows, has_lines)):
            if some := [packets[at] for at in np.flatnonzero(chosen).tolist()]:
                rows = read(some, mapping)
                ignored = [(kind, int(numbers[chosen][line - 1])) for kind, line in rows.ignored]
                rows = rows._replace(lines=numbers[chosen][rows.lines - 1], ignored=ignored)
                notes = () if count else rows.notes
                yield converter.convert(rows._replace(end=count + len(packets), notes=notes))
        count += len(packets)


def object_rows(packets: Sequence[Packet], mapping: Mapping) -> RawRows:
    """A message that holds a list of objects gives a row for each."""
    columns = [name for name in mapping.columns if name != TOPIC]
    parts = [(at, each) for at, p in enumerate(packets, 1) for each in records_in(p.record)]
    cells, faults = to_cells([record for _, record in parts], columns, mapping.bare)
    numbers = np.array([at for at, _ in parts], np.int64)
    rows = RawRows(cells, numbers, len(packets), faults, notes=absent_note(parts[0][1], columns))
    if mapping.whole:
        objects = (as_object(record, packets[at - 1].payload) for at, record in parts)
        rows = rows._replace(whole=json_texts(objects))
    return with_envelopes(rows, packets, numbers - 1, mapping)


def records_in(record: Any) -> list[Any]:
    is_many = isinstance(record, list) and record and isinstance(record[0], dict)
    return record if is_many else [record]


def with_envelopes(
    rows: RawRows, packets: Sequence[Packet], of_row: Ints, mapping: Mapping
) -> RawRows:
    """Adds what each row's message says of it: its topic, and how old it is."""
    assert rows.faults is not None
    topics, _, _, stale, arrived = zip(*packets, strict=True)
    rows.faults[np.array(stale)[of_row]] = Fault.RETAINED
    cells = rows.cells
    if mapping.whole or TOPIC in mapping.columns:
        cells = cells.with_columns(pl.Series(TOPIC, topics, pl.String).gather(of_row))
    is_dated = arrived[0] is not None and not mapping.whole
    return rows._replace(cells=cells, arrived=np.array(arrived)[of_row] if is_dated else None)


class _LineRows:
    def __init__(self) -> None:
        self._lines: Any = None

    def __call__(self, packets: Sequence[Packet], mapping: Mapping) -> RawRows:
        if self._lines is None or self._lines.mapping is not mapping:
            from livefitd.feeds.influx.points import LineProtocol  # numba is slow to import

            self._lines = LineProtocol(mapping)
        # A NUL ends a string that a message leaves open, before it can swallow the next message.
        texts = [each.payload.removeprefix(codecs.BOM_UTF8).rstrip() + b"\0\n" for each in packets]
        rows = self._lines.rows(b"".join(texts))
        last_lines = np.cumsum([text.count(b"\n") for text in texts])
        of_row = last_lines.searchsorted(rows.lines)
        ignored = [(kind, int(last_lines.searchsorted(line)) + 1) for kind, line in rows.ignored]
        rows = rows._replace(lines=of_row + 1, ignored=ignored)
        return with_envelopes(rows, packets, of_row, mapping)
