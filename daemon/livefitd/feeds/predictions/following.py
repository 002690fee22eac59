"""Keeps the newest fits of some streams at hand, so that no row waits for the daemon."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from livefit import Client, Error, Fit
from livefit.results.display import printable

log = logging.getLogger("livefitd.feeds")

REFRESH_SECONDS = 0.25


class Follower:
    def __init__(self, client: Client, pattern: str, options: dict[str, Any]) -> None:
        self._client, self._pattern, self._options = client, pattern, options
        self._mark: Any = None
        self.fits: dict[str, Fit] = {}
        """By stream. It is replaced and never changed, so any thread may read it."""
        self._refresh()

    @contextmanager
    def following(self) -> Iterator[None]:
        done = threading.Event()
        # Nothing waits for it at the end, when it may be waiting for a daemon that is away.
        threading.Thread(target=self._follow, args=(done,), daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _follow(self, done: threading.Event) -> None:
        is_away = False
        while not done.wait(REFRESH_SECONDS):
            try:
                self._refresh()
            except Error as error:
                if not is_away and not done.is_set():
                    log.warning("going on with the last fit: %s", printable(str(error)))
                is_away = True
            else:
                if is_away:
                    log.info("following the daemon again")
                is_away = False

    def _refresh(self) -> None:
        changed, self._mark, complete = self._client.changes(
            self._pattern, since=self._mark, **self._options
        )
        if changed or complete:
            self.fits = ({} if complete else self.fits) | {str(fit.stream): fit for fit in changed}
