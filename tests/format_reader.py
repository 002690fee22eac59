"""Reads a store and an export by docs/formats.md alone. It must import nothing from livefit."""

import math
import sqlite3
import struct
import zlib
from collections import defaultdict
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import msgpack

STREAM, PRODUCER, CURSOR, FED, PATTERN, META, LOG = range(7)
NO_TIME = -(2**63)


class Row(NamedTuple):
    time: int
    x: tuple[float, ...]
    y: float
    weight: float


class Sums(NamedTuple):
    count: int
    first: int
    last: int
    shape: int
    origins: list[float]
    products: dict[tuple[int, int], Fraction]


class Fading(NamedTuple):
    period: int
    mass: Fraction
    squared_mass: Fraction
    sums: Sums


class State(NamedTuple):
    shape: int
    timed: int
    half_life: int
    horizon: int
    newest: int
    skipped: list[int]
    rows: list[Row]
    buckets: list[Sums]
    fading: Fading | None


class Stream(NamedTuple):
    name: str
    inputs: list[str]
    whole: int
    source: int
    revision: int
    received: int
    saved: int
    state: bytes


class Words:
    def __init__(self, data):
        self.left = memoryview(data)

    def take(self, code, count):
        taken, self.left = self.left[: 8 * count], self.left[8 * count :]
        return list(struct.unpack(f"<{count}{code}", taken))

    def pair(self):
        return sum(map(Fraction, self.take("d", 2)))

    def sums(self):
        count, first, last, shape = self.take("q", 4)
        inputs, degree = divmod(shape, 256)
        origins = self.take("d", inputs + 1)
        products = {(i, j): self.pair() for i in range(inputs * degree + 2) for j in range(i + 1)}
        return Sums(count, first, last, shape, origins, products)


def read_state(data):
    words = Words(data)
    shape, timed, weighted, half_life, horizon, newest, size, bucket_count = words.take("q", 8)
    skipped, times = words.take("q", 5), words.take("q", size)
    x = [words.take("d", size) for _ in range(shape // 256 - timed)]
    y, weights = words.take("d", size), words.take("d", size) if weighted else [1.0] * size
    buckets, fading = [words.sums() for _ in range(bucket_count)], None
    if half_life:
        fading = Fading(*words.take("q", 1), words.pair(), words.pair(), words.sums())
    assert not words.left
    rows = _rows(times, x, y, weights)
    return State(shape, timed, half_life, horizon, newest, skipped, rows, buckets, fading)


def read_export(data):
    """For each source of each stream: its name, inputs, source, revision and state."""
    magic, version, checksum = struct.unpack_from("<7sBI", data)
    assert (magic, version, checksum) == (b"livefit", 2, zlib.crc32(data[12:]))
    lists = msgpack.unpackb(data[12:])
    inputs = [lists["inputs"][at] for at in lists["input_index"]]
    states = map(read_state, lists["states"])
    return list(
        zip(lists["names"], inputs, lists["sources"], lists["revisions"], states, strict=True)
    )


def read_records(path):
    """By kind, then key. The log is in order of key."""
    bodies, checksums, records = defaultdict(bytes), {}, defaultdict(dict)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA application_id").fetchone() == (0x4C464954,)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        query = "SELECT kind, key, checksum, body FROM records ORDER BY kind, key, piece"
        for kind, key, checksum, body in database.execute(query):
            bodies[kind, key] += body
            checksums[kind, key] = checksum
    assert version == 2 and all(zlib.crc32(bodies[key]) == checksums[key] for key in bodies)
    if (recent := Path(f"{path}-recent")).exists():
        _apply_recent(bodies, recent.read_bytes())
    for (kind, key), body in bodies.items():
        records[kind][key] = _stream_value(body) if kind == STREAM else _value(body)
    return records


def _value(body):
    return msgpack.unpackb(body, strict_map_key=False)


def _stream_value(body):
    end = 4 + struct.unpack_from("<I", body)[0]
    return [*_value(body[4:end]), body[math.ceil(end / 8) * 8 :]]


def _apply_recent(bodies, data):
    checksum = _value(bodies[META, "salt"])
    while len(data) >= 8:
        length, expected = struct.unpack_from("<II", data)
        content, data = data[8 : 8 + length], data[8 + length :]
        if not length or (checksum := zlib.crc32(content, checksum)) != expected:
            return
        trim, records = _value(content)
        bodies.update({(kind, key): body for kind, key, body in records})
        for (kind, key), body in list(bodies.items()):
            if not body or (kind == LOG and key <= trim):
                del bodies[kind, key]


def read_streams(records):
    streams = {slot: Stream(*value) for slot, value in records[STREAM].items()}
    assert len(streams) == records[META]["progress"][1]
    return streams


def replay(records):
    """For each slot, the logged rows that its state lacks, before any are skipped."""
    streams, lacking, slots = read_streams(records), defaultdict(list), None
    for key, entries in records[LOG].items():
        assert key == entries[0][0]
        for number, running, latest, slot_bytes, *columns in entries:
            assert 0 <= running <= records[META]["progress"][2]
            slots = slots if slot_bytes is None else _column("i", slot_bytes)
            for at, row in enumerate(_logged_rows(*columns)):
                assert row.time <= latest
                slot = slots[at % len(slots)]
                for target, stream in streams.items():
                    is_own = stream.whole == slot and stream.source == streams[slot].source
                    if is_own and stream.saved < number:
                        lacking[target].append(row)
    return lacking


def _logged_rows(time, x, y, weight):
    x, y = _column("d", x), _column("d", y)
    times = [time] * len(y) if isinstance(time, int) else _column("q", time)
    inputs = [x[at : at + len(y)] for at in range(0, len(x), len(y))]
    return _rows(times, inputs, y, _column("d", weight) or [1.0] * len(y))


def _column(code, data):
    return [value for (value,) in struct.iter_unpack(f"<{code}", data)]


def _rows(times, x, y, weights):
    columns = zip(times, y, weights, *x, strict=True)
    return [Row(time, tuple(inputs), value, weight) for time, value, weight, *inputs in columns]
