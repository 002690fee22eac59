"""The one SQLite table, and how a record becomes its checksummed rows."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import msgpack

from livefitd.storage.commit import LOG, STREAM, Damaged, Key, Record

FORMAT_VERSION = 2
APPLICATION_ID = 0x4C464954  # "LFIT"
PAGE_BYTES = 65536
_PIECE_BYTES = 4 << 20  # SQLite copies a value whole, and holds at most 1 GB in one
_LENGTH_BYTES = 4
_WORD_BYTES = 8  # kernels read a state where it lies, so it is aligned

SCHEMA = f"""
    PRAGMA page_size = {PAGE_BYTES};
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE records (kind INTEGER, key, piece INTEGER, checksum INTEGER, body BLOB);
    CREATE UNIQUE INDEX by_key ON records (kind, key, piece);
"""
_DELETE_PIECES = "DELETE FROM records WHERE kind = ? AND key = ? AND piece >= ?"
_UPSERT = """
    INSERT INTO records VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (kind, key, piece) DO UPDATE SET checksum = excluded.checksum, body = excluded.body
"""


class Packed(NamedTuple):
    """A record's bytes are `head`, then `state`. With none, the record is removed."""

    kind: int
    key: Key
    head: bytes
    state: bytes | memoryview = b""


def pack(record: Record) -> Packed:
    """A state stays out of msgpack, which would copy it, and holds at most 4 GiB."""
    kind, key, value = record
    if value is None:
        return Packed(kind, key, b"")
    if kind != STREAM:
        return Packed(kind, key, msgpack.packb(value))
    fields = msgpack.packb(value[:-1])
    head = len(fields).to_bytes(_LENGTH_BYTES, "little") + fields
    return Packed(kind, key, head + bytes(-len(head) % _WORD_BYTES), value[-1])


def unpack(kind: int, key: Key, body: bytes | bytearray) -> Record:
    if kind != STREAM:
        return Record(kind, key, unpack_value(body))
    view = memoryview(body)
    end = _LENGTH_BYTES + int.from_bytes(view[:_LENGTH_BYTES], "little")
    fields, state = unpack_value(view[_LENGTH_BYTES:end]), view[end + -end % _WORD_BYTES :]
    return Record(kind, key, (*fields, state))


def unpack_value(data: bytes | bytearray | memoryview) -> Any:
    return msgpack.unpackb(data, use_list=False, strict_map_key=False)


def bodies(connection: sqlite3.Connection, kind: int) -> Iterator[tuple[Key, bytearray]]:
    """The bytes of each record of a kind, in order of key."""
    query = "SELECT key, checksum, body FROM records WHERE kind = ? ORDER BY key, piece"
    for key, rows in groupby(connection.execute(query, (kind,)), lambda row: row[0]):
        body, expected = bytearray(), None
        for _, checksum, piece in rows:
            body += piece if type(piece) is bytes else b""
            expected = checksum
        if not body or zlib.crc32(body) != expected:
            raise Damaged("a record's checksum is wrong")
        yield key, body


def write(connection: sqlite3.Connection, records: Iterable[Packed], trim_log: int) -> None:
    """One transaction. Of several records with one key, the last counts."""
    with connection:
        counts: dict[tuple[int, Key], int] = {}
        connection.executemany(_UPSERT, _rows(records, counts))
        connection.executemany(_DELETE_PIECES, ((*key, count) for key, count in counts.items()))
        if trim_log:
            connection.execute("DELETE FROM records WHERE kind = ? AND key <= ?", (LOG, trim_log))


def _rows(
    records: Iterable[Packed], counts: dict[tuple[int, Key], int]
) -> Iterator[tuple[Any, ...]]:
    """Notes how many pieces each record has, because any later ones are stale."""
    for kind, key, head, state in records:
        checksum, pieces = zlib.crc32(state, zlib.crc32(head)), _pieces(head, state)
        counts[kind, key] = len(pieces)
        for at in range(len(pieces)):
            yield kind, key, at, checksum, pieces[at]
        del state, pieces  # before the next stream is copied


def _pieces(head: bytes, state: bytes | memoryview) -> list[bytes | memoryview]:
    if 0 < len(head) + len(state) <= _PIECE_BYTES:
        return [head + state]
    return [
        memoryview(part)[at : at + _PIECE_BYTES]
        for part in (head, state)
        for at in range(0, len(part), _PIECE_BYTES)
    ]
