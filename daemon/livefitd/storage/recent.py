"""The file of recent small commits, which spares the disk.

However little a transaction changes, SQLite writes several whole pages for it, twice. So a small
commit is only appended to this file, and many are later moved into the table together. Each move
stores a new salt. The file's checksums start from that, so whatever the file held is then void.
"""

import fcntl
import os
import secrets
import sqlite3
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgpack

from livefitd.storage import table
from livefitd.storage.commit import LOG, META, Key, Record
from livefitd.storage.directory import sync_directory
from livefitd.storage.table import Packed

_FRAME = struct.Struct("<II")  # the length and the checksum of what follows


def recent_path(database: Path) -> Path:
    return Path(f"{database}-recent")


def read_recent(database: Path) -> bytes:
    try:
        return recent_path(database).read_bytes()
    except FileNotFoundError:
        return b""


class Recent:
    """What some commits come to, which the table does not hold yet."""

    def __init__(self) -> None:
        self.bodies: dict[tuple[int, Key], bytes] = {}
        self.trim_log = 0

    @classmethod
    def parse(cls, data: bytes, connection: sqlite3.Connection) -> "Recent":
        """The commits in a file's `data` that follow on from the table."""
        recent, at = cls(), 0
        if (salt := dict(table.bodies(connection, META)).get("salt")) is None:
            return recent
        checksum = table.unpack_value(salt)
        while at + _FRAME.size <= len(data):
            length, expected = _FRAME.unpack_from(data, at)
            at += _FRAME.size + length
            content = data[at - length : at]
            if not content or (checksum := zlib.crc32(content, checksum)) != expected:
                break
            recent.add(*table.unpack_value(content))
        return recent

    def add(self, trim_log: int, records: Iterable[tuple[int, Key, bytes]]) -> None:
        self.bodies.update(((kind, key), body) for kind, key, body in records)
        if trim_log:
            self.trim_log = trim_log
            self.bodies = {key: body for key, body in self.bodies.items() if not self.trims(*key)}

    def trims(self, kind: int, key: Key) -> bool:
        return kind == LOG and int(key) <= self.trim_log

    def move(self, connection: sqlite3.Connection, later: Iterable[Packed] = ()) -> int:
        """Write it all to the table, with `later` in the same transaction. Returns the new salt."""
        salt = secrets.randbits(32)

        def records() -> Iterator[Packed]:
            yield from (Packed(*key, body) for key, body in self.bodies.items())
            yield from later
            yield table.pack(Record(META, "salt", salt))

        table.write(connection, records(), self.trim_log)
        self.bodies, self.trim_log = {}, 0
        return salt


class RecentFile:
    """The file is written over, not emptied: one that grows costs the file system a write too."""

    def __init__(self, database: Path, salt: int) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
        self._descriptor = os.open(recent_path(database), flags, 0o600)
        try:
            sync_directory(database.parent)
        except OSError:
            self.close()
            raise
        self.restart(salt)

    def restart(self, salt: int) -> None:
        self.used_bytes, self._checksum = 0, salt

    def append(self, trim_log: int, records: list[tuple[int, Key, bytes]]) -> None:
        content = msgpack.packb([trim_log, records])
        checksum = zlib.crc32(content, self._checksum)
        frame, done = _FRAME.pack(len(content), checksum) + content, 0
        while done < len(frame):
            done += os.pwrite(self._descriptor, frame[done:], self.used_bytes + done)
        _sync(self._descriptor)
        self.used_bytes, self._checksum = self.used_bytes + done, checksum

    def cut(self) -> None:
        os.ftruncate(self._descriptor, self.used_bytes)

    def close(self) -> None:
        os.close(self._descriptor)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync stops at the drive's cache
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)
