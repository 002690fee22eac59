"""Keeps a socket to the daemon, and moves a session's changes, and queries, over it.

There is no I/O thread to hand work to: any thread that waits moves the messages, under one lock,
and sleeps outside it. Waiting is written as generators that yield how long to sleep, so `Client`
and `AsyncClient` share all of it. A signal handler may enter at any call: see `session`.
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
PROBE: Message = {"op": "settings", "streams": []}
"""A query that costs the daemon nothing."""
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

    def start(
        self, session: Session, lock: "threading.RLock", count_buffered: Callable[[], int]
    ) -> None:
        """Carry a new session: at first, and after a fork. Failures count the buffered samples."""
        self.state, self.lock = TRANSITIONS[self.state]["start"], lock
        self.session, self._count_buffered = session, count_buffered
        self.waiters = 0
        self._socket: Socket | None = None
        self._uses = 0
        """How many calls are using the socket. Under the lock, only a signal handler finds any."""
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
        """Send a query, and send it again only if it, or its reply, is known to be lost.

        A long silence may be a slow query, so it brings only a probe. The daemon answers one
        socket's queries in order: if the probe's reply comes first, the query's never will.
        """
        message_id = request["id"] = next(self.session.ids)
        answers = self._answers
        answers[message_id] = None
        sent_on, probe_id, probe_at = -1, -1, 0.0

        def answered() -> bool:
            nonlocal sent_on, probe_id, probe_at
            if answers[message_id] is not None:
                return True
            now = time.monotonic()
            self.check_open()
            if sent_on != self._disconnections or answers.get(probe_id) is not None:
                if self._send(request):
                    answers.pop(probe_id, None)  # a late reply to it says nothing of this sending
                    sent_on, probe_id = self._disconnections, next(self.session.ids)
                    probe_at = now + self.timeout / 3
            elif now > probe_at:
                answers.setdefault(probe_id, None)
                if self._send({**PROBE, "id": probe_id}):
                    probe_at = now + self.timeout / 3
            return False

        try:
            yield from self.wait(answered)
        finally:
            answers.pop(probe_id, None)
            answer = answers.pop(message_id)
        return answer or {}

    def wait(
        self,
        done: Callable[[], bool],
        timeout: float | None = None,
        progress: Callable[[], int] | None = None,
    ) -> Steps[None]:
        """Move messages until `done`. The timeout counts from the last progress, or reply."""
        progress = progress or self._count_replies
        timeout = self.timeout if timeout is None else timeout
        began = since = time.monotonic()
        replies = progress()
        with self.lock:
            if done():
                return
            if self._uses:  # the call that was interrupted may have a reply in its hands
                self.session.rewind()
            self.waiters += 1
        try:
            while True:
                with self.lock:
                    self._pump()
                    if done():
                        return
                    if self.state is CLOSED:  # perhaps by a handler, since `done` was asked
                        return None if done() else self.check_open()
                now = time.monotonic()
                if replies != progress():
                    since, replies = now, progress()
                if self._denied_at >= began or now - since >= timeout:
                    raise self._failure(self._denied_at >= began, timeout)
                # Another thread may take our wake-up, so naps are short at first.
                yield min(max((now - since) / 4, _SHORTEST_NAP_SECONDS), _LONGEST_NAP_SECONDS)
        finally:
            with self.lock:
                self.waiters -= 1

    def _count_replies(self) -> int:
        return self.session.replies

    def pump(self) -> None:
        """Send and receive what can be, without blocking. The caller holds the lock."""
        self.check_open()
        self._pump()

    def pump_unless_denied(self) -> None:
        """For callers that come often, and must not keep knocking on a daemon that said no."""
        if time.monotonic() > self._denied_at + RETRY_SECONDS:
            self._pump()

    def close(self) -> None:
        with self.lock:
            socket, self._socket, self.state = self._socket, None, TRANSITIONS[self.state]["close"]
            if socket:
                producer = None if self.session.held else self.session.producer
                goodbye = {"op": "goodbye", "producer": producer, "reply": False}
                linger_ms = 100 if producer and socket.send(goodbye) else 0
                if not self._uses:  # else its finalizer closes it
                    socket.close(linger_ms)

    def _pump(self) -> None:
        self._uses += 1
        try:
            socket, session, now = self._open(), self.session, time.monotonic()
            if socket and (now >= self._events_due or self.state is not CONNECTED):
                self._events_due = now + _EVENT_SECONDS
                self._follow_events(socket, now)
            if socket is None or socket is not self._socket:
                return
            if session.held or session.backlog.parts:
                session.transmit(socket.send, now)
            for reply in socket.receive():
                if (message_id := reply.get("id", -1)) in self._answers:
                    self._answers[message_id] = reply
                else:
                    session.receive(reply, now)
                    session.transmit(socket.send, now)
        finally:
            self._uses -= 1

    def _send(self, message: Message) -> bool:
        self._uses += 1
        try:
            socket = self._open()
            return socket is not None and socket.send(message)
        finally:
            self._uses -= 1

    def _open(self) -> Socket | None:
        """None once the connection is closed."""
        if self._socket is None and self.state is not CLOSED:
            socket = Socket(self.endpoint, self._key)
            # Not at exit, when the user's own handlers may still need the socket.
            weakref.finalize(self, socket.close).atexit = False
            weakref.finalize(self, _log_unseen_refusal, self.session, os.getpid())
            if "open" in TRANSITIONS[self.state]:
                self._socket, self.state = socket, TRANSITIONS[self.state]["open"]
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
            if socket is not self._socket:
                return
            self.state = TRANSITIONS[self.state][event]
            if self.state is DENIED:  # a refused socket never tries again
                self._socket, self._denied_at = None, now
                if self._uses == 1:
                    socket.close()
                return

    def _failure(self, denied: bool, timeout: float) -> Error:
        daemon, session = f"the daemon at {self.endpoint}", self.session
        kind: type[Error] = Timeout
        if denied or self._hang_ups >= _TELLING_HANG_UPS:
            kind = Denied
            cause = f"{daemon} did not accept this key" if self._key else f"{daemon} needs a key"
            cause += "" if denied else ", or is another program: it hangs up on every greeting"
        elif session.trouble:
            cause = session.trouble
        elif self.state is CONNECTED:
            no_room = session.short_of_room and (session.backlog.cause or session.resent.cause)
            cause = no_room or f"{daemon} did not answer within {timeout:g} s"
        elif barrier := _lacking_permission(self.endpoint):
            kind = Denied
            cause = f"permission denied: this user may not {barrier}, so it cannot reach {daemon}"
        else:
            cause = f"no daemon answers at {self.endpoint}; start one with `livefit serve`"
        with self.lock:
            held = self.session.held_samples + self._count_buffered()
        return kind(cause + (f"; {held:,} samples are unconfirmed" if held else ""))


def _lacking_permission(endpoint: str) -> str:
    """What keeps this user from an ipc socket, if anything. ZeroMQ only tries again, in silence."""
    if not endpoint.startswith("ipc://"):
        return ""
    path = endpoint.removeprefix("ipc://")
    try:
        os.stat(path)
    except PermissionError:
        return f"enter a folder on the way to {path}"
    except (OSError, ValueError):
        return ""
    return "" if os.access(path, os.W_OK, effective_ids=True) else f"write to the socket {path}"


def _log_unseen_refusal(session: Session, pid: int) -> None:
    """For a client that was never closed."""
    if os.getpid() == pid:
        try:
            session.raise_refusal()
        except Error as error:
            log.error("livefit: %s", error)
