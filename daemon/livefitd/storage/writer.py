"""The thread that writes commits, so that the socket loop never waits for the disk."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from livefit.errors import Refused
from livefitd.storage.commit import Commit, Record
from livefitd.storage.store import Store

log = logging.getLogger("livefitd")

_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 30.0


class Writer:
    def __init__(self, store: Store, committed: int, notify: Callable[[], object]) -> None:
        self.committed = committed
        self.busy = False
        self.copying = False
        """The current commit still reads the streams, so nothing may change them."""
        self.streams_lock = threading.Lock()
        """Hold it to use the streams while `copying`."""
        self.failure = ""
        """Why the disk refuses the current commit. It is retried until the disk takes it."""
        self.fatal: Exception | None = None
        """Why the current commit can never be written. The thread has ended."""
        self.tried = threading.Event()
        """Set once the first commit has been written, or has failed."""
        self._store, self._notify = store, notify
        self._commits: SimpleQueue[Commit | None] = SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="livefit writer", daemon=True)
        self._thread.start()

    def submit(self, commit: Commit) -> None:
        commit.uncopied = [partial(self._locked, copy) for copy in commit.uncopied]
        self.busy, self.copying = True, bool(commit.uncopied)
        self._commits.put(commit)

    def stop(self) -> None:
        """Write what was submitted, unless the disk refuses."""
        self._stopping.set()
        self._commits.put(None)
        self._thread.join()

    def _locked(self, copy: Callable[[], Record]) -> Record:
        with self.streams_lock:
            return copy()

    def _run(self) -> None:
        try:
            while (commit := self._next()) and self._write(commit):
                self.committed, self.copying, self.busy = commit.number, False, False
                del commit  # or its states would stay in memory until the next
                self._report()
            if not self.failure:
                self._store.gather()
        except Exception as error:
            self.fatal = error
            self._report()

    def _next(self) -> Commit | None:
        while self._store.shrinking:
            pause = 0.0 if self._store.shrink() else _RETRY_SECONDS
            with suppress(Empty):
                return self._commits.get(timeout=pause)
        return self._commits.get()

    def _report(self) -> None:
        self.tried.set()
        self._notify()

    def _write(self, commit: Commit) -> bool:
        while True:
            began = time.monotonic()
            try:
                self._store.write(commit)
            except Refused as error:
                if self.failure != str(error):
                    self.failure = str(error)
                    log.error("%s; nothing is acknowledged until it can", self.failure)
                    self._report()
            else:
                if self.failure:
                    log.info("the disk can be written again")
                self.failure = ""
                return True
            # A large commit fills what room there is each time, which wears the disk.
            pause = min(_RETRY_SECONDS + 10 * (time.monotonic() - began), _LONGEST_RETRY_SECONDS)
            if self._stopping.wait(pause):
                return False  # later commits build on this one
