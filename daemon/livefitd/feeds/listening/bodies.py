"""The rows of a post's body: line protocol, or JSON."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from livefitd.feeds.formats.objects import UNDECODABLE, from_json, pick
from livefitd.feeds.influx.points import LineProtocol
from livefitd.feeds.listening.posts import MOST_BYTES, Post
from livefitd.feeds.mapping import BARE, SERIES, STAMP, TIME_UNITS, Mapping
from livefitd.feeds.raw import PLAIN_NUMBER, Fault, RawRows, numbered, text_cells
from livefitd.feeds.sources.packets import (
    LINES,
    Packet,
    from_text,
    object_rows,
    records_in,
    with_envelopes,
)
from livefitd.feeds.values.numbers import NO_READING

_TIME_KEYS = ("time", "timestamp", "ts")
_NUMBER, _DATE = re.compile(PLAIN_NUMBER), re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d")
_DEEPEST = 4


def packet_of(post: Post, mapping: Mapping) -> Packet:
    body = post.body.removeprefix(codecs.BOM_UTF8)
    is_bracketed = body[:256].lstrip().startswith((b"{", b"["))
    if mapping.format == "influx" or (post.expects_lines and not is_bracketed):
        record = LINES
    elif (record := from_text(body, MOST_BYTES)) is UNDECODABLE and is_bracketed:
        each = [from_json(line) for line in body.splitlines() if line.strip()]  # JSON Lines
        record = each if all(isinstance(one, dict) for one in each) else record
    return Packet(post.topic, record, body, arrived=post.arrived)


def rows_of(packet: Packet, precision: int, lines: LineProtocol) -> RawRows:
    """Rows are numbered by their line in the body, or by their record."""
    mapping, body = lines.mapping, packet.payload
    if packet.record is LINES:
        rows = lines.rows(body if body.endswith(b"\n") else body + b"\n")
        rows = rows._replace(stamp_nanoseconds=precision or TIME_UNITS[mapping.time_unit or "ns"])
    elif mapping.is_automatic:
        rows = _by_field(packet)
    else:
        rows = object_rows([packet], mapping)
        return rows._replace(lines=numbered(0, len(rows.lines)))
    return with_envelopes(rows, [packet], np.zeros(len(rows.lines), np.int64), mapping)


def _by_field(packet: Packet) -> RawRows:
    """A row for each number in the JSON. A record with none gets one too, to be counted."""
    batch = packet.record.get("metrics") if isinstance(packet.record, dict) else None  # Telegraf's
    records = records_in(batch if isinstance(batch, list) else packet.record)
    found = [
        (number, row)
        for number, record in enumerate(records, 1)
        for row in list(_fields(record, packet.topic)) or [(None, None, None)]
    ]
    cells = text_cells((SERIES, BARE, STAMP), [row for _, row in found])
    fault = Fault.MALFORMED if packet.record is UNDECODABLE else Fault.NO_NUMBER
    faults = cells[BARE].is_null().to_numpy() * np.uint8(fault)
    lines = np.array([number for number, _ in found], np.int64)
    return RawRows(cells, lines, len(records), faults, stamps=cells[STAMP])


def _fields(record: Any, path: str) -> Iterator[tuple[str | None, ...]]:
    """Telegraf's JSON says which values are tags. Elsewhere they are `id` and the texts."""
    if type(record) in (int, float):
        yield path or BARE, repr(record), None
    if not isinstance(record, dict):
        return
    timed = [key for key in record if key.lower() in _TIME_KEYS]
    time = pick(record, timed[0], "") if timed else None
    values = dict(_flat({k: v for k, v in record.items() if k not in timed and k[:1] != "_"}))
    measurement = values.pop("measurement", path)
    if isinstance(record.get("fields"), dict):
        measurement, tags = values.get("name", measurement), dict(_flat(record.get("tags")))
        values = dict(_flat(record["fields"]))
    else:
        tags = {key: values.pop(key) for key, value in list(values.items()) if _is_tag(key, value)}
    start = [str(part) for part in (measurement, *map(tags.get, sorted(tags))) if part != ""]
    for key, value in values.items():
        if type(value) in (int, float) or (type(value) is str and _NUMBER.fullmatch(value)):
            yield "/".join([*start, key]).encode(errors="replace").decode(), str(value), time


def _is_tag(key: str, value: Any) -> bool:
    """A text that is a reading or a date would make a new stream of every post."""
    if key.lower() == "id" or type(value) is not str:
        return key.lower() == "id"
    return not (_NUMBER.fullmatch(value) or _DATE.match(value) or re.match(NO_READING, value))


def _flat(record: Any, depth: int = _DEEPEST) -> Iterator[tuple[str, Any]]:
    for key, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, dict) and depth:
            yield from ((f"{key}.{inner}", each) for inner, each in _flat(value, depth - 1))
        else:
            yield key, value
