"""Decides when buffered samples go to the session, and holds callers back while that is full.

They go when a batch is full, before any other request, by timer, and at exit. The timer's thread
runs only while samples are held, so an idle client costs nothing. Only a caller who waits for the
daemon's disk hurries it.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable

from livefit.delivery.buffer import SINGLE_FIELDS, Buffer, gather
from livefit.delivery.callers import Caller, this_thread
from livefit.delivery.change import Change, Shipment, adds, partial_pieces
from livefit.delivery.connection import CLOSED, PROBE, Connection, Steps
from livefit.delivery.ledger import Receipt
from livefit.delivery.session import EVERYONE, Session, log
from livefit.delivery.socket import check_message
from livefit.delivery.termination import may_die_unflushed
from livefit.delivery.wall_clock import WallClock
from livefit.errors import Denied, Error, Refused, Timeout, from_wire
from livefit.values import limits
from livefit.values.batch import Batch
from livefit.values.names import Inputs
from livefit.values.options import Message

BATCH_VALUES = 16_384 * SINGLE_FIELDS
_TIMER_SECONDS = 0.01
_DIAGNOSES = ("status", "streams")
"""The queries that are answered even while the daemon takes no changes, since they show why."""

_outboxes: "weakref.WeakSet[Outbox]" = weakref.WeakSet()


class Outbox:
    def __init__(self, connection: Connection, caller: Callable[[], Caller] = this_thread) -> None:
        self.connection, self.caller = connection, caller
        self.wall_clock = WallClock()
        self.discarded = False
        """Whether its client is gone, so that it should finish and free its socket."""
        self.start()
        _outboxes.add(self)

    def start(self) -> None:
        """Begin with nothing held. A forked child must: the parent sends what it inherited."""
        self.lock = threading.RLock()
        self.buffer, self.session = Buffer(self.lock), Session()
        self.connection.start(self.session, self.lock, self.buffer.count_samples)
        self.singles = self.buffer.singles
        self.attend_at = 0
        """How many values may be buffered before `attend` is due: 0 unless the timer runs."""
        self.inputs_of: dict[str, Inputs] = {}
        """The inputs last given for each recent stream; its name has been checked."""
        self._closing = self.gated = self.connection.state is CLOSED
        """While `gated`, an add must pass through `admit`."""
        self._timing = False
        self._hands_over = False
        """Whether each add waits until the daemon has it, because no flush may follow."""

    # Changes

    def queue(self, batches: Iterable[tuple[Batch, Message]]) -> dict[int, Change]:
        """Hold each batch, with its further fields, as a change behind all that is buffered."""
        with self.lock:
            self.seal()
            changes = adds(batches, Shipment({self.caller(): set()}), self.session.ids)
            self.session.hold(changes)
            return changes

    def seal(self) -> None:
        """Turn the buffered samples into changes. The caller holds the lock."""
        buffer, session = self.buffer, self.session
        while buffer and (entries := buffer.all_entries()):
            batches, owners = gather(entries)
            changes = adds(partial_pieces(batches), Shipment(owners), session.ids)
            if session.hold(changes, buffer.entries, entries):
                buffer.entry_values = 0
                return

    def attend(self) -> bool:
        """Send what is due after an add, and say whether the caller must `follow_up`."""
        with self.lock:
            if len(self.singles) + self.buffer.entry_values >= BATCH_VALUES:
                self.seal()
            if self.session.unsent:
                self.connection.pump_unless_denied()
            if self.connection.state is CLOSED and (self.buffer or self.session.held):
                self.connection.check_open()  # this add lost a race with `close`
            if not self.attend_at and not self._closing:
                self._hands_over = may_die_unflushed(_flush_all)
                self._start_timer()
            overfull = self.session.held_bytes > limits.CLIENT_BUFFER_BYTES
            self._set_gate(overfull)
            return overfull or self._hands_over

    def follow_up(self) -> Steps[None]:
        """What an add must wait for, once it has taken its samples."""
        yield from self._wait_for_room()
        if self._hands_over:
            yield from self._ask_behind_changes({**PROBE})
            yield from self._wait_for_backlog(lambda: not self.session.short_of_room)

    def admit(self) -> Steps[None]:
        """Wait until the buffer can take more. If it cannot, the new samples are not taken."""
        self._check_not_closing()
        if self.gated:
            try:
                yield from self._wait_for_room()
            except Timeout as error:
                message = f"the client's buffer is full, so these samples were not taken: {error}"
                raise Refused(message, "buffer_full") from None

    def _check_not_closing(self) -> None:
        if self._closing:
            raise Refused("this client is closed", "closed")

    def _set_gate(self, overfull: bool) -> None:
        self.gated = overfull or self._closing
        if self.gated:
            self.inputs_of.clear()  # which closes the quick way in

    def _wait_for_room(self) -> Steps[None]:
        def has_room() -> bool:
            if full := self.session.held_bytes > limits.CLIENT_BUFFER_BYTES:
                self.session.hurry()
            return not full

        yield from self.connection.wait(has_room)
        self._set_gate(False)

    def change(self, request: Message) -> Steps[Message]:
        """Make one change, after everything added so far, and wait for its outcome.

        It needs no room in the buffer, since it may be the drop that empties it.
        """
        size = check_message(request)
        self._check_not_closing()
        with self.lock:
            self.seal()
            self.inputs_of.clear()  # a dropped stream may come back with others
            change = self.session.queue(request, size, 0, True, self.caller())
            self.session.hurry()
        try:
            self.attend()
            yield from self.connection.wait(lambda: change.done)
        except (Denied, Timeout) as error:
            with self.lock:
                unsent = self.session.withdraw(change)
            if not change.done:
                fate = (
                    "was not sent, and will not happen"
                    if unsent
                    else "was sent, so it may have happened or may still; it is not sent again"
                )
                raise type(error)(f"{error}; the {request['op']} {fate}") from None
        finally:
            change.awaited = False
        if change.error:
            raise change.error
        return change.reply or {}

    def flush(self, timeout: float | None = None) -> Steps[Receipt]:
        caller = self.caller()
        yield from self._drain(caller, timeout)
        with self.lock:
            self.session.raise_refusal(caller)
            return self.session.take_receipt()

    def _drain(self, listener: Caller = None, timeout: float | None = None) -> Steps[None]:
        """Wait until everything added so far is on disk."""
        yield from self._wait_for_changes(listener, timeout)
        yield from self._wait_for_backlog(lambda: not self.session.short_of_room, timeout)

    def _wait_for_changes(
        self, listener: Caller, timeout: float | None = None, *, despite_trouble: bool = True
    ) -> Steps[None]:
        session = self.session
        with self.lock:
            self.seal()
            order = session.hurry()

        def done() -> bool:
            return not session.holds_before(order) or bool(session.trouble and not despite_trouble)

        session.listeners.append(listener)
        try:
            yield from self.connection.wait(done, timeout)
        finally:
            session.listeners.remove(listener)

    def _wait_for_backlog(
        self, done: Callable[[], bool], timeout: float | None = None
    ) -> Steps[None]:
        """The progress of other streams must not put off this timeout."""
        session = self.session

        def hurried() -> bool:
            if session.resent.parts:
                session.hurry()
            return done()

        if not done():
            session.hurry_backlog()
            yield from self.connection.wait(hurried, timeout, lambda: session.backlog_replies)

    # Queries

    def query(self, request: Message) -> Steps[Message]:
        """Ask a question whose answer includes everything added so far."""
        self.connection.check_open()
        session, reply = self.session, None
        if self.buffer or session.busy:

            def complete() -> bool:
                return not session.short_of_room or not any(
                    each.concerns(request) for each in (session.backlog, session.resent)
                )

            if complete():
                reply = yield from self._ask_behind_changes(request)
            else:
                yield from self._wait_for_changes(self.caller())
            if not complete():
                reply = None
                yield from self._wait_for_backlog(complete)
        with self.lock:
            session.raise_refusal(self.caller())
        if reply is None:
            reply = yield from self.connection.ask(request)
        if not reply["ok"]:
            raise from_wire(reply["error"])
        return reply

    def _ask_behind_changes(self, request: Message) -> Steps[Message | None]:
        """Ask without waiting for the disk if the changes arrive cleanly; else wait for them."""
        with self.lock:
            self.seal()
            self.connection.pump()
            after = {"producer": self.session.producer, "seq": self.session.last_seq}
            all_sent = not self.session.unsent
        if all_sent and after["producer"]:
            reply = yield from self.connection.ask({**request, "after": after})
            if reply["ok"] or reply["error"]["code"] != "behind":
                return reply
        patient = request["op"] not in _DIAGNOSES
        yield from self._wait_for_changes(self.caller(), despite_trouble=patient)
        return None

    # Closing

    def close(self) -> Steps[None]:
        if self.connection.state is CLOSED:
            return
        self._closing = True
        self._set_gate(False)
        try:
            while self.connection.state is not CLOSED:  # other threads may be amid an add
                yield from self._drain(EVERYONE)
                with self.lock:
                    self.attend_at = 0
                    if not self.buffer and not self.session.busy:
                        self.connection.close()
        except Error as error:
            message = f"{error}; the client is closed and will not send them"
            raise type(error)(message, error.code) from None
        finally:
            self.attend_at = 0
            self.connection.close()
        self.session.raise_refusal()

    def flush_at_exit(self, timeout: float | None = None) -> bool:
        """Log what cannot be raised to anyone. Says whether the daemon answered in time."""
        try:
            self.connection.run(self._drain(EVERYONE, timeout))
            self.session.raise_refusal()
        except Error as error:
            log.error("livefit at exit: %s", error)
            return not isinstance(error, Timeout)
        return True

    # The timer

    def _start_timer(self) -> None:
        caller, main = threading.current_thread(), threading.main_thread()
        if caller is main and not main.is_alive():
            self.flush_at_exit()  # an exit handler is adding, and no thread would be waited for
            return
        if not self._timing:
            # The interpreter, and a multiprocessing child, waits for a thread that is no daemon.
            daemon = caller.daemon and not main.is_alive()
            threading.Thread(target=self._run_timer, name="livefit timer", daemon=daemon).start()
            self._timing = True
        self.attend_at = 0 if self._hands_over or self._closing else BATCH_VALUES

    def _run_timer(self) -> None:
        try:
            while self._tick():
                if not threading.main_thread().is_alive():
                    self._stop_timer()
                    self.flush_at_exit()
                    return
        except Error as error:
            self._stop_timer()
            log.error("livefit cannot send: %s", error)

    def _stop_timer(self) -> None:
        with self.lock:
            self.attend_at, self._timing = 0, False

    def _tick(self) -> bool:
        time.sleep(_TIMER_SECONDS)
        with self.lock:
            # First, so that an add that is not seen below starts another timer.
            attend_at, self.attend_at = self.attend_at, 0
            if self.connection.state is CLOSED or not (self.buffer or self.session.busy):
                self._timing = False
                return False
            if not self.session.unsent:
                self.seal()  # while the daemon is away, batches fill instead
            if self.discarded:
                self.session.hurry()
            if not self.connection.waiters or self.session.unsent:
                self.connection.pump_unless_denied()
            if self.session.held_bytes <= limits.CLIENT_BUFFER_BYTES:  # or the next add must wait
                self.attend_at = attend_at
            return True


def _flush_all() -> None:
    absent = set()  # a daemon is waited for once, however many clients it has here
    for outbox in list(_outboxes):
        endpoint = outbox.connection.endpoint
        is_open = outbox.connection.state is not CLOSED
        if is_open and not outbox.flush_at_exit(0 if endpoint in absent else None):
            absent.add(endpoint)


def _restart_after_fork() -> None:
    for outbox in list(_outboxes):
        outbox.start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)
