"""A consistent copy of a store in one file with no free space, whether or not a daemon runs."""

import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from livefit.errors import Error, Refused
from livefitd.storage.directory import created_atomically, explained
from livefitd.storage.reader import check_access, connected, damage_errors, disk_errors, wal_path
from livefitd.storage.recent import Recent, read_recent

_ATTEMPTS = 3


class _Unreadable(Refused):
    """The store could not be opened, so the fault is not with the copy."""


def back_up(path: Path, target: Path) -> None:
    with explained(f"cannot read {path}"):
        check_access(path, "rb")
        # First, so that the snapshot either leads up to these commits or includes them.
        recent = read_recent(path)
    with (
        disk_errors(f"cannot write {target}", target.parent),
        created_atomically(target) as draft,
        damage_errors(path),
    ):
        _snapshot(path, draft)
        with closing(sqlite3.connect(draft)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            Recent.parse(recent, copy).move(copy)
            copy.executescript("PRAGMA incremental_vacuum")


def _snapshot(path: Path, draft: Path) -> None:
    for _ in range(_ATTEMPTS):
        # Sharing with a writer takes its -shm file, which a full or read-only disk may deny.
        if Path(f"{path}-shm").exists():
            with suppress(_Unreadable):
                return _copy(path, draft, shared=True)
        before = _marks(path)
        try:
            _copy(path, draft, shared=False)
        except (Error, sqlite3.Error):
            if _marks(path) == before:
                raise
        if _marks(path) == before:  # or else a daemon began to write meanwhile
            return None
    raise Refused(
        f"cannot read {path} while it is written, without access to its -shm file", "storage"
    )


def _copy(path: Path, draft: Path, *, shared: bool) -> None:
    draft.write_bytes(b"")
    with ExitStack() as stack:
        try:
            with disk_errors(f"cannot read {path}", path.parent):
                connection, _ = stack.enter_context(connected(path, shared=shared))
        except Refused as error:
            raise _Unreadable(str(error), error.code) from None
        connection.execute("VACUUM INTO ?", (str(draft.absolute()),))


def _marks(path: Path) -> list[tuple[int, int]]:
    """What any write to the table changes."""
    marks = []
    for file in (path, wal_path(path)):
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_size:
                marks.append((status.st_size, status.st_mtime_ns))
    return marks
