"""The data directory: private to its user, and owned by one daemon at a time."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from livefit.errors import Refused

DATABASE = "livefit.db"


@contextmanager
def exclusive_lock(path: Path, what: str, holder: str) -> Iterator[None]:
    """Lock a file of its own. A lock on the database would vanish when anything else closed it."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(
                f"{what} is in use by {file.read(500) or 'another daemon'}", "in_use"
            ) from None
        # Written over the old text, so that it needs no new space on a full disk.
        file.write(f"the daemon with process id {os.getpid()}, {holder}")
        file.truncate()
        file.flush()
        yield


@contextmanager
def own_directory(directory: Path, holder: str) -> Iterator[Path]:
    """Yields the path of the database."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    with exclusive_lock(directory / "livefit.lock", f"the data directory {directory}", holder):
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
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
