"""Joins the buffer, the session and the socket, for any number of threads.

There is no I/O thread to hand work to: whoever waits moves the messages, under one lock, and
sleeps outside it. Waiting is written as generators that yield how long to sleep, so `Client` and
`AsyncClient` share all of it. A timer thread runs only while samples are held and nobody waits.
"""

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TypeVar

import zmq

from livefit import limits
from livefit.batch import Batch
from livefit.buffer import SINGLE_FIELDS, Buffer
from livefit.errors import Denied, Error, Refused, Timeout, from_wire
from livefit.keyfile import ClientKey
from livefit.names import Inputs
from livefit.session import RETRY_SECONDS, Change, Message, Receipt, Session, log
from livefit.transport import Transport, check_message

T = TypeVar("T")
Steps = Generator[float, None, T]

BATCH_VALUES = 8192 * SINGLE_FIELDS
_TIMER_SECONDS = 0.01
_SHORTEST_NAP_SECONDS = 0.001
_LONGEST_NAP_SECONDS = 0.05
_TELLING_HANG_UPS = 2  # a key that does not match often shows only as this
_POLLIN = int(zmq.POLLIN)

_links: "weakref.WeakSet[Link]" = weakref.WeakSet()


class Link:
    def __init__(self, endpoint: str, timeout: float, key: ClientKey | None) -> None:
        self.endpoint, self.timeout, self._key = endpoint, timeout, key
        self.closed = False
        self.reset()
        _links.add(self)

    def reset(self) -> None:
        """Start with nothing held. A forked child must: the parent sends what it inherited."""
        self.lock = threading.RLock()
        self.buffer = Buffer()
        self.singles = self.buffer.singles
        self.attention = 0
        """How long `singles` may grow before `attend` is due."""
        self.inputs_of: dict[str, Inputs] = {}
        """The inputs last given for each recent stream; its name has been checked."""
        self.session = Session()
        self.connected = False
        self._denied_at = -math.inf
        self._hang_ups = 0.0
        self._transport: Transport | None = None
        self._answers: dict[int, Message | None] = {}
        self._connections = 0
        self._events_due = 0.0
        self._waiters = 0
        self._timer_runs = False
        self._overfull = False

    # Changes

    def queue(self, batch: Batch, **fields: object) -> Change:
        """Hold a batch as one change. The caller holds the lock."""
        return self.session.queue(
            batch.to_request() | fields, batch.size_bytes, len(batch.y), False
        )

    def seal(self) -> None:
        """Turn the buffered samples into changes. The caller holds the lock."""
        if self.buffer:
            for batch in self.buffer.take():
                for piece in batch.pieces():
                    self.queue(piece, partial=True)

    def attend(self) -> bool:
        """Send what is due after an add, and say whether the caller must wait for room."""
        with self.lock:
            if len(self.singles) + self.buffer.grouped_values >= BATCH_VALUES:
                self.seal()
            if self.session.unsent:
                self._pump_unless_denied()
            if not self._timer_runs:
                self._start_timer()
            self._overfull = self.session.held_bytes > limits.CLIENT_BUFFER_BYTES
            if self._overfull:
                self.inputs_of.clear()  # so that every add goes through `admit`
            return self._overfull

    def admit(self) -> Steps[None]:
        """Wait until the buffer can take more. If it cannot, the new samples are not taken."""
        if self.closed:
            raise Refused("this client is closed", "closed")
        if self._overfull:
            try:
                yield from self.wait_for_room()
            except Timeout as error:
                message = f"the client's buffer is full, so these samples were not taken: {error}"
                raise Refused(message, "buffer_full") from None

    def wait_for_room(self) -> Steps[None]:
        yield from self.wait(lambda: self.session.held_bytes <= limits.CLIENT_BUFFER_BYTES)
        self._overfull = False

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
        if self.closed:
            raise Refused("this client is closed", "closed")
        reply = None
        if self.buffer or self.session.held:
            reply = yield from self._ask_behind_changes(request)
        with self.lock:
            self.session.raise_refusal()
        if reply is None:
            reply = yield from self._ask(request)
        if not reply["ok"]:
            raise from_wire(reply["error"])
        return reply

    def _ask_behind_changes(self, request: Message) -> Steps[Message | None]:
        """Ask without waiting for the disk if the changes arrive cleanly; else drain them."""
        with self.lock:
            self.seal()
            self._pump()
            session = self.session
            after = {"producer": session.producer, "seq": session.last_seq}
            all_sent = not session.unsent
        if all_sent and after["producer"]:
            reply = yield from self._ask({**request, "after": after})
            if reply["ok"] or reply["error"]["code"] != "behind":
                return reply
        yield from self._drain()
        return None

    def _ask(self, request: Message) -> Steps[Message]:
        message_id = request["id"] = next(self.session.ids)
        answers = self._answers
        answers[message_id] = None
        sent_on, resend_at, patience = -1, 0.0, RETRY_SECONDS

        def answered() -> bool:
            nonlocal sent_on, resend_at, patience
            if answers[message_id] is not None:
                return True
            now = time.monotonic()
            if (sent_on != self._connections or now > resend_at) and self._open().send(request):
                sent_on, resend_at, patience = self._connections, now + patience, 4 * patience
            return False

        try:
            yield from self.wait(answered)
        finally:
            answer = answers.pop(message_id)
        return answer or {}

    # Waiting

    def wait(self, done: Callable[[], bool], timeout: float | None = None) -> Steps[None]:
        """Move messages until `done`. The timeout counts from the last acknowledgement."""
        timeout = self.timeout if timeout is None else timeout
        began = since = time.monotonic()
        replies = self.session.replies
        with self.lock:
            self._waiters += 1
        try:
            while True:
                with self.lock:
                    if done():
                        return
                    self._pump()
                    if done():
                        return
                now = time.monotonic()
                if replies != self.session.replies:
                    since, replies = now, self.session.replies
                if self._denied_at >= began or now - since >= timeout:
                    raise self._failure(self._denied_at >= began, timeout)
                # Another thread may take our wake-up, so naps are short at first.
                yield min(max((now - since) / 4, _SHORTEST_NAP_SECONDS), _LONGEST_NAP_SECONDS)
        finally:
            with self.lock:
                self._waiters -= 1

    def run(self, steps: Steps[T]) -> T:
        """Carry out the steps, blocking this thread."""
        try:
            while True:
                seconds = next(steps)
                if transport := self._transport:
                    zmq.zmq_poll([(transport.fd, _POLLIN)], int(seconds * 1000))
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        finally:
            steps.close()

    @property
    def fd(self) -> int | None:
        return self._transport.fd if self._transport else None

    def close(self) -> Steps[None]:
        if self.closed:
            return
        try:
            yield from self.flush()
        except Error as error:
            if not self.session.held:
                raise
            message = f"{error}; the client is closed and will not send them"
            raise type(error)(message, error.code) from None
        finally:
            with self.lock:
                self.closed = True
                self.inputs_of.clear()
                if transport := self._transport:
                    goodbye = {"op": "goodbye", "producer": self.session.producer, "reply": False}
                    said = (
                        self.session.producer and not self.session.held and transport.send(goodbye)
                    )
                    transport.close(linger_ms=100 if said else 0)
                    self._transport = None

    def _drain(self) -> Steps[None]:
        with self.lock:
            self.seal()
            order = next(self.session.ids)
        yield from self.wait(lambda: not self.session.holds_before(order))

    def _failure(self, denied: bool, timeout: float) -> Error:
        with self.lock:
            self.seal()
            held = self.session.held_samples
        daemon = f"the daemon at {self.endpoint}"
        kind: type[Error] = Timeout
        if denied or self._hang_ups >= _TELLING_HANG_UPS:
            kind = Denied
            cause = f"{daemon} did not accept this key" if self._key else f"{daemon} needs a key"
            cause += "" if denied else ", or is another program: it hangs up on every greeting"
        elif self.session.trouble:
            cause = self.session.trouble
        elif self.connected:
            cause = f"{daemon} did not answer within {timeout:g} s"
        else:
            cause = f"no daemon answers at {self.endpoint}; start one with `livefit serve`"
        return kind(cause + (f"; {held:,} samples are unconfirmed" if held else ""))

    # Moving messages. The caller holds the lock.

    def _open(self) -> Transport:
        if self._transport is None:
            if self.closed:
                raise Refused("this client is closed", "closed")
            self._transport = Transport(self.endpoint, self._key)
            weakref.finalize(self, _leave, self._transport, self.session, os.getpid())
        return self._transport

    def _pump(self) -> None:
        transport, now = self._open(), time.monotonic()
        if now >= self._events_due or not self.connected:
            self._events_due = now + _TIMER_SECONDS
            if not self._follow_connection(transport):
                return
        if self.session.held:
            self.session.transmit(transport.send, now)
        for reply in transport.receive():
            if reply.get("id") in self._answers:
                self._answers[reply["id"]] = reply
            else:
                self.session.receive(reply, now)
                self.session.transmit(transport.send, now)

    def _pump_unless_denied(self) -> None:
        if time.monotonic() > self._denied_at + RETRY_SECONDS:
            self._pump()

    def _follow_connection(self, transport: Transport) -> bool:
        for event in transport.events():
            self.connected = event == "connected"
            if event == "connected":
                self._hang_ups = -math.inf  # the key is right, so later ones are something else
            elif event == "hung up":
                self._hang_ups += 1
            else:
                self._connections += 1
                self.session.rewind()
            if event == "denied":
                transport.close()  # a refused socket never tries again
                self._transport, self._denied_at = None, time.monotonic()
                return False
        return True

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
            if not self._waiters or self.session.unsent:
                self._pump_unless_denied()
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


def _leave(transport: Transport, session: Session, pid: int) -> None:
    """For a client that was never closed: free its socket, and let no refusal pass unseen."""
    if os.getpid() == pid:
        try:
            session.raise_refusal()
        except Error as error:
            log.error("livefit: %s", error)
        with suppress(zmq.ZMQError):
            transport.close()


def _reset_after_fork() -> None:
    for link in _links:
        link.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
