"""Keeps a socket to the daemon, and moves a session's changes, and queries, over it.

There is no I/O thread to hand work to: any thread that waits moves the messages, under one lock,
and sleeps outside it. Waiting is written as generators that yield how long to sleep, so `Client`
and `AsyncClient` share all of it.
"""

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Generator
from enum import Enum
from typing import Literal, TypeVar

import zmq

from livefit.delivery.keyfile import ClientKey
from livefit.delivery.session import RETRY_SECONDS, Session, log
from livefit.delivery.socket import Socket, SocketEvent
from livefit.errors import Denied, Error, Refused, Timeout
from livefit.values.options import Message

T = TypeVar("T")
Steps = Generator[float, None, T]

_EVENT_SECONDS = 0.01
_SHORTEST_NAP_SECONDS = 0.001
_LONGEST_NAP_SECONDS = 0.05
_TELLING_HANG_UPS = 2  # a key that does not match often shows only as this
_POLLIN = int(zmq.POLLIN)


class State(Enum):
    IDLE = "there is no socket until the first use"
    CONNECTING = "the socket keeps trying to reach a daemon"
    CONNECTED = "a daemon has accepted the socket"
    DENIED = "the error state: the handshake was refused, and only a new socket can try again"
    CLOSED = "the client was closed, and stays so even in a forked child"


IDLE, CONNECTING, CONNECTED, DENIED, CLOSED = State
_Moves = dict[SocketEvent | Literal["open", "close", "start"], State]
_WITH_SOCKET: _Moves = {"connected": CONNECTED, "disconnected": CONNECTING, "hung up": CONNECTING}
TRANSITIONS: dict[State, _Moves] = {
    IDLE: {"open": CONNECTING, "close": CLOSED, "start": IDLE},
    CONNECTING: {**_WITH_SOCKET, "denied": DENIED, "close": CLOSED, "start": IDLE},
    CONNECTED: {**_WITH_SOCKET, "denied": DENIED, "close": CLOSED, "start": IDLE},
    DENIED: {"open": CONNECTING, "close": CLOSED, "start": IDLE},
    CLOSED: {"close": CLOSED, "start": CLOSED},
}


class Connection:
    def __init__(self, endpoint: str, timeout: float, key: ClientKey | None) -> None:
        self.endpoint, self.timeout, self._key = endpoint, timeout, key
        self.state = IDLE

    def start(self, session: Session, count_buffered: Callable[[], int]) -> None:
        """Carry a new session: at first, and after a fork. Failures count the buffered samples."""
        self.state, self.lock = TRANSITIONS[self.state]["start"], threading.RLock()
        self.session, self._count_buffered = session, count_buffered
        self.waiters = 0
        self._socket: Socket | None = None
        self._answers: dict[int, Message | None] = {}
        self._disconnections = 0
        self._events_due = 0.0
        self._denied_at = -math.inf
        self._hang_ups = 0.0

    @property
    def fd(self) -> int | None:
        return self._socket.fd if self._socket else None

    def check_open(self) -> None:
        if self.state is CLOSED:
            raise Refused("this client is closed", "closed")

    def run(self, steps: Steps[T]) -> T:
        """Carry out the steps, blocking this thread."""
        try:
            while True:
                seconds = next(steps)
                if socket := self._socket:
                    zmq.zmq_poll([(socket.fd, _POLLIN)], int(seconds * 1000))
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
        socket, now = self._open(), time.monotonic()
        if now >= self._events_due or self.state is not CONNECTED:
            self._events_due = now + _EVENT_SECONDS
            self._follow_events(socket, now)
            if self.state is DENIED:
                return
        if self.session.held:
            self.session.transmit(socket.send, now)
        for reply in socket.receive():
            if reply.get("id") in self._answers:
                self._answers[reply["id"]] = reply
            else:
                self.session.receive(reply, now)
                self.session.transmit(socket.send, now)

    def pump_unless_denied(self) -> None:
        """For callers that come often, and must not keep knocking on a daemon that said no."""
        if time.monotonic() > self._denied_at + RETRY_SECONDS:
            self.pump()

    def close(self) -> None:
        with self.lock:
            socket, self._socket, self.state = self._socket, None, TRANSITIONS[self.state]["close"]
            if socket:
                producer = None if self.session.held else self.session.producer
                goodbye = {"op": "goodbye", "producer": producer, "reply": False}
                socket.close(linger_ms=100 if producer and socket.send(goodbye) else 0)

    def _open(self) -> Socket:
        if self._socket is None:
            self.check_open()
            self._socket = Socket(self.endpoint, self._key)
            self.state = TRANSITIONS[self.state]["open"]
            weakref.finalize(self, _log_unseen_refusal, self.session, os.getpid())
            # Not at exit, when the user's own handlers may still need the socket.
            weakref.finalize(self, self._socket.close).atexit = False
        return self._socket

    def _follow_events(self, socket: Socket, now: float) -> None:
        for event in socket.events():
            if event == "connected":
                self._hang_ups = -math.inf  # the key is right, so later ones are something else
            elif event == "hung up":
                self._hang_ups += 1
            else:
                self._disconnections += 1
                self.session.rewind()
            self.state = TRANSITIONS[self.state][event]
            if self.state is DENIED:  # a refused socket never tries again
                self._socket, self._denied_at = None, now
                socket.close()
                return

    def _failure(self, denied: bool, timeout: float) -> Error:
        daemon = f"the daemon at {self.endpoint}"
        kind: type[Error] = Timeout
        if denied or self._hang_ups >= _TELLING_HANG_UPS:
            kind = Denied
            cause = f"{daemon} did not accept this key" if self._key else f"{daemon} needs a key"
            cause += "" if denied else ", or is another program: it hangs up on every greeting"
        elif self.session.trouble:
            cause = self.session.trouble
        elif self.state is CONNECTED:
            cause = f"{daemon} did not answer within {timeout:g} s"
        else:
            cause = f"no daemon answers at {self.endpoint}; start one with `livefit serve`"
        with self.lock:
            held = self.session.held_samples + self._count_buffered()
        return kind(cause + (f"; {held:,} samples are unconfirmed" if held else ""))


def _log_unseen_refusal(session: Session, pid: int) -> None:
    """For a client that was never closed."""
    if os.getpid() == pid:
        try:
            session.raise_refusal()
        except Error as error:
            log.error("livefit: %s", error)
