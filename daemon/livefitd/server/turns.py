"""Runs long queries in a second thread, and keeps each socket's replies in the order asked."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import msgpack

from livefit.values.options import Message
from livefitd.engine.face import HalfApplied
from livefitd.server.listener import Envelope, Listener, packed
from livefitd.server.long_queries import LongQuery

_MOST_LONG_QUERIES = 4
"""Each holds copies of its streams. Any more are answered in the loop."""
_MOST_HELD_BYTES = 16 << 20
"""Of replies that wait their turn. Past this, the loop waits too."""


@dataclass
class _Turn:
    envelope: Envelope
    opening: Message
    """The start of its reply."""
    query: LongQuery
    step: Future[Any]
    """Its reserving of memory, and then its answer."""
    is_copied: bool = False
    held: list[tuple[Envelope, msgpack.Packer]] = field(default_factory=list)
    """The asker's later replies."""


class Turns:
    def __init__(
        self,
        listener: Listener,
        conclude: Callable[[Message, Callable[[], Message]], Message],
        wake: Callable[[], None],
    ) -> None:
        self._listener, self._conclude, self._wake = listener, conclude, wake
        self._solver = ThreadPoolExecutor(1, "livefit solver")
        self._running: deque[_Turn] = deque()
        self._latest: dict[bytes, _Turn] = {}
        """Of each socket that has one running."""
        self._held_bytes = 0

    @property
    def has_room(self) -> bool:
        return len(self._running) < _MOST_LONG_QUERIES

    def start(self, envelope: Envelope, opening: Message, query: LongQuery) -> None:
        turn = _Turn(envelope, opening, query, self._submit(query.reserve))
        self._running.append(turn)
        self._latest[envelope[0]] = turn

    def copy_reserved(self) -> None:
        for turn in self._running:
            if turn.step.done():
                self._copy(turn)

    def copy_for(self, socket: bytes) -> None:
        """Call it before each request, since a query must not see what its asker did later."""
        if socket in self._latest:
            self._copy(self._latest[socket])

    def send(self, envelope: Envelope, reply: Message) -> None:
        if not self._latest or (turn := self._latest.get(envelope[0])) is None:
            return self._listener.send(envelope, reply)
        turn.held.append((envelope, body := packed(reply)))
        self._held_bytes += _size(envelope, body)
        while self._held_bytes > _MOST_HELD_BYTES:
            self._send_oldest()

    def send_finished(self) -> None:
        while self._running and self._running[0].is_copied and self._running[0].step.done():
            self._send_oldest()

    def close(self) -> None:
        self._solver.shutdown(cancel_futures=True)

    def _submit(self, step: Callable[[], Any]) -> Future[Any]:
        future = self._solver.submit(step)
        future.add_done_callback(lambda _: self._wake())
        return future

    def _copy(self, turn: _Turn) -> None:
        if turn.is_copied:
            return
        turn.is_copied = True
        try:
            if not turn.step.cancel():
                turn.step.result()
            turn.query.copy(time.time_ns())
        except HalfApplied:
            raise
        except Exception as error:  # its stream was dropped meanwhile, or memory ran out
            turn.step = Future()
            turn.step.set_exception(error)
            self._wake()
        else:
            turn.step = self._submit(turn.query.answer)

    def _send_oldest(self) -> None:
        self._copy(turn := self._running.popleft())
        self._listener.send(turn.envelope, self._conclude(turn.opening, turn.step.result))
        if self._latest[turn.envelope[0]] is turn:
            del self._latest[turn.envelope[0]]
        for later in turn.held:
            self._listener.send_packed(*later)
            self._held_bytes -= _size(*later)


def _size(envelope: Envelope, body: msgpack.Packer) -> int:
    return len(body.getbuffer()) + sum(map(len, envelope))
