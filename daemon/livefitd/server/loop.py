"""The one loop: requests go to the core, commits to the writer, and replies out once durable."""

import logging
import os
import select
import socket
import time
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import livefit
from livefit.errors import Error, Refused, over_limit
from livefit.values import limits
from livefitd.engine.compiling import compile_engine
from livefitd.engine.face import HalfApplied
from livefitd.server.config import Config
from livefitd.server.core import Core
from livefitd.server.keys import Keys
from livefitd.server.listener import Envelope, Listener
from livefitd.server.turns import Turns
from livefitd.storage import store
from livefitd.storage.commit import Commit
from livefitd.storage.directory import DATABASE
from livefitd.storage.reader import reading
from livefitd.storage.version1 import OldStore
from livefitd.storage.writer import Writer

log = logging.getLogger("livefitd")

_DRAIN_NANOSECONDS = 2_000_000
_UNHURRIED_COMMIT_SECONDS = 1.0
"""How long changes that nobody waits for are held, so that they share a commit."""
_PLENTY_BYTES = 1 << 20
"""Holding more than this would save the disk little, and stall a sender of bulk."""
_MOST_PENDING_BYTES = 256 << 20


class Server:
    """The caller must own the data directory and have claimed the endpoint."""

    def __init__(self, config: Config, *, force: bool = False) -> None:
        self._config = config
        compile_engine()
        self._core = Core(config.memory_limit, time.time_ns(), self._facts)
        keys, path = Keys(config.keys) if config.keys else None, config.data_dir / DATABASE
        store.prepare(path)
        stored, first = self._restore(path, force)
        self._submitted = first.number
        self._waiting: deque[tuple[int, Envelope, dict[str, Any]]] = deque()
        self._commit_due = 0.0
        self._stopping = self._reloading = False
        with ExitStack() as resources:
            self._alarm, self._bell = map(resources.enter_context, socket.socketpair())
            self._bell.setblocking(False)
            self._listener = Listener(config.endpoint, keys)
            resources.callback(self._listener.close)
            self._turns = Turns(self._listener, self._core.conclude, self.wake)
            resources.callback(self._turns.close)
            self._store = store.Store(path)
            resources.callback(self._store.close)
            self._writer = Writer(self._store, stored, self.wake)
            # Even if it is empty, so that the first request finds out whether the disk works.
            self._writer.submit(first)
            self._writer.tried.wait()
            self._check_writer()
            self._core.disk_failure = self._writer.failure
            self._resources = resources.pop_all()
        self.endpoint = self._listener.endpoint
        self.wake_fd = self._bell.fileno()
        self._poller, self._router_fd = select.poll(), self._listener.router.fileno()
        for source in (self._alarm, self._listener.doorman):
            self._poller.register(source.fileno(), select.POLLIN)

    def _restore(self, path: Path, force: bool) -> tuple[int, Commit]:
        """Returns the number of the last stored change, and the first commit."""
        core, carried = self._core, None
        with reading(path) as reader:
            if reader.version == 1:
                core.restore(old := OldStore(reader))
                carried = old.finish(core.registry, core.journal)
            else:
                core.restore(reader)
        stored = core.number
        core.use_file_settings(self._config.streams, force)
        first = core.commit()
        if carried is not None:
            log.info("upgrading %s to the present format", path)
            first.records, first.whole = carried + first.records, True
        return stored, first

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
                self._listener.admit()  # also arms its descriptor
                while not self._stopping:
                    self._turn()
                with self._writer.streams_lock:
                    self._writer.submit(self._core.commit())
            except HalfApplied:
                log.critical("a change failed", exc_info=True)
                raise
            finally:
                self._writer.stop()
                self._acknowledge()
            self._check_writer()

    def _turn(self) -> None:
        """ZeroMQ's descriptors signal only changes, so sleep only on a socket just found empty."""
        core, writer, listener, more = self._core, self._writer, self._listener, False
        self._check_writer()
        if not (copying := writer.copying):
            core.tick(time.monotonic_ns())
        # While the disk fails, the core refuses every change.
        if core.disk_failure or not (copying or core.journal.pending_bytes >= _MOST_PENDING_BYTES):
            with writer.streams_lock:
                more = self._serve_requests()
            self._poller.register(self._router_fd, select.POLLIN)
        else:
            self._poller.register(self._router_fd, 0)  # the disk is behind, so senders wait
        wait_ms = self._commit()
        if (tick_ms := core.tick_nanoseconds // 10**6) and not 0 <= wait_ms <= tick_ms:
            wait_ms = tick_ms
        for descriptor, _ in self._poller.poll(0 if more else wait_ms):
            if descriptor == self._alarm.fileno():
                self._alarm.recv(4096)
                self._acknowledge()
            elif descriptor != self._router_fd:
                listener.admit()

    def _check_writer(self) -> None:
        """Memory is ahead of a store that cannot follow, so stop. The senders hold the rest."""
        if cause := self._writer.fatal:
            log.critical("a commit cannot be written", exc_info=cause)
            raise Error(f"stopped, because a commit cannot be written: {cause!r}", "internal")

    def _serve_requests(self) -> bool:
        """Serve for a bounded time, so that commits are not starved. Says if more may wait."""
        core, listener, turns, served = self._core, self._listener, self._turns, 0
        turns.copy_reserved()
        began = now = time.time_ns()
        while (in_time := 0 <= now - began < _DRAIN_NANOSECONDS) and (
            request := listener.receive(likely=served > 2)
        ):
            (envelope, data, caller), served, now = request, served + 1, time.time_ns()
            if len(envelope) > limits.ENVELOPE_FRAMES:
                error = over_limit(
                    "the number of frames before the request", limits.ENVELOPE_FRAMES
                )
                listener.send(envelope, {"ok": False, "error": error.to_wire()})
                continue
            turns.copy_for(envelope[0])
            reply, needs, long_query = core.handle(data, caller, now, may_defer=turns.has_room)
            if reply is not None and long_query:
                turns.start(envelope, reply, long_query)
            elif reply is not None and needs > self._writer.committed:
                self._waiting.append((needs, envelope, reply))
            elif reply is not None:
                turns.send(envelope, reply)
        core.finish(now)
        return not in_time

    def _commit(self) -> int:
        """Start a commit if one is due. Returns the milliseconds until one may be, or -1."""
        core = self._core
        if self._writer.busy or (core.number == self._submitted and not core.journal.sweeping):
            return -1
        now = time.monotonic()
        plenty = core.journal.sweeping or core.journal.pending_bytes >= _PLENTY_BYTES
        if core.awaited <= self._submitted and not plenty and now < self._commit_due:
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
        self._turns.send_finished()
        while self._waiting and failure:
            _, envelope, reply = self._waiting.popleft()
            error = Refused(f"{failure}; this change is held in memory until it can", "storage")
            held = {"id": reply.get("id"), "ok": False, "error": error.to_wire(), "held": True}
            self._listener.send(envelope, held)

    def _facts(self) -> dict[str, Any]:
        return {
            "problem": self._listener.problem,
            "version": livefit.__version__,
            "disk_bytes": self._store.disk_bytes,
            "dropped_replies": self._listener.dropped_replies,
            "pid": os.getpid(),
            "endpoint": self.endpoint,
            "data_dir": str(self._config.data_dir),
        }
