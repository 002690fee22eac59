"""Takes changes to their destinations, each in a thread of its own, so none holds up another."""

import json
import logging
import os
import threading
import time
from collections.abc import Mapping
from typing import Any, Protocol, Self

from livefitd.alerts.backlog import Backlog
from livefitd.alerts.policy import Change
from livefitd.alerts.store import Store, Updates

log = logging.getLogger(__name__)

POLICY = "policy"
"""The store's section for what has been told. Each destination has one too."""
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.5, 30
_STOP_SECONDS = 3


class Undelivered(Exception):
    """Its text is safe to show."""


class Destination(Protocol):
    name: str

    def send(self, changes: list[Change]) -> None: ...


class StandardOutput:
    name = "standard output"

    def send(self, changes: list[Change]) -> None:
        text = "".join(json.dumps(change._asdict()) + "\n" for change in changes)
        rest = memoryview(text.encode())
        try:
            while rest:  # past Python's buffer, whose lock a stalled reader would keep at exit
                rest = rest[os.write(1, rest) :]
        except BrokenPipeError:
            raise
        except OSError as error:
            raise Undelivered(error.strerror) from None


class Couriers:
    def __init__(self, store: Store, destinations: Mapping[str, Destination]) -> None:
        """`destinations` are keyed by their sections in the store."""
        self._store, self._work, self._stopping = store, threading.Condition(), threading.Event()
        self._failure: Exception | None = None
        self._backlogs = {key: Backlog(store.saved.get(key, {})) for key in destinations}
        self._threads = [
            threading.Thread(target=self._serve, args=each, daemon=True)
            for each in destinations.items()
        ]

    def post(self, changes: list[Change], unsaved: Mapping[str, Any]) -> None:
        """Queue changes, in one commit with the policy's note that they are told."""
        with self._work:
            if self._failure:
                raise self._failure
            updates = dict(_within(POLICY, unsaved))
            if changes:
                for key, backlog in self._backlogs.items():
                    updates |= _within(key, backlog.add(changes))
            self._store.write(updates)
            if changes:
                self._work.notify_all()

    def _serve(self, key: str, destination: Destination) -> None:
        backlog = self._backlogs[key]
        try:
            while True:
                with self._work:
                    self._work.wait_for(lambda: backlog.first or self._stopping.is_set())
                    changes = backlog.first
                if not changes or not self._deliver(changes, destination):
                    return
                with self._work:
                    self._store.write(_within(key, backlog.remove_first()))
                if self._stopping.is_set():
                    return
        except Exception as error:  # a notifier that cannot deliver must not seem alive
            self._failure = error

    def _deliver(self, changes: list[Change], destination: Destination) -> bool:
        """Tries until it is taken, or the notifier stops."""
        pause, cause = FIRST_RETRY_SECONDS, None
        while True:
            try:
                destination.send(changes)
            except Undelivered as error:
                if cause != str(error):
                    log.warning("cannot send to %s: %s; will try again", destination.name, error)
                cause = str(error)
            else:
                if cause:
                    log.warning("%s takes messages again", destination.name)
                return True
            if self._stopping.wait(pause):
                return False
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """A message that is on its way may arrive, so that the next start does not repeat it."""
        self._stopping.set()
        with self._work:
            self._work.notify_all()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        with self._work:
            self._store.close()


def _within(section: str, values: Mapping[str, Any]) -> Updates:
    return {(section, key): value for key, value in values.items()}
