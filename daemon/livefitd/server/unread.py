"""Bounds the bytes of replies that peers have not read. ZeroMQ bounds only their number.

Design rules:
- ZeroMQ tells when it has let go of a shared buffer, but sharing is slow. A peer's replies leave
  in order, so one marked reply now and then stands for those before it.
- A peer with too much unread is full. Its requests are held, in order, until it has read on, so a
  peer that is only slow loses nothing.
- No request is ever dropped. If a peer reads nothing for a while, or too much is held, its
  requests are served, and it is their replies that are dropped.
"""

import time
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Generic, TypeVar

R = TypeVar("R")

PEER_BYTES = 16 << 20
SHARED_BYTES = 64 << 20
"""Past this much for all peers, each may have only one marked reply unread."""
TOTAL_BYTES = 512 << 20
"""Past this much, nobody gets a large reply. It has room for two of the largest."""
HELD_BYTES = 16 << 20
PATIENCE_SECONDS = 3.0
_MARK_BYTES = 256 << 10
_SLACK_BYTES = 256 << 10  # so that acknowledgements can follow a large export
_REPLY_OVERHEAD_BYTES = 200
_REQUEST_OVERHEAD_BYTES = 600
_COUNTED_PEERS = 100_000  # nothing says when a peer has gone, so the counts start again


@dataclass(slots=True)
class _Peer:
    read_at: float
    unread_bytes: int = 0
    slack_bytes: int = _SLACK_BYTES


class Unread(Generic[R]):
    def __init__(self) -> None:
        self.peers: dict[bytes, _Peer] = {}
        """Those with a marked reply unread or a request held. With none, skip all but `count`."""
        self.holding: dict[bytes, deque[tuple[R, int]]] = {}
        self._unmarked_bytes: dict[bytes, int] = {}
        self._unread_bytes = self._held_bytes = 0
        self._released: deque[tuple[bytes, int]] = deque()  # filled by another thread

    def count(self, peer: bytes, body: memoryview, size: int) -> memoryview | None:
        """Count a reply. If it is to be marked, returns a view for ZeroMQ to share."""
        unmarked = self._unmarked_bytes
        size += unmarked.pop(peer, 0) + _REPLY_OVERHEAD_BYTES
        if size < _MARK_BYTES:
            if len(unmarked) >= _COUNTED_PEERS:
                unmarked.clear()
            unmarked[peer] = size
            return None
        self.peers.setdefault(peer, _Peer(time.monotonic())).unread_bytes += size
        self._unread_bytes += size
        marked = memoryview(body)
        weakref.finalize(marked, self._released.append, (peer, size))
        return marked

    def has_room(self, peer: bytes, size: int) -> bool:
        self._note_reading()
        if (state := self.peers.get(peer)) and self._is_full(state):
            size += _REPLY_OVERHEAD_BYTES
            if size > state.slack_bytes:
                return False
            state.slack_bytes -= size
        return size < _MARK_BYTES or self._unread_bytes + size <= TOTAL_BYTES

    def hold(self, peer: bytes, request: R, size: int) -> bool:
        """Keep a request for `take`, unless it can be served now."""
        if peer not in self.holding and not (peer in self.peers and self._must_wait(peer)):
            return False
        size += _REQUEST_OVERHEAD_BYTES
        self.holding.setdefault(peer, deque()).append((request, size))
        self._held_bytes += size
        return True

    def take(self) -> R | None:
        """A held request whose turn has come."""
        self._note_reading()
        if not self.holding:
            return None
        peer = next((each for each in self.holding if not self._must_wait(each)), None)
        if peer is None:
            if self._held_bytes <= HELD_BYTES:
                return None
            peer = min(self.holding, key=lambda each: self.peers[each].read_at)
        requests = self.holding.pop(peer)
        request, size = requests.popleft()
        self._held_bytes -= size
        if requests:
            self.holding[peer] = requests  # at the back, so that peers take turns
        self._forget_if_idle(peer)
        return request

    def _must_wait(self, peer: bytes) -> bool:
        state = self.peers[peer]
        return self._is_full(state) and time.monotonic() < state.read_at + PATIENCE_SECONDS

    def _is_full(self, state: _Peer) -> bool:
        return state.unread_bytes > (PEER_BYTES if self._unread_bytes < SHARED_BYTES else 0)

    def _note_reading(self) -> None:
        while self._released:
            peer, size = self._released.popleft()
            state = self.peers[peer]
            state.unread_bytes -= size
            state.read_at, state.slack_bytes = time.monotonic(), _SLACK_BYTES
            self._unread_bytes -= size
            self._forget_if_idle(peer)

    def _forget_if_idle(self, peer: bytes) -> None:
        if not self.peers[peer].unread_bytes and peer not in self.holding:
            del self.peers[peer]
