"""A connection with a buffer in front: batching, backpressure, and flushing by timer and at exit.

The timer's thread runs only while samples are held, so an idle client costs nothing.
"""

import os
import threading
import time
import weakref
from collections.abc import Iterable

from livefit.delivery.buffer import SINGLE_FIELDS, Buffer
from livefit.delivery.connection import Connection, Steps
from livefit.delivery.session import Change, Receipt, log
from livefit.delivery.socket import check_message
from livefit.errors import Denied, Error, Refused, Timeout, from_wire
from livefit.values import limits
from livefit.values.batch import Batch
from livefit.values.names import Inputs
from livefit.values.options import Message

BATCH_VALUES = 16_384 * SINGLE_FIELDS
PARTIAL: Message = {"partial": True}
_TIMER_SECONDS = 0.01

_links: "weakref.WeakSet[Link]" = weakref.WeakSet()


class Link(Connection):
    def reset(self) -> None:
        super().reset()
        self.buffer = Buffer()
        self.singles = self.buffer.singles
        self.attention = 0
        """How long `singles` may grow before `attend` is due."""
        self.inputs_of: dict[str, Inputs] = {}
        """The inputs last given for each recent stream; its name has been checked."""
        self._timer_runs = False
        self._closing = self.gated = self.closed
        """While `gated`, an add must pass through `admit`."""
        _links.add(self)

    def unconfirmed_samples(self) -> int:
        self.seal()
        return super().unconfirmed_samples()

    # Changes

    def changes_of(self, batches: Iterable[tuple[Batch, Message]]) -> dict[int, Change]:
        """One for each batch, with those further fields, for the session to hold."""
        changes = (
            Change(
                batch.to_request() | fields,
                batch.size_bytes,
                len(batch.y),
                False,
                next(self.session.ids),
            )
            for batch, fields in batches
        )
        return {change.order: change for change in changes}

    def queue(self, batch: Batch, fields: Message) -> Change:
        """Hold one batch as one change. The caller holds the lock."""
        changes = self.changes_of([(batch, fields)])
        self.session.hold(changes)
        return next(iter(changes.values()))

    def seal(self) -> None:
        """Turn the buffered samples into changes. The caller holds the lock."""
        if buffer := self.buffer:
            batches, singles = buffer.batches()
            self.session.hold(
                self.changes_of((piece, PARTIAL) for batch in batches for piece in batch.pieces())
            )
            # No call here, so that Ctrl-C cannot leave the samples in both places.
            del buffer.singles[:singles]
            buffer.groups, buffer.grouped_values = {}, 0

    def attend(self) -> bool:
        """Send what is due after an add, and say whether the caller must wait for room."""
        with self.lock:
            if self.closed and self.buffer:
                self.check_open()  # this add lost a race with `close`
            if len(self.singles) + self.buffer.grouped_values >= BATCH_VALUES:
                self.seal()
            if self.session.unsent:
                self.pump_unless_denied()
            if not self._timer_runs and not self._closing:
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
        yield from self.wait(lambda: self.session.held_bytes <= limits.CLIENT_BUFFER_BYTES)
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
            yield from self.wait(lambda: change.done)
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
        self.check_open()
        reply = None
        if self.buffer or self.session.held:
            reply = yield from self._ask_behind_changes(request)
        with self.lock:
            self.session.raise_refusal()
        if reply is None:
            reply = yield from self.ask(request)
        if not reply["ok"]:
            raise from_wire(reply["error"])
        return reply

    def _ask_behind_changes(self, request: Message) -> Steps[Message | None]:
        """Ask without waiting for the disk if the changes arrive cleanly; else drain them."""
        with self.lock:
            self.seal()
            self.pump()
            session = self.session
            after = {"producer": session.producer, "seq": session.last_seq}
            all_sent = not session.unsent
        if all_sent and after["producer"]:
            reply = yield from self.ask({**request, "after": after})
            if reply["ok"] or reply["error"]["code"] != "behind":
                return reply
        yield from self._drain()
        return None

    # Closing

    def close(self) -> Steps[None]:
        if self.closed:
            return
        self._closing = True
        self._set_gate(False)
        try:
            while not self.closed:  # other threads may have been in the middle of an add
                yield from self._drain()
                with self.lock:
                    self._stop_timer()
                    if not self.buffer and not self.session.held:
                        self.disconnect()
        except Error as error:
            message = f"{error}; the client is closed and will not send them"
            raise type(error)(message, error.code) from None
        finally:
            self.disconnect()
        self.session.raise_refusal()

    def _drain(self) -> Steps[None]:
        with self.lock:
            self.seal()
            order = next(self.session.ids)
        yield from self.wait(lambda: not self.session.holds_before(order))

    # The timer

    def _start_timer(self) -> None:
        caller, main = threading.current_thread(), threading.main_thread()
        if caller is main and not main.is_alive():
            self._flush_at_exit()  # an exit handler is adding, and no thread would be waited for
            return
        # The interpreter, and a multiprocessing child too, waits for a thread that is no daemon.
        daemon = caller.daemon and not main.is_alive()
        threading.Thread(target=self._run_timer, name="livefit timer", daemon=daemon).start()
        self._timer_runs, self.attention = True, BATCH_VALUES

    def _run_timer(self) -> None:
        try:
            while self._tick():
                if not threading.main_thread().is_alive():
                    self._stop_timer()
                    self._flush_at_exit()
                    return
        except Error as error:
            self._stop_timer()
            log.error("livefit cannot send: %s", error)

    def _tick(self) -> bool:
        time.sleep(_TIMER_SECONDS)
        with self.lock:
            self._stop_timer()  # first, so that an add that is not seen below starts another
            if self.closed or not (self.buffer or self.session.held):
                return False
            if not self.session.unsent:
                self.seal()  # while the daemon is away, batches fill instead
            if not self.waiters or self.session.unsent:
                self.pump_unless_denied()
            self._timer_runs, self.attention = True, BATCH_VALUES
            return True

    def _stop_timer(self) -> None:
        self._timer_runs, self.attention = False, 0

    def _flush_at_exit(self) -> None:
        try:
            self.run(self._drain())
            self.session.raise_refusal()
        except Error as error:
            log.error("livefit at exit: %s", error)


def _reset_after_fork() -> None:
    for link in list(_links):
        link.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
