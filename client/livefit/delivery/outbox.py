"""Decides when buffered samples go to the session, and holds callers back while that is full.

They go when a batch is full, before any other request, by timer, and at exit. The timer's thread
runs only while samples are held, so an idle client costs nothing.
"""

import os
import threading
import time
import weakref
from collections.abc import Iterable

from livefit.delivery.buffer import SINGLE_FIELDS, Buffer
from livefit.delivery.connection import CLOSED, Connection, Steps
from livefit.delivery.session import Change, Receipt, Session, log
from livefit.delivery.socket import check_message
from livefit.errors import Denied, Error, Refused, Timeout, from_wire
from livefit.values import limits
from livefit.values.batch import Batch
from livefit.values.names import Inputs
from livefit.values.options import Message

BATCH_VALUES = 16_384 * SINGLE_FIELDS
PARTIAL: Message = {"partial": True}
_TIMER_SECONDS = 0.01

_outboxes: "weakref.WeakSet[Outbox]" = weakref.WeakSet()


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.start()
        _outboxes.add(self)

    def start(self) -> None:
        """Begin with nothing held. A forked child must: the parent sends what it inherited."""
        self.buffer, self.session = Buffer(), Session()
        self.connection.start(self.session, self.buffer.count_samples)
        self.lock, self.singles = self.connection.lock, self.buffer.singles
        self.attend_at = 0
        """How many values may be buffered before `attend` is due: 0 unless the timer runs."""
        self.inputs_of: dict[str, Inputs] = {}
        """The inputs last given for each recent stream; its name has been checked."""
        self._closing = self.gated = self.connection.state is CLOSED
        """While `gated`, an add must pass through `admit`."""

    # Changes

    def queue(self, batches: Iterable[tuple[Batch, Message]]) -> dict[int, Change]:
        """Hold each batch, with its further fields, as a change behind all that is buffered."""
        with self.lock:
            self.seal()
            return self._hold(batches)

    def _hold(self, batches: Iterable[tuple[Batch, Message]]) -> dict[int, Change]:
        changes = {}
        for batch, fields in batches:
            request, order = batch.to_request() | fields, next(self.session.ids)
            changes[order] = Change(request, batch.size_bytes, len(batch.y), False, order)
        self.session.hold(changes)
        return changes

    def seal(self) -> None:
        """Turn the buffered samples into changes. The caller holds the lock."""
        if buffer := self.buffer:
            batches, singles = buffer.batches()
            self._hold((piece, PARTIAL) for batch in batches for piece in batch.pieces())
            # No call here, so that Ctrl-C cannot leave the samples in both places.
            del buffer.singles[:singles]
            buffer.groups, buffer.grouped_values = {}, 0

    def attend(self) -> bool:
        """Send what is due after an add, and say whether the caller must wait for room."""
        with self.lock:
            if self._closing and self.buffer:
                self.connection.check_open()  # this add lost a race with `close`
            if len(self.singles) + self.buffer.grouped_values >= BATCH_VALUES:
                self.seal()
            if self.session.unsent:
                self.connection.pump_unless_denied()
            if not self.attend_at and not self._closing:
                self._start_timer()
            overfull = self.session.held_bytes > limits.CLIENT_BUFFER_BYTES
            self._set_gate(overfull)
            return overfull

    def admit(self) -> Steps[None]:
        """Wait until the buffer can take more. If it cannot, the new samples are not taken."""
        if self._closing:
            raise Refused("this client is closed", "closed")
        if self.gated:
            try:
                yield from self.wait_for_room()
            except Timeout as error:
                message = f"the client's buffer is full, so these samples were not taken: {error}"
                raise Refused(message, "buffer_full") from None

    def _set_gate(self, overfull: bool) -> None:
        self.gated = overfull or self._closing
        if self.gated:
            self.inputs_of.clear()  # which closes the quick way in

    def wait_for_room(self) -> Steps[None]:
        session = self.session
        yield from self.connection.wait(lambda: session.held_bytes <= limits.CLIENT_BUFFER_BYTES)
        self._set_gate(False)

    def change(self, request: Message) -> Steps[Message]:
        """Make one change, after everything added so far, and wait for its outcome."""
        size = check_message(request)
        yield from self.admit()
        with self.lock:
            self.seal()
            change = self.session.queue(request, size, 0, True)
        self.attend()
        try:
            yield from self.connection.wait(lambda: change.done)
        except Denied:
            with self.lock:
                self.session.withdraw(change)
            raise
        finally:
            change.awaited = False
        if change.error:
            raise change.error
        return change.reply or {}

    def flush(self) -> Steps[Receipt]:
        yield from self._drain()
        with self.lock:
            self.session.raise_refusal()
            return self.session.take_receipt()

    # Queries

    def query(self, request: Message) -> Steps[Message]:
        """Ask a question whose answer includes everything added so far."""
        self.connection.check_open()
        reply = None
        if self.buffer or self.session.held:
            reply = yield from self._ask_behind_changes(request)
        with self.lock:
            self.session.raise_refusal()
        if reply is None:
            reply = yield from self.connection.ask(request)
        if not reply["ok"]:
            raise from_wire(reply["error"])
        return reply

    def _ask_behind_changes(self, request: Message) -> Steps[Message | None]:
        """Ask without waiting for the disk if the changes arrive cleanly; else drain them."""
        with self.lock:
            self.seal()
            self.connection.pump()
            after = {"producer": self.session.producer, "seq": self.session.last_seq}
            all_sent = not self.session.unsent
        if all_sent and after["producer"]:
            reply = yield from self.connection.ask({**request, "after": after})
            if reply["ok"] or reply["error"]["code"] != "behind":
                return reply
        yield from self._drain()
        return None

    # Closing

    def close(self) -> Steps[None]:
        if self.connection.state is CLOSED:
            return
        self._closing = True
        self._set_gate(False)
        try:
            while self.connection.state is not CLOSED:  # other threads may be amid an add
                yield from self._drain()
                with self.lock:
                    self.attend_at = 0
                    if not self.buffer and not self.session.held:
                        self.connection.close()
        except Error as error:
            message = f"{error}; the client is closed and will not send them"
            raise type(error)(message, error.code) from None
        finally:
            self.connection.close()
        self.session.raise_refusal()

    def _drain(self) -> Steps[None]:
        with self.lock:
            self.seal()
            order = next(self.session.ids)
        yield from self.connection.wait(lambda: not self.session.holds_before(order))

    # The timer

    def _start_timer(self) -> None:
        caller, main = threading.current_thread(), threading.main_thread()
        if caller is main and not main.is_alive():
            self._flush_at_exit()  # an exit handler is adding, and no thread would be waited for
            return
        # The interpreter, and a multiprocessing child too, waits for a thread that is no daemon.
        daemon = caller.daemon and not main.is_alive()
        threading.Thread(target=self._run_timer, name="livefit timer", daemon=daemon).start()
        self.attend_at = BATCH_VALUES

    def _run_timer(self) -> None:
        try:
            while self._tick():
                if not threading.main_thread().is_alive():
                    self.attend_at = 0
                    self._flush_at_exit()
                    return
        except Error as error:
            self.attend_at = 0
            log.error("livefit cannot send: %s", error)

    def _tick(self) -> bool:
        time.sleep(_TIMER_SECONDS)
        with self.lock:
            self.attend_at = 0  # first, so that an add that is not seen below starts another
            if self.connection.state is CLOSED or not (self.buffer or self.session.held):
                return False
            if not self.session.unsent:
                self.seal()  # while the daemon is away, batches fill instead
            if not self.connection.waiters or self.session.unsent:
                self.connection.pump_unless_denied()
            self.attend_at = BATCH_VALUES
            return True

    def _flush_at_exit(self) -> None:
        try:
            self.connection.run(self._drain())
            self.session.raise_refusal()
        except Error as error:
            log.error("livefit at exit: %s", error)


def _restart_after_fork() -> None:
    for outbox in list(_outboxes):
        outbox.start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)
