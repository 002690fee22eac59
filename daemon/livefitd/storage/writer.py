"""The thread that writes commits, so that the socket loop never waits for the disk."""

import logging
import threading
from collections.abc import Callable
from queue import SimpleQueue

from livefitd.storage.commit import Commit
from livefitd.storage.store import Store

log = logging.getLogger("livefitd")

_RETRY_SECONDS = 0.5


class Writer:
    def __init__(self, store: Store, committed: int, notify: Callable[[], object]) -> None:
        self.committed = committed
        self.busy = False
        self.failure = ""
        """Why the current commit cannot be written. It is retried until it can."""
        self._store, self._notify = store, notify
        self._commits: SimpleQueue[Commit | None] = SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="livefit writer", daemon=True)
        self._thread.start()

    def submit(self, commit: Commit) -> None:
        self.busy = True
        self._commits.put(commit)

    def stop(self) -> None:
        """Write what was submitted, unless the disk refuses."""
        self._stopping.set()
        self._commits.put(None)
        self._thread.join()

    def _run(self) -> None:
        while (commit := self._commits.get()) and self._write(commit):
            self.committed, self.busy = commit.number, False
            self._notify()

    def _write(self, commit: Commit) -> bool:
        while True:
            try:
                self._store.write(commit)
            except Exception as error:  # a dead writer would leave every client waiting in silence
                if not self.failure:
                    self.failure = f"the daemon cannot write to its disk: {error}"
                    log.error("%s; nothing is acknowledged until it can", self.failure)
                    self._notify()
                if self._stopping.wait(_RETRY_SECONDS):
                    return False  # later commits build on this one
            else:
                if self.failure:
                    log.info("the disk can be written again")
                self.failure = ""
                return True
