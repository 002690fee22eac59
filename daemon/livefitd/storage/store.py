"""The SQLite file: one table of checksummed records."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import msgpack

from livefit.errors import Refused
from livefitd.storage.commit import LOG, Commit, Damaged, Key, Record
from livefitd.storage.directory import created_atomically

FORMAT_VERSION = 1
_APPLICATION_ID = 0x4C464954  # "LFIT"
_PAGE_BYTES = 65536
_WAL_BYTES = 64 << 20
_PIECE_BYTES = 64 << 20  # SQLite holds at most 1 GB in one value

_SCHEMA = f"""
    PRAGMA page_size = {_PAGE_BYTES};
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE records (kind INTEGER, key, piece INTEGER, checksum INTEGER, body BLOB);
    CREATE UNIQUE INDEX by_key ON records (kind, key, piece);
"""
_WRITING = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = OFF;
    PRAGMA wal_autocheckpoint = {_WAL_BYTES // _PAGE_BYTES};
    PRAGMA journal_size_limit = {2 * _WAL_BYTES};
"""
_DELETE_PIECES = "DELETE FROM records WHERE kind = ? AND key = ? AND piece >= ?"
_UPSERT = """
    INSERT INTO records VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (kind, key, piece) DO UPDATE SET checksum = excluded.checksum, body = excluded.body
"""


class Reader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def read(self, kind: int) -> Iterator[Record]:
        query = "SELECT key, checksum, body FROM records WHERE kind = ? ORDER BY key, piece"
        for key, group in groupby(self.connection.execute(query, (kind,)), lambda row: row[0]):
            _, checksums, pieces = zip(*group, strict=True)
            body = b"".join(pieces) if all(type(piece) is bytes for piece in pieces) else None
            if body is None or zlib.crc32(body) != checksums[0]:
                raise Damaged("a record's checksum is wrong")
            yield Record(kind, key, msgpack.unpackb(body, use_list=False, strict_map_key=False))


@contextmanager
def reading(path: Path, *, in_use: bool = False) -> Iterator[Reader]:
    """Open a store without changing it, and turn any sign of damage into one clear error."""
    # Even a read-only connection would create the side files, unless told that nothing writes.
    settled = not in_use and not Path(f"{path}-wal").exists()
    uri = f"{path.resolve().as_uri()}?mode=ro" + ("&immutable=1" if settled else "")
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise Damaged("it is not a livefit store")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version != FORMAT_VERSION:
                message = (
                    f"{path} has format version {version}, and this livefit reads {FORMAT_VERSION}"
                )
                raise Refused(
                    f"{message}; upgrade livefit. The store was left untouched", "version"
                )
            check = "PRAGMA integrity_check(1)"
            if not in_use and (verdict := connection.execute(check).fetchone()[0]) != "ok":
                raise Damaged(verdict)
            yield Reader(connection)
    except (Damaged, sqlite3.DatabaseError, UnicodeError) as error:
        advice = "It was left untouched; restore a backup, or use another data directory"
        raise Damaged(f"{path} is damaged or unreadable: {error}. {advice}") from None


def create(path: Path) -> None:
    """A new store appears whole, so an empty or partial file always means damage."""
    if Path(f"{path}-wal").exists():
        raise Damaged(
            f"{path} is missing but its -wal file is there; restore a backup, or remove that too"
        )
    with created_atomically(path) as draft, closing(sqlite3.connect(draft)) as connection:
        connection.executescript(_SCHEMA)


def back_up(path: Path, target: Path) -> None:
    """Copy a consistent snapshot in one step. A stepped copy would restart at every commit."""
    with reading(path, in_use=True) as reader, created_atomically(target) as draft:
        try:
            with closing(sqlite3.connect(draft)) as copy:
                reader.connection.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            raise Refused(f"cannot write {target}: {error}", "storage") from None


class Store:
    """The one writing connection."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection = sqlite3.connect(path, check_same_thread=False)
        self._connection.executescript(_WRITING)

    @property
    def disk_bytes(self) -> int:
        files = self._path, Path(f"{self._path}-wal")
        return sum(file.stat().st_size for file in files if file.exists())

    def write(self, commit: Commit) -> None:
        """All of it, synced to the disk, or none of it."""
        try:
            with self._connection as connection:
                stale: list[tuple[int, Key, int]] = []
                connection.executemany(_UPSERT, self._rows(commit, stale))
                connection.executemany(_DELETE_PIECES, stale)
                if commit.trim_log:
                    connection.execute(
                        "DELETE FROM records WHERE kind = ? AND key <= ?", (LOG, commit.trim_log)
                    )
        except sqlite3.Error:
            with suppress(sqlite3.Error):  # emptying the WAL may make room for the retry
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            raise

    def _rows(self, commit: Commit, stale: list[tuple[int, Key, int]]) -> Iterator[tuple[Any, ...]]:
        """Packed one at a time, while in cache. Notes from which piece on old ones are stale."""
        for kind, key, value in commit.records:
            body = memoryview(b"" if value is None else msgpack.packb(value))
            starts, checksum = range(0, len(body), _PIECE_BYTES), zlib.crc32(body)
            stale.append((kind, key, len(starts)))
            for piece, at in enumerate(starts):
                yield kind, key, piece, checksum, body[at : at + _PIECE_BYTES]

    def close(self) -> None:
        self._connection.close()
