"""Cursors: stored positions that move in the same commit as the change that carries them.

They are the one mechanism behind `once`, resumable file feeds and Spark's batch ids. A cursor
remembers which streams it fed, and lapses when all of those have been dropped.
"""

from typing import Any, NamedTuple

import numpy as np

from livefit import limits
from livefit.errors import BadRequest, Refused, over_limit, shown
from livefit.times import DAY
from livefitd.decoding import field
from livefitd.storage.commit import CURSOR, Record, Source
from livefitd.streams.registry import Registry
from livefitd.streams.slots import SlotArray

_LONGEST_KEY = 8192


class _Stored(NamedTuple):
    value: bytes
    used: int
    slots: bytes
    """Sorted int32."""
    sources: bytes
    """The source of the stream that was in each slot. Another there means that it was dropped."""


class Move(NamedTuple):
    key: str
    value: bytes


class Cursors:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._by_key: dict[str, _Stored] = {}
        self._changed: set[str] = set()

    def __len__(self) -> int:
        return len(self._by_key)

    def get(self, key: str) -> tuple[bytes | None, int]:
        """The value, and how many of the streams that it fed have been dropped."""
        if (stored := self._by_key.get(key)) is None:
            return None, 0
        slots, headers = np.frombuffer(stored.slots, np.int32), self._registry.slots.headers
        present = headers["source"][np.minimum(slots, len(headers) - 1)]
        dropped = int((present != np.frombuffer(stored.sources, np.int64)).sum())
        return (None, 0) if dropped and dropped == len(slots) else (stored.value, dropped)

    def check(self, request: dict[str, Any], now: int) -> Move | None:
        """The move that a change asks for, or None if it is a repeat under a `once` key."""
        move = (
            self._check_once(request["once"]) if "once" in request else self._check_cursor(request)
        )
        if move and (len(move.key) > _LONGEST_KEY or len(move.value) > limits.CURSOR_BYTES):
            raise over_limit("the size of a cursor in bytes", limits.CURSOR_BYTES)
        if move and move.key not in self._by_key and len(self._by_key) >= limits.CURSORS:
            oldest = next(iter(self._by_key))
            if now - self._by_key[oldest].used < limits.CURSOR_DAYS * DAY:
                what = f"the number of cursors and once keys used within {limits.CURSOR_DAYS} days"
                raise over_limit(what, limits.CURSORS)
        return move

    def move(self, move: Move, fed: list[SlotArray], now: int) -> None:
        earlier = (
            self._by_key[move.key]
            if self.get(move.key)[0] is not None
            else _Stored(b"", 0, b"", b"")
        )
        self._by_key.pop(move.key, None)
        if len(self._by_key) >= limits.CURSORS:
            self._changed.add(oldest := next(iter(self._by_key)))
            del self._by_key[oldest]
        slots = np.concatenate([*fed, np.frombuffer(earlier.slots, np.int32)])
        present = [self._registry.slots.headers["source"][each] for each in fed]
        sources = np.concatenate([*present, np.frombuffer(earlier.sources, np.int64)])
        slots, firsts = np.unique(slots, return_index=True)
        self._by_key[move.key] = _Stored(
            move.value, now, slots.tobytes(), sources[firsts].tobytes()
        )
        self._changed.add(move.key)

    def _check_cursor(self, request: dict[str, Any]) -> Move:
        cursor = field(request, "cursor", dict)
        key = field(cursor, "key", str)
        if self.get(key)[0] != cursor.get("expected"):
            raise Refused(
                f"the cursor {shown(key)} is not at the expected position", "cursor_moved"
            )
        return Move(key, field(cursor, "value", bytes))

    def _check_once(self, once: Any) -> Move | None:
        if type(once) is not dict:
            raise BadRequest("once must be a map of key, digest and part")
        name = field(once, "key", str)
        digest = field(once, "digest", bytes)
        part = field(once, "part", int, 0)
        stored = self.get(key := f"once:{name}")[0] or bytes(4) + digest
        done = int.from_bytes(stored[:4], "little")
        if stored[4:] != digest:
            raise Refused(f"the once key {shown(name)} was used for other data", "once_conflict")
        if part > done:
            raise Refused(
                f"part {done} under the once key {shown(name)} was not added", "once_conflict"
            )
        return None if part < done else Move(key, (done + 1).to_bytes(4, "little") + digest)

    def take_records(self) -> list[Record]:
        changed, self._changed = self._changed, set()
        return [Record(CURSOR, key, self._by_key.get(key)) for key in changed]

    def restore(self, source: Source) -> None:
        stored = {str(record.key): _Stored(*record.value) for record in source.read(CURSOR)}
        self._by_key = dict(sorted(stored.items(), key=lambda item: item[1].used))
