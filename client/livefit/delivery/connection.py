"""Moves a session's changes, and queries, over the socket, for any number of threads.

There is no I/O thread to hand work to: whoever waits moves the messages, under one lock, and
sleeps outside it. Waiting is written as generators that yield how long to sleep, so `Client` and
`AsyncClient` share all of it.
"""

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Generator
from typing import TypeVar

import zmq

from livefit.delivery.keyfile import ClientKey
from livefit.delivery.session import RETRY_SECONDS, Session, log
from livefit.delivery.socket import Transport
from livefit.errors import Denied, Error, Refused, Timeout
from livefit.values.options import Message

T = TypeVar("T")
Steps = Generator[float, None, T]

_EVENT_SECONDS = 0.01
_SHORTEST_NAP_SECONDS = 0.001
_LONGEST_NAP_SECONDS = 0.05
_TELLING_HANG_UPS = 2  # a key that does not match often shows only as this
_POLLIN = int(zmq.POLLIN)


class Connection:
    def __init__(self, endpoint: str, timeout: float, key: ClientKey | None) -> None:
        self.endpoint, self.timeout, self._key = endpoint, timeout, key
        self.closed = False
        self.reset()

    def reset(self) -> None:
        """Start with nothing held. A forked child must: the parent sends what it inherited."""
        self.lock = threading.RLock()
        self.session = Session()
        self.connected = False
        self.waiters = 0
        self._transport: Transport | None = None
        self._answers: dict[int, Message | None] = {}
        self._disconnections = 0
        self._events_due = 0.0
        self._denied_at = -math.inf
        self._hang_ups = 0.0

    @property
    def fd(self) -> int | None:
        return self._transport.fd if self._transport else None

    def unconfirmed_samples(self) -> int:
        return self.session.held_samples

    def check_open(self) -> None:
        if self.closed:
            raise Refused("this client is closed", "closed")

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

    def ask(self, request: Message) -> Steps[Message]:
        """Send a query until it is answered: again after a reconnection, or a long silence."""
        message_id = request["id"] = next(self.session.ids)
        answers = self._answers
        answers[message_id] = None
        sent_on, resend_at, patience = -1, 0.0, self.timeout / 3

        def answered() -> bool:
            nonlocal sent_on, resend_at, patience
            if answers[message_id] is not None:
                return True
            now = time.monotonic()
            if (sent_on != self._disconnections or now > resend_at) and self._open().send(request):
                sent_on, resend_at, patience = self._disconnections, now + patience, 2 * patience
            return False

        try:
            yield from self.wait(answered)
        finally:
            answer = answers.pop(message_id)
        return answer or {}

    def wait(self, done: Callable[[], bool], timeout: float | None = None) -> Steps[None]:
        """Move messages until `done`. The timeout counts from the last acknowledgement."""
        timeout = self.timeout if timeout is None else timeout
        began = since = time.monotonic()
        replies = self.session.replies
        with self.lock:
            if done():
                return
            self.waiters += 1
        try:
            while True:
                with self.lock:
                    self.pump()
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
                self.waiters -= 1

    def pump(self) -> None:
        """Send and receive what can be, without blocking. The caller holds the lock."""
        transport, now = self._open(), time.monotonic()
        if now >= self._events_due or not self.connected:
            self._events_due = now + _EVENT_SECONDS
            if not self._follow_events(transport):
                return
        if self.session.held:
            self.session.transmit(transport.send, now)
        for reply in transport.receive():
            if reply.get("id") in self._answers:
                self._answers[reply["id"]] = reply
            else:
                self.session.receive(reply, now)
                self.session.transmit(transport.send, now)

    def pump_unless_denied(self) -> None:
        """For callers that come often, and must not keep knocking on a daemon that said no."""
        if time.monotonic() > self._denied_at + RETRY_SECONDS:
            self.pump()

    def disconnect(self) -> None:
        with self.lock:
            self.closed = True
            if transport := self._transport:
                producer = None if self.session.held else self.session.producer
                said = producer and transport.send(
                    {"op": "goodbye", "producer": producer, "reply": False}
                )
                transport.close(linger_ms=100 if said else 0)
                self._transport = None

    def _open(self) -> Transport:
        if self._transport is None:
            self.check_open()
            self._transport = Transport(self.endpoint, self._key)
            weakref.finalize(self, _log_unseen_refusal, self.session, os.getpid())
            # Not at exit, when the user's own handlers may still need the socket.
            weakref.finalize(self, self._transport.close).atexit = False
        return self._transport

    def _follow_events(self, transport: Transport) -> bool:
        """Returns whether the transport is still usable."""
        for event in transport.events():
            self.connected = event == "connected"
            if event == "connected":
                self._hang_ups = -math.inf  # the key is right, so later ones are something else
            elif event == "hung up":
                self._hang_ups += 1
            else:
                self._disconnections += 1
                self.session.rewind()
            if event == "denied":
                transport.close()  # a refused socket never tries again
                self._transport, self._denied_at = None, time.monotonic()
                return False
        return True

    def _failure(self, denied: bool, timeout: float) -> Error:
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
        with self.lock:
            held = self.unconfirmed_samples()
        return kind(cause + (f"; {held:,} samples are unconfirmed" if held else ""))


def _log_unseen_refusal(session: Session, pid: int) -> None:
    """For a client that was never closed."""
    if os.getpid() == pid:
        try:
            session.raise_refusal()
        except Error as error:
            log.error("livefit: %s", error)
