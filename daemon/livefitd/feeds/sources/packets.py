"""Turns the messages of a broker or a socket into samples."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import webencodings

from livefitd.feeds.formats.objects import (
    UNDECODABLE,
    absent_note,
    as_object,
    from_json,
    json_texts,
    to_cells,
)
from livefitd.feeds.mapping import TOPIC
from livefitd.feeds.raw import Fault, RawRows
from livefitd.feeds.samples import Converter, Samples

LARGEST_BYTES = 1 << 20
AT_ONCE = 5000
POLL_SECONDS = 0.1


class Packet(NamedTuple):
    """What a sensor published to a broker or a socket, decoded."""

    topic: str
    record: Any
    payload: bytes
    stale: bool = False  # retained by the broker


def from_text(payload: bytes) -> Any:
    """JSON, or one bare value such as `21,5` or `unavailable`."""
    if len(payload) > LARGEST_BYTES:
        return UNDECODABLE
    try:
        text = webencodings.decode(payload, "utf-8", "strict")[0].strip()
    except UnicodeError:
        return UNDECODABLE
    if (record := from_json(text)) is not UNDECODABLE:
        return record
    return text if text.isprintable() and not text.startswith(("{", "[")) else UNDECODABLE


def packet_samples(batches: Iterable[list[Packet]], converter: Converter) -> Iterator[Samples]:
    """A message that holds a list of objects gives a row for each."""
    count = 0
    for packets in batches:
        mapping = converter.mapping
        columns = [name for name in mapping.columns if name != TOPIC]
        parts = [
            (number, packet, record)
            for number, packet in enumerate(packets, count + 1)
            for record in _records(packet.record)
        ]
        notes = [] if count else absent_note(parts[0][2], columns)
        count += len(packets)
        cells, faults = to_cells([record for _, _, record in parts], columns, mapping.bare)
        topics = pl.Series(TOPIC, [packet.topic for _, packet, _ in parts], pl.String)
        faults[[packet.stale for _, packet, _ in parts]] = Fault.RETAINED
        numbers = np.array([number for number, _, _ in parts], np.int64)
        rows = RawRows(cells.with_columns(topics), numbers, count, faults, notes=notes)
        if mapping.whole:
            objects = (as_object(record, packet.payload) for _, packet, record in parts)
            rows = rows._replace(whole=json_texts(objects))
        yield converter.convert(rows)


def _records(record: Any) -> list[Any]:
    is_many = isinstance(record, list) and record and isinstance(record[0], dict)
    return record if is_many else [record]
