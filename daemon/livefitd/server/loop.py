"""The one loop: requests go to the core, commits to the writer, and replies out once durable."""

import logging
import os
import socket
import time
from collections import deque
from contextlib import ExitStack, suppress
from typing import Any

import zmq

import livefit
from livefit import limits
from livefit.errors import Refused, over_limit
from livefitd.server.config import Config
from livefitd.server.core import Core
from livefitd.server.keys import Keys
from livefitd.server.listener import Envelope, Listener
from livefitd.storage import store
from livefitd.storage.directory import DATABASE
from livefitd.storage.writer import Writer

log = logging.getLogger("livefitd")

_DRAIN_NANOSECONDS = 2_000_000
_UNHURRIED_COMMIT_SECONDS = 0.05
"""How long changes that want no reply may wait, so that they share a commit."""
_MOST_PENDING_BYTES = 256 << 20
_POLLIN = int(zmq.POLLIN)


class Server:
    """The caller must own the data directory and have claimed the endpoint."""

    def __init__(self, config: Config, *, force: bool = False) -> None:
        self._config = config
        self._core = core = Core(config.memory_limit, time.time_ns(), self._facts)
        keys, path = Keys(config.keys) if config.keys else None, config.data_dir / DATABASE
        if not path.exists():
            store.create(path)
        with store.reading(path) as reader:
            core.restore(reader)
        self._submitted = core.number
        core.use_file_settings(config.streams, force)
        self._waiting: deque[tuple[int, Envelope, dict[str, Any]]] = deque()
        self._commit_due = 0.0
        self._stopping = self._reloading = False
        with ExitStack() as resources:
            self._alarm, self._bell = map(resources.enter_context, socket.socketpair())
            self._bell.setblocking(False)
            self._listener = Listener(config.endpoint, keys)
            resources.callback(self._listener.close)
            self._store = store.Store(path)
            resources.callback(self._store.close)
            self._writer = Writer(self._store, self._submitted, self.wake)
            self._resources = resources.pop_all()
        self.endpoint = self._listener.endpoint
        self.wake_fd = self._bell.fileno()

    def wake(self) -> None:
        with suppress(OSError):  # it is already ringing, or the server has stopped
            self._bell.send(b"!")

    def stop(self) -> None:
        """Safe to call from a signal handler or another thread, as is `reload_keys`."""
        self._stopping = True
        self.wake()

    def reload_keys(self) -> None:
        self._reloading = True
        self.wake()

    def run(self) -> None:
        """Serve until `stop`, then write and acknowledge what is pending."""
        with self._resources:
            try:
                while not self._stopping:
                    self._turn()
                self._writer.submit(self._core.commit())
            finally:
                self._writer.stop()
            self._acknowledge()

    def _turn(self) -> None:
        listener = self._listener
        watched: list[tuple[Any, int]] = [
            (listener.doorman, _POLLIN),
            (self._alarm.fileno(), _POLLIN),
        ]
        if self._core.journal.pending_bytes < _MOST_PENDING_BYTES or self._writer.failure:
            watched.append((listener.router, _POLLIN))  # else the disk is behind, and senders wait
        for source, _ in zmq.zmq_poll(watched, self._commit()):
            if source is listener.router:
                self._serve_requests()
            elif source is listener.doorman:
                listener.admit()
            else:
                self._alarm.recv(4096)
                self._acknowledge()

    def _serve_requests(self) -> None:
        """For a bounded time, so that commits and acknowledgements are not starved."""
        core, listener = self._core, self._listener
        deadline = time.monotonic_ns() + _DRAIN_NANOSECONDS
        while True:
            if self._reloading:
                self._acknowledge()
            envelope, data, caller = listener.receive()
            if len(envelope) > limits.ENVELOPE_FRAMES:
                error = over_limit(
                    "the number of frames before the request", limits.ENVELOPE_FRAMES
                )
                listener.send(envelope, {"ok": False, "error": error.to_wire()})
            else:
                reply, needs = core.handle(data, caller, time.time_ns())
                if reply is not None and needs > self._writer.committed:
                    self._waiting.append((needs, envelope, reply))
                elif reply is not None:
                    listener.send(envelope, reply)
            if not listener.has_request() or time.monotonic_ns() > deadline:
                break
        core.finish(time.time_ns())

    def _commit(self) -> int:
        """Start a commit if one is due. Returns the milliseconds until one may be, or -1."""
        core = self._core
        if self._writer.busy or (core.number == self._submitted and not core.journal.sweeping):
            return -1
        now = time.monotonic()
        awaited = self._waiting and self._waiting[-1][0] > self._submitted
        if not awaited and now < self._commit_due:
            return int((self._commit_due - now) * 1000) + 1
        self._writer.submit(core.commit())
        self._submitted, self._commit_due = core.number, now + _UNHURRIED_COMMIT_SECONDS
        return -1

    def _acknowledge(self) -> None:
        """Act on what the writer or a signal has to say."""
        if self._reloading:
            self._reloading = False
            if self._listener.keys:
                self._listener.keys.reload()
        self._core.disk_failure = failure = self._writer.failure
        while self._waiting and self._waiting[0][0] <= self._writer.committed:
            self._listener.send(*self._waiting.popleft()[1:])
        while self._waiting and failure:
            _, envelope, reply = self._waiting.popleft()
            error = Refused(f"{failure}; this change is held in memory until it can", "storage")
            self._listener.send(
                envelope,
                {"id": reply.get("id"), "ok": False, "error": error.to_wire(), "held": True},
            )

    def _facts(self) -> dict[str, Any]:
        return {
            "version": livefit.__version__,
            "disk_bytes": self._store.disk_bytes,
            "dropped_replies": self._listener.dropped_replies,
            "pid": os.getpid(),
            "endpoint": self.endpoint,
            "data_dir": str(self._config.data_dir),
        }
