"""Cursors: stored positions that move in the same commit as the change that carries them.

They are the one mechanism behind `once`, resumable file feeds and Spark's batch ids. A cursor
remembers which streams it fed, and lapses when all of those have been dropped.
"""

import hashlib
from collections import Counter
from typing import NamedTuple

import numpy as np

from livefit.errors import Refused, over_limit, shown
from livefit.values import limits
from livefit.values.times import DAY
from livefitd.engine.face import Slots
from livefitd.server.requests import Once, Resumable
from livefitd.storage.commit import CURSOR, FED, Record, Records
from livefitd.streams.registry import Registry

_LONGEST_KEY = 8192
_OVERHEAD_BYTES = 300
_FED = np.dtype([("slot", "<i4"), ("source", "<i8")])
"""A stream that a cursor fed. Another source in that slot means that it was dropped."""


class _Stored(NamedTuple):
    value: bytes
    used: int
    fed: bytes
    """The digest of a set of `_FED`. A job that runs every minute feeds the same set each time."""


class Move(NamedTuple):
    key: str
    value: bytes


class Cursors:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._by_key: dict[str, _Stored] = {}
        self._sets: dict[bytes, bytes] = {}
        self._users: Counter[bytes] = Counter()
        self._changed: set[str] = set()
        self._changed_sets: set[bytes] = set()

    def __len__(self) -> int:
        return len(self._by_key)

    def get(self, key: str) -> tuple[bytes | None, int]:
        """The value, and how many of the streams that it fed have been dropped."""
        if (stored := self._by_key.get(key)) is None:
            return None, 0
        fed, sources = np.frombuffer(self._sets[stored.fed], _FED), self._registry.engine.source
        present = sources[np.minimum(fed["slot"], len(sources) - 1)]
        dropped = int((present != fed["source"]).sum())
        return (None, 0) if dropped and dropped == len(fed) else (stored.value, dropped)

    def check(self, request: Resumable, now: int) -> Move | None:
        """The move that a change asks for. None if it asks for none, or repeats a `once` key."""
        move = None
        if request.once:
            move = self._check_once(request.once)
        elif step := request.cursor:
            if self.get(step.key)[0] != step.expected:
                message = f"the cursor {shown(step.key)} is not at the expected position"
                raise Refused(message, "cursor_moved")
            move = Move(step.key, step.value)
        if move and (len(move.key) > _LONGEST_KEY or len(move.value) > limits.CURSOR_BYTES):
            raise over_limit("the size of a cursor in bytes", limits.CURSOR_BYTES)
        if move and move.key not in self._by_key and len(self._by_key) >= limits.CURSORS:
            oldest = next(iter(self._by_key))
            if now - self._by_key[oldest].used < limits.CURSOR_DAYS * DAY:
                what = f"the number of cursors and once keys used within {limits.CURSOR_DAYS} days"
                raise over_limit(what, limits.CURSORS)
        return move

    def growth(self, move: Move) -> int:
        """About how many more bytes the move takes."""
        return 0 if move.key in self._by_key else len(move.key) + len(move.value) + _OVERHEAD_BYTES

    def move(self, move: Move, fed: list[Slots], now: int) -> None:
        slots = np.concatenate([*fed, np.empty(0, np.int32)])
        streams = np.empty(len(slots), _FED)
        streams["slot"], streams["source"] = slots, self._registry.engine.source[slots]
        if self.get(move.key)[0] is not None:
            streams = np.r_[streams, np.frombuffer(self._sets[self._by_key[move.key].fed], _FED)]
        members = streams[np.unique(streams["slot"], return_index=True)[1]].tobytes()
        if move.key in self._by_key or len(self._by_key) >= limits.CURSORS:
            self._remove(move.key if move.key in self._by_key else next(iter(self._by_key)))
        digest = hashlib.sha256(members).digest()[:16]
        if digest not in self._sets:
            self._changed_sets.add(digest)
        self._insert(move.key, _Stored(move.value, now, digest), members)
        self._changed.add(move.key)

    def _insert(self, key: str, stored: _Stored, members: bytes) -> None:
        self._by_key[key] = stored
        self._users[stored.fed] += 1
        new_set = stored.fed not in self._sets
        self._registry.room.cursor_bytes += _cost(key, stored) + len(members) * new_set
        self._sets.setdefault(stored.fed, members)

    def _remove(self, key: str) -> None:
        stored = self._by_key.pop(key)
        self._changed.add(key)
        self._registry.room.cursor_bytes -= _cost(key, stored)
        self._users[stored.fed] -= 1
        if not self._users[stored.fed]:
            del self._users[stored.fed]
            self._registry.room.cursor_bytes -= len(self._sets.pop(stored.fed))
            self._changed_sets.add(stored.fed)

    def _check_once(self, once: Once) -> Move | None:
        name, digest, part = once.key, once.digest, once.part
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
        records = [Record(CURSOR, key, self._by_key.get(key)) for key in self._changed]
        records += [Record(FED, digest, self._sets.get(digest)) for digest in self._changed_sets]
        self._changed, self._changed_sets = set(), set()
        return records

    def restore(self, source: Records) -> None:
        sets = {record.key: record.value for record in source.read(FED)}
        stored = [(str(record.key), _Stored(*record.value)) for record in source.read(CURSOR)]
        for key, each in sorted(stored, key=lambda item: item[1].used):
            self._insert(key, each, sets[each.fed])


def _cost(key: str, stored: _Stored) -> int:
    return len(key) + len(stored.value) + _OVERHEAD_BYTES
