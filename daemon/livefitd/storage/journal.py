"""Decides what each commit writes about streams, and rebuilds them from that. No I/O.

Adds go to a numbered log. Every other change writes the states of the streams that it touched.
When the log has grown as large as the streams, a sweep saves them a slice at a time, each with the
last number that it includes, and then the log before the sweep is trimmed.
"""

from collections import Counter

import numpy as np

from livefitd.engine.face import Addition
from livefitd.engine.state import header_of
from livefitd.storage.commit import LOG, META, PATTERN, STREAM, Commit, Damaged, Record, Records
from livefitd.streams.registry import Registry
from livefitd.streams.settings import Patterns

SMALLEST_SWEPT_LOG_BYTES = 16 << 20
_SLICE_BYTES = _RECORD_BYTES = 1 << 20
_ITEM_COST_BYTES = 2048  # replaying an entry, or saving a stream, takes as long as this much data


class Journal:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._additions: list[tuple[int, Addition]] = []
        self._log_bytes = 0
        self._sweep: list[int] = []
        self._sweep_number = 0
        self._stored_patterns = registry.patterns
        self.pending_bytes = 0

    @property
    def sweeping(self) -> bool:
        return self._sweep_number > 0

    def log(self, number: int, addition: Addition) -> None:
        self._additions.append((number, addition))
        self.pending_bytes += _cost(addition)

    def commit(self, number: int) -> Commit:
        """Everything since the previous commit, up to change `number`."""
        registry, commit = self._registry, Commit(number)
        additions, self._additions, self.pending_bytes = self._additions, [], 0
        saving, registry.rewritten = registry.rewritten, set()
        saving |= self._cheaper_as_state(additions)
        logged = [
            (at, each)
            for at, each in additions
            if len(each.slots) > 1 or each.slots[0] not in saving
        ]
        commit.records += _log_records(logged)
        logged_bytes = sum(_cost(addition) for _, addition in logged)
        self._log_bytes += logged_bytes
        saving |= self._next_slice(commit, max(_SLICE_BYTES, 2 * logged_bytes))
        # A stream and the part that mirrors it skip the same log entries only if saved together.
        saving |= {int(registry.engine.twin[slot]) for slot in saving & registry.parts.keys()}
        commit.records += [self._stream_record(slot, number) for slot in sorted(saving)]
        commit.records += self._pattern_records()
        commit.records.append(Record(META, "progress", [number, len(registry.name_of)]))
        return commit

    def _cheaper_as_state(self, additions: list[tuple[int, Addition]]) -> set[int]:
        received: Counter[int] = Counter()
        for _, addition in additions:
            if len(addition.slots) == 1:
                received[int(addition.slots[0])] += _cost(addition) - _ITEM_COST_BYTES
        engine = self._registry.engine
        return {
            slot
            for slot, size in received.items()
            if slot in engine.blueprints and engine.state_bytes(slot) < size
        }

    def _next_slice(self, commit: Commit, budget: int) -> set[int]:
        engine, chosen = self._registry.engine, set()
        if not self.sweeping:
            if self._log_bytes < max(SMALLEST_SWEPT_LOG_BYTES, engine.memory_bytes):
                return set()
            self._sweep = np.flatnonzero(engine.changed > engine.saved)[::-1].tolist()
            self._sweep_number, self._log_bytes = commit.number, 0
        while self._sweep and budget > 0:
            if (slot := self._sweep.pop()) in engine.blueprints:
                chosen.add(slot)
                budget -= engine.state_bytes(slot) + 4 * _ITEM_COST_BYTES
        if not self._sweep:
            commit.trim_log, self._sweep_number = self._sweep_number, 0
        return chosen

    def _stream_record(self, slot: int, number: int) -> Record:
        registry, engine = self._registry, self._registry.engine
        if (name := registry.name_of.get(slot)) is None:
            return Record(STREAM, slot, None)
        engine.saved[slot] = number
        identity = name, engine.blueprints[slot].inputs, registry.slot_of[name]
        origin = int(engine.source[slot]), int(engine.revision[slot])
        return Record(STREAM, slot, [*identity, *origin, number, engine.state(slot)])

    def _pattern_records(self) -> list[Record]:
        old, new = self._stored_patterns, self._registry.patterns
        if old is new:
            return []
        self._stored_patterns = new
        changed = [
            key
            for key in old.configured | new.configured
            if old.configured.get(key) is not new.configured.get(key)
        ]
        records = [Record(PATTERN, pattern, new.configured.get(pattern)) for pattern in changed]
        return [*records, Record(META, "patterns", [new.from_file, new.rank])]

    def restore(self, source: Records) -> int:
        """Rebuild the streams in an empty registry. Returns the last change's number."""
        registry, engine = self._registry, self._registry.engine
        meta = {record.key: record.value for record in source.read(META)}
        number, stream_count = meta.get("progress", (0, 0))
        from_file, rank = meta.get("patterns", ({}, 0))
        configured = {str(record.key): record.value for record in source.read(PATTERN)}
        self._stored_patterns = registry.patterns = Patterns(from_file, configured, rank)
        parts = []
        for _, key, (name, inputs, whole, origin, exported, saved, state) in source.read(STREAM):
            slot, blueprint = int(key), registry.blueprint_for(name, inputs)
            if header_of(state).shape != blueprint.shape:
                raise Damaged(f"the state of {name!r} does not match its settings")
            engine.reopen(slot, blueprint)
            engine.absorb(slot, state)
            engine.source[slot], engine.revision[slot] = origin, exported
            engine.saved[slot] = engine.changed[slot] = saved
            if whole == slot:
                registry.slot_of[name], registry.name_of[slot] = slot, name
            else:
                parts.append((whole, slot))
        if len(engine.blueprints) != stream_count:
            raise Damaged(
                f"it should hold {stream_count:,} streams, but holds {len(engine.blueprints):,}"
            )
        for whole, slot in parts:
            registry.link_part(whole, slot)
        chosen = b""
        for record in source.read(LOG):
            for change, latest, slot_bytes, *columns in record.value:
                self._replay(change, latest, chosen := slot_bytes or chosen, *columns)
        engine.find_free()
        return int(number)

    def _replay(
        self, number: int, latest: int, chosen: bytes, time: int | bytes, *values: bytes
    ) -> None:
        x, y, weight = map(np.frombuffer, values)
        times = np.full(len(y), time) if isinstance(time, int) else np.frombuffer(time, np.int64)
        addition = Addition(np.frombuffer(chosen, np.int32), times, x, y, weight, latest)
        self._registry.engine.reserve(int(addition.slots.max()))  # it may name a slot since dropped
        self._registry.engine.add(addition, number)
        self._log_bytes += _cost(addition)


def _cost(addition: Addition) -> int:
    _, time, x, y, weight, _ = addition
    return time.nbytes + x.nbytes + y.nbytes + weight.nbytes + _ITEM_COST_BYTES


def _log_records(additions: list[tuple[int, Addition]]) -> list[Record]:
    """Small adds share a record. Slots that repeat those before, as a fleet's do, are nil."""
    records: list[Record] = []
    size, previous = _RECORD_BYTES, b""
    for number, addition in additions:
        if size >= _RECORD_BYTES and not (records and records[-1].key == number):
            records.append(Record(LOG, number, []))
            size = 0
        _, time, *values, _ = addition
        one_time = time[0] == time[-1] and (time == time[0]).all()
        columns = int(time[0]) if one_time else time.data, *(each.data for each in values)
        slots = addition.slots.tobytes()
        records[-1].value.append(
            [number, addition.latest, None if slots == previous else slots, *columns]
        )
        size, previous = size + _cost(addition), slots
    return records
