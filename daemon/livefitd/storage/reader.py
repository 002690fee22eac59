"""Reading a store without changing it, and telling damage from a disk that refuses."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from livefit.errors import Refused
from livefitd.storage import table
from livefitd.storage.commit import Damaged, Record
from livefitd.storage.directory import explained
from livefitd.storage.recent import Recent, read_recent

_NEARLY_FULL_BYTES = 1 << 20
_DISK_CODES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class Reader:
    def __init__(self, connection: sqlite3.Connection, version: int, recent: Recent) -> None:
        self.connection, self.version, self.recent = connection, version, recent

    def read(self, kind: int) -> Iterator[Record]:
        recent = self.recent
        for key, body in table.bodies(self.connection, kind):
            if (kind, key) not in recent.bodies and not recent.trims(kind, key):
                yield table.unpack(kind, key, body)
            del body  # before the next is read
        for (each_kind, key), newer in recent.bodies.items():
            if each_kind == kind and newer:
                yield table.unpack(kind, key, newer)


def wal_path(database: Path) -> Path:
    return Path(f"{database}-wal")


def check_access(path: Path, mode: str) -> None:
    """SQLite does not say why it cannot open a file. Closing one drops this process's locks."""
    for suffix in ("", "-wal", "-shm", "-recent"):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").open(mode).close()


def is_disk_error(error: Exception) -> bool:
    """Whether the cause lies outside the store, so that it may pass."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_CODES


@contextmanager
def disk_errors(failure: str, directory: Path) -> Iterator[None]:
    """Name the cause when the disk of `directory` refuses."""
    with explained(failure):
        try:
            yield
        except sqlite3.Error as error:
            if not is_disk_error(error):
                raise
            code = error.sqlite_errorcode & 0xFF
            if (
                code == sqlite3.SQLITE_FULL
                or shutil.disk_usage(directory).free < _NEARLY_FULL_BYTES
            ):
                cause = "the disk is full"
            elif code == sqlite3.SQLITE_IOERR:
                cause = "the disk is failing, or a quota or a limit on file size is reached"
            elif code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
                cause = "another program has locked the store"
            else:
                cause = f"a file in {directory} cannot be opened; check the permissions"
            raise Refused(f"{failure}: {cause}", "storage") from None


@contextmanager
def damage_errors(path: Path) -> Iterator[None]:
    """Turn any sign of damage into one clear error."""
    try:
        yield
    except (Damaged, sqlite3.DatabaseError, UnicodeError) as error:
        if is_disk_error(error):
            raise
        advice = "It was left untouched; restore a backup, or use another data directory"
        raise Damaged(f"{path} is damaged: {error}. {advice}") from None


@contextmanager
def connected(path: Path, *, shared: bool) -> Iterator[tuple[sqlite3.Connection, int]]:
    """Yields a read-only connection, and the format version.

    Unless it is `shared` with a writer, it needs no room on the disk and no right to write there.
    """
    options = "" if shared else "&vfs=unix-none" if wal_path(path).exists() else "&immutable=1"
    uri = f"{path.resolve().as_uri()}?mode=ro{options}"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        if not shared:  # keeps the index of the -wal file in memory
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        if connection.execute("PRAGMA application_id").fetchone()[0] != table.APPLICATION_ID:
            raise Damaged("it is not a livefit store")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if not 1 <= version <= table.FORMAT_VERSION:
            raise Refused(
                f"{path} has format version {version}, and this livefit reads up to "
                f"{table.FORMAT_VERSION}; upgrade livefit. The store was left untouched",
                "version",
            )
        yield connection, version


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    """Open a store that nothing is writing."""
    with (
        disk_errors(f"cannot read {path}", path.parent),
        damage_errors(path),
        connected(path, shared=False) as (connection, version),
    ):
        if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise Damaged(verdict)
        yield Reader(connection, version, Recent.parse(read_recent(path), connection))
