"""What a notifier keeps across restarts: JSON values in an SQLite file that it alone has open."""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from livefit.errors import Refused

log = logging.getLogger(__name__)

Updates = Mapping[tuple[str, str], Any]
"""By section and key. None removes a value."""

_LOCK_SECONDS = 2  # for a predecessor that is still exiting
_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS kept (section, key, value, PRIMARY KEY (section, key)) WITHOUT ROWID;
    COMMIT;
"""


def state_path(folder: Path, endpoint: str, pattern: str, urls: Sequence[str]) -> Path:
    """A slow hash, since a URL may hold a password that could be guessed from a quick one."""
    identity = json.dumps([endpoint, pattern, sorted(urls)]).encode()
    digest = hashlib.scrypt(identity, salt=b"livefit alert", n=2**13, r=8, p=1, dklen=10)
    return folder / f"alert-{digest.hex()}.db"


class Store:
    """Not for two threads at once."""

    def __init__(self, path: Path) -> None:
        self._path, self._is_failing = path, False
        self._unwritten: dict[tuple[str, str], Any] = {}
        self.saved: dict[str, dict[str, Any]] = {}
        """By section and key, as the file was when it was opened."""
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
            self._database = sqlite3.connect(path, _LOCK_SECONDS, check_same_thread=False)
            self._database.executescript(_SETUP)
            for section, key, value in self._database.execute("SELECT * FROM kept"):
                self.saved.setdefault(section, {})[key] = json.loads(value)
        except (OSError, sqlite3.Error, ValueError) as error:
            raise _refusal(path, error) from None

    def write(self, updates: Updates) -> None:
        """All or nothing. A full disk must not silence alerts, so a failure waits for next time."""
        self._unwritten.update(updates)
        if not (items := self._unwritten.items()):
            return
        try:
            with self._database:
                self._database.executemany(
                    "DELETE FROM kept WHERE section = ? AND key = ?",
                    (key for key, value in items if value is None),
                )
                self._database.executemany(
                    "REPLACE INTO kept VALUES (?, ?, ?)",
                    ((*key, json.dumps(value)) for key, value in items if value is not None),
                )
        except sqlite3.Error as error:
            if not self._is_failing:
                log.warning("cannot write %s: %s; a restart may repeat alerts", self._path, error)
            self._is_failing = True
        else:
            self._unwritten, self._is_failing = {}, False

    def close(self) -> None:
        self._database.close()


def _refusal(path: Path, error: Exception) -> Refused:
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
        return Refused(
            "a notifier for this daemon, pattern and URLs is already running; "
            "to run a second, give it another --state-dir",
            "in_use",
        )
    if isinstance(error, OSError | sqlite3.OperationalError):
        cause = getattr(error, "strerror", error)
        return Refused(f"cannot keep state in {path}: {cause}; see --state-dir", "storage")
    return Refused(f"{path} is damaged; remove it to start afresh", "storage")
