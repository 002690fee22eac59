"""Writing a store: small commits go to the file of recent ones, and the others to the table."""

import logging
import sqlite3
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from livefitd.storage import table
from livefitd.storage.commit import Commit, Damaged
from livefitd.storage.directory import created_atomically, explained, sync_directory
from livefitd.storage.reader import check_access, disk_errors, wal_path
from livefitd.storage.recent import Recent, RecentFile, read_recent, recent_path
from livefitd.storage.table import Packed

log = logging.getLogger("livefitd")

_SMALL_COMMIT_BYTES = 128 << 10
"""Such a commit is written once more later, but whoever waits for it waits half as long."""
_RECORD_OVERHEAD_BYTES = 16
_RECENT_BYTES = 4 << 20
_WAL_BYTES = 64 << 20
_SMALLEST_SHRUNK_BYTES = 1 << 20  # an empty table takes a quarter of this
_SHRINK_STEP_PAGES = 256  # pages move through the -wal file, so this bounds the room needed
_PROMPT_SHRINK_SECONDS = 1.0
"""How long a commit's reply may wait for the store to shrink. The rest is done between commits."""

_FAILURE = "the daemon cannot write to its disk"
_WRITING = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = OFF;
    PRAGMA wal_autocheckpoint = {_WAL_BYTES // table.PAGE_BYTES};
    PRAGMA journal_size_limit = {2 * _WAL_BYTES};
"""
# Pages that overflowed the cache would be written, only to be cut off.
_SHRINK_STEP = f"""
    PRAGMA cache_size = {2 * _SHRINK_STEP_PAGES};
    PRAGMA incremental_vacuum({_SHRINK_STEP_PAGES});
    PRAGMA cache_size = -2000;
"""


def prepare(path: Path) -> None:
    """Check that the store's files may be written, or create it."""
    with explained(f"cannot use {path}"):
        check_access(path, "r+b")
        if path.exists():
            return
    for side in filter(Path.exists, (wal_path(path), recent_path(path))):
        raise Damaged(
            f"{path} is missing but {side.name} is there; restore a backup, or remove that too"
        )
    create(path)


def create(path: Path) -> None:
    with disk_errors(f"cannot create {path}", path.parent):
        _replace(path, ())


def _replace(path: Path, records: Iterable[Packed]) -> None:
    """A new store appears whole, so an empty or partial file always means damage."""
    with created_atomically(path) as draft:
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(f"PRAGMA journal_mode = OFF; {table.SCHEMA}")
            table.write(connection, records, 0)
        if wal_path(path).exists():
            _absorb_wal(path)


def _absorb_wal(path: Path) -> None:
    """The old store needs its -wal file until it is replaced, and the new one must never see it."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # so a busy store raises
        connection.executescript("PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(TRUNCATE)")
    for side in (wal_path(path), Path(f"{path}-shm")):
        side.unlink(missing_ok=True)
    sync_directory(path.parent)


def _take_first(records: Iterator[Packed]) -> tuple[deque[Packed], bool]:
    """Take records until they are too many for a small commit. Says if that was all of them."""
    first: deque[Packed] = deque()
    size = 0
    for record in records:
        first.append(record)
        size += len(record.head) + len(record.state) + _RECORD_OVERHEAD_BYTES
        if size > _SMALL_COMMIT_BYTES:
            return first, False
    return first, True


class Store:
    """The one writer. It opens nothing before the first commit, as the disk may have no room."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._recent: Recent | None = None
        self._file: RecentFile | None = None
        self._may_append = False
        """Whether the file's checksums are known to start from the table's salt."""
        self.shrinking = False

    @property
    def disk_bytes(self) -> int:
        size = 0
        for file in (self._path, wal_path(self._path), recent_path(self._path)):
            with suppress(OSError):
                size += file.stat().st_size
        return size

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(self._path, check_same_thread=False)
            try:
                connection.executescript(_WRITING)
            except sqlite3.Error:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def write(self, commit: Commit) -> None:
        """All of it, synced to the disk, or none of it. If it is `Refused`, try it again."""
        records = map(table.pack, commit.all_records())
        if commit.whole and self._connection is None:  # or else this is a retry, of what follows
            with disk_errors(_FAILURE, self._path.parent):
                _replace(self._path, records)
        if commit.whole:
            commit, records = Commit(commit.number), map(table.pack, ())
        shrink = commit.shrink and self.disk_bytes > _SMALLEST_SHRUNK_BYTES
        first, small = _take_first(records)
        with disk_errors(_FAILURE, self._path.parent):
            if shrink or not (small and self._append(first, commit.trim_log)):
                let_go = (first.popleft() for _ in range(len(first)))  # each once it is written
                self._write_table(chain(let_go, records), commit.trim_log)
        if shrink:
            self.shrinking, deadline = True, time.monotonic() + _PROMPT_SHRINK_SECONDS
            while self.shrink() and time.monotonic() < deadline:
                pass

    def _append(self, records: Iterable[Packed], trim_log: int) -> bool:
        file, recent = self._file, self._recent
        if not (self._may_append and file and recent and file.used_bytes < _RECENT_BYTES):
            return False
        bodies = [(kind, key, head + state) for kind, key, head, state in records]
        file.append(trim_log, bodies)
        recent.add(trim_log, bodies)
        return True

    def _write_table(self, records: Iterable[Packed], trim_log: int) -> None:
        connection, self._may_append = self.connection, False
        try:
            self._recent = self._recent or Recent.parse(read_recent(self._path), connection)
            self._recent.add(trim_log, ())
            salt = self._recent.move(connection, records)
        except sqlite3.Error:
            with suppress(sqlite3.Error):  # it may make room for the retry
                self._empty_wal()
            raise
        if self._file is None:  # the first commit: a stop may have cut the shrinking short
            count = (
                "SELECT freelist_count, page_count FROM pragma_freelist_count, pragma_page_count"
            )
            free, pages = connection.execute(count).fetchone()
            self.shrinking = 2 * free > pages and self.disk_bytes > _SMALLEST_SHRUNK_BYTES
            self._file = RecentFile(self._path, salt)
        self._file.restart(salt)
        self._may_append = True

    def shrink(self) -> bool:
        """Take one step, if `shrinking`. False if it must wait, as for a backup that is reading."""
        try:
            if not self._empty_wal():
                return False
            if self.connection.execute("PRAGMA freelist_count").fetchone()[0]:
                self.connection.executescript(_SHRINK_STEP)
                return True
            if self._file:
                self._file.cut()
        except (sqlite3.Error, OSError) as error:  # every commit stands, whatever becomes of this
            log.warning("the store cannot give back its free space: %s", error)
        self.shrinking = False
        return False

    def _empty_wal(self) -> bool:
        """False if a backup is reading it, which is not waited for."""
        self.connection.execute("PRAGMA busy_timeout = 0")
        try:
            return not self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            self.connection.execute("PRAGMA busy_timeout = 5000")

    def gather(self) -> None:
        """Leave everything in the table, if there is room. Only `close` may follow."""
        if self._may_append:
            with suppress(sqlite3.Error, OSError):
                self._write_table((), 0)
                recent_path(self._path).unlink()

    def close(self) -> None:
        if self._file:
            self._file.close()
        if self._connection:
            self._connection.close()
