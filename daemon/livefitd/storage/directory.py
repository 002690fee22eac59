"""The data directory: private to its user, and owned by one daemon at a time."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from livefit.errors import Refused

DATABASE = "livefit.db"


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turn the system's refusal into one of ours."""
    try:
        yield
    except OSError as error:
        file = f" ({error.filename})" if error.filename else ""
        raise Refused(f"{failure}: {error.strerror}{file}", "storage") from None


@contextmanager
def exclusive_lock(path: Path, what: str, holder: str, program: str = "daemon") -> Iterator[None]:
    """Lock a file of its own. A lock on the database would vanish when anything else closed it."""
    with explained(f"cannot use {what}"):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    with open(descriptor, "r+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            other = file.read(500).decode(errors="replace") or "another daemon"
            raise Refused(f"{what} is in use by {other}", "in_use") from None
        with suppress(OSError):  # the lock holds without its text, for which there may be no room
            file.write(os.fsencode(f"the {program} with process id {os.getpid()}, {holder}"))
        with suppress(OSError):
            file.truncate()
        yield


@contextmanager
def own_directory(directory: Path, holder: str) -> Iterator[Path]:
    """Yields the path of the database."""
    what = f"the data directory {directory}"
    with explained(f"cannot use {what}"):
        directory.mkdir(0o700, parents=True, exist_ok=True)
    with exclusive_lock(directory / "livefit.lock", what, holder):
        with explained(f"cannot use {what}"):
            for draft in directory.glob(f".{DATABASE}.*"):  # of a daemon that was killed
                draft.unlink()
        yield directory / DATABASE


@contextmanager
def created_atomically(path: Path) -> Iterator[Path]:
    """Yields a private, empty file, which takes the place of `path` once it is safely on disk."""
    try:
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}", "storage") from None
    try:
        yield Path(name)
        os.fsync(descriptor)
        os.replace(name, path)
    finally:
        os.close(descriptor)
        Path(name).unlink(missing_ok=True)
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
