"""Runs long queries in a second thread, and keeps each socket's replies in the order asked."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import msgpack

from livefit.values.options import Message
from livefitd.server.listener import Envelope, Listener, packed
from livefitd.server.long_queries import Job

_MOST_LONG_QUERIES = 4
"""Each holds a copy of its stream. Any more are answered in the loop."""
_MOST_HELD_BYTES = 16 << 20
"""Of replies that wait their turn. Past this, the loop waits too."""

Held = list[tuple[Envelope, msgpack.Packer]]


class Turns:
    def __init__(
        self,
        listener: Listener,
        conclude: Callable[[Message, Job], Message],
        wake: Callable[[], None],
    ) -> None:
        self._listener, self._conclude, self._wake = listener, conclude, wake
        self._solver = ThreadPoolExecutor(1, "livefit solver")
        self._running: deque[tuple[Envelope, Message, Future[Message], Held]] = deque()
        self._behind: dict[bytes, Held] = {}
        """For each socket, the replies that follow its latest long query."""
        self._held_bytes = 0

    @property
    def has_room(self) -> bool:
        return len(self._running) < _MOST_LONG_QUERIES

    def start(self, envelope: Envelope, opening: Message, job: Job) -> None:
        outcome, held = self._solver.submit(job), Held()
        self._running.append((envelope, opening, outcome, held))
        self._behind[envelope[0]] = held
        outcome.add_done_callback(lambda _: self._wake())

    def send(self, envelope: Envelope, reply: Message) -> None:
        if not self._behind or (held := self._behind.get(envelope[0])) is None:
            return self._listener.send(envelope, reply)
        held.append((envelope, body := packed(reply)))
        self._held_bytes += _size(envelope, body)
        while self._held_bytes > _MOST_HELD_BYTES:
            self._send_oldest()

    def send_finished(self) -> None:
        while self._running and self._running[0][2].done():
            self._send_oldest()

    def close(self) -> None:
        self._solver.shutdown(cancel_futures=True)

    def _send_oldest(self) -> None:
        envelope, opening, outcome, held = self._running.popleft()
        self._listener.send(envelope, self._conclude(opening, outcome.result))
        if self._behind[envelope[0]] is held:
            del self._behind[envelope[0]]
        for later in held:
            self._listener.send_packed(*later)
            self._held_bytes -= _size(*later)


def _size(envelope: Envelope, body: msgpack.Packer) -> int:
    return len(body.getbuffer()) + sum(map(len, envelope))
