"""Decides what each commit writes about streams, and rebuilds them from that. No I/O.

Adds go to a numbered log. Every other change writes the states of the streams that it touched.
When the log has outgrown the streams, or much has been removed, a sweep saves them a slice at a
time, each with the last number that it includes, and then the log before the sweep is trimmed.
"""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import repeat

import numpy as np

from livefitd.engine.face import Addition, slot_array
from livefitd.engine.state import header_of
from livefitd.storage.commit import LOG, META, PATTERN, STREAM, Commit, Damaged, Record, Records
from livefitd.storage.footprint import Footprint
from livefitd.storage.log import Entry, cost, from_records, joined, row_bytes, to_records
from livefitd.streams.lineage import Lineage
from livefitd.streams.registry import Registry
from livefitd.streams.settings import Patterns

SMALLEST_SWEPT_LOG_BYTES = 64 << 20
"""A log up to this size replays quickly, so it may outgrow the streams, which spares the disk."""
_SLICE_BYTES = 2 << 20
_LARGEST_SLICE_BYTES = 24 << 20
_MOST_COPIED_BYTES = 32 << 20
"""What a commit may copy of the streams, besides the largest."""
_STREAM_COST_BYTES = 8192  # saving a stream takes as long as this much data
_STORED_FIELDS = ("source", "revision", "received", "saved")


class Journal:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._entries: list[Entry] = []
        self._footprint = Footprint()
        self._sweep: list[int] = []
        self._sweep_number = 0
        self._shrink_after_sweep = False
        self._stored_patterns = registry.patterns
        self._stored_lineage: Lineage | None = None
        self.pending_bytes = 0

    @property
    def sweeping(self) -> bool:
        return self._sweep_number > 0

    def log(self, number: int, addition: Addition) -> None:
        self._entries.append(Entry(number, addition, self._registry.engine.running))
        self.pending_bytes += cost(addition)

    def commit(self, number: int) -> Commit:
        """Everything since the previous commit, up to change `number`."""
        registry, commit = self._registry, Commit(number)
        entries, self._entries, self.pending_bytes = self._entries, [], 0
        saving, registry.rewritten = registry.rewritten, set()
        for slot in saving:
            self._footprint.rewrite(slot, self._state_bytes(slot))
        saving |= self._cheaper_as_state(entries)
        logged = joined(
            entry
            for entry in entries
            if len(entry.addition.slots) > 1 or entry.addition.slots[0] not in saving
        )
        commit.records += to_records(logged)
        logged_bytes = sum(self._footprint.log(entry.addition) for entry in logged)
        budget = min(max(_SLICE_BYTES, 2 * logged_bytes), _LARGEST_SLICE_BYTES)
        saving |= self._next_slice(commit, budget)
        # A stream and the part that mirrors it skip the same log entries only if saved together.
        saving |= set(registry.engine.twin[list(saving & registry.parts.keys())].tolist())
        if saving:
            self._save(commit, sorted(saving))
        commit.records += self._pattern_records()
        if self._stored_lineage is not registry.lineage:
            self._stored_lineage = registry.lineage
            commit.records.append(Record(META, "starts", registry.lineage.starts))
        progress = [number, len(registry.name_of), registry.engine.running]
        commit.records.append(Record(META, "progress", progress))
        return commit

    def _state_bytes(self, slot: int) -> int:
        return self._registry.engine.state_bytes(slot) if slot in self._registry.name_of else 0

    def _cheaper_as_state(self, entries: list[Entry]) -> set[int]:
        received: Counter[int] = Counter()
        for entry in entries:
            if len(entry.addition.slots) == 1:
                received[int(entry.addition.slots[0])] += row_bytes(entry.addition)
        return {slot for slot, size in received.items() if 0 < self._state_bytes(slot) < size}

    def _next_slice(self, commit: Commit, budget: int) -> set[int]:
        engine, footprint, chosen = self._registry.engine, self._footprint, set()
        # Much may be removed during a sweep too, which then begins again.
        if footprint.much_removed or (not self.sweeping and self._log_is_long()):
            self._shrink_after_sweep |= footprint.much_removed
            self._sweep = np.flatnonzero(engine.changed > engine.saved)[::-1].tolist()
            self._sweep_number = commit.number
            footprint.begin_sweep()
        while self._sweep and budget > 0:
            if (slot := self._sweep.pop()) in engine.blueprints:
                chosen.add(slot)
                budget -= engine.state_bytes(slot) + _STREAM_COST_BYTES
        if self.sweeping and not self._sweep:
            commit.trim_log, self._sweep_number = self._sweep_number, 0
            commit.shrink, self._shrink_after_sweep = self._shrink_after_sweep, False
        return chosen

    def _log_is_long(self) -> bool:
        memory = self._registry.engine.memory_bytes
        allowed = min(8 * memory + (1 << 20), SMALLEST_SWEPT_LOG_BYTES)
        return self._footprint.log_bytes >= max(memory, allowed)

    def _save(self, commit: Commit, slots: list[int]) -> None:
        engine = self._registry.engine
        living = slot_array([slot for slot in slots if slot in self._registry.name_of])
        engine.settle(living)  # now, so that copying a state changes nothing
        engine.saved[living] = commit.number
        sizes = list(map(self._state_bytes, slots))
        for slot, size in zip(slots, sizes, strict=True):
            self._footprint.save(slot, size)
        chosen = slot_array(slots)
        columns = (getattr(engine, field)[chosen].tolist() for field in _STORED_FIELDS)
        numbers = zip(*columns, strict=True)
        if sum(sizes) - max(sizes) > _MOST_COPIED_BYTES:
            commit.uncopied = list(map(partial, repeat(self._stream_record), slots, numbers))
        else:
            commit.records += map(self._stream_record, slots, numbers)

    def _stream_record(self, slot: int, numbers: tuple[int, ...]) -> Record:
        registry, engine = self._registry, self._registry.engine
        if (name := registry.name_of.get(slot)) is None:
            return Record(STREAM, slot, None)
        identity = name, engine.blueprints[slot].inputs, registry.slot_of[name]
        return Record(STREAM, slot, [*identity, *numbers, engine.settled_state(slot)])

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
        number, stream_count, engine.running = meta.get("progress", (0, 0, 0))
        registry.lineage = Lineage(meta.get("starts", ()), number)
        from_file, rank = meta.get("patterns", ({}, 0))
        configured = {str(record.key): record.value for record in source.read(PATTERN)}
        self._stored_patterns = registry.patterns = Patterns(from_file, configured, rank)
        parts = []
        for _, key, (name, inputs, whole, *numbers, state) in source.read(STREAM):
            slot, blueprint = int(key), registry.blueprint_for(name, inputs)
            if header_of(state).shape != blueprint.shape:
                raise Damaged(f"the state of {name!r} does not match its settings")
            engine.reopen(slot, blueprint)
            engine.absorb(slot, state)
            self._footprint.save(slot, len(state))
            del state  # before the next is read
            for field, value in zip(_STORED_FIELDS, numbers, strict=True):
                getattr(engine, field)[slot] = value
            engine.changed[slot] = engine.saved[slot]
            if whole == slot:
                registry.slot_of[name], registry.name_of[slot] = slot, name
            else:
                parts.append((whole, slot))
        if len(engine.blueprints) != stream_count:
            raise Damaged(
                f"it should hold {stream_count:,} streams, but holds {len(engine.blueprints):,}"
            )
        for whole, slot in sorted(parts):
            registry.link_part(whole, slot)
        self.replay(source.read(LOG))
        engine.find_free()
        return int(number)

    def replay(self, records: Iterable[Record]) -> None:
        engine = self._registry.engine
        running = engine.running
        for entry in from_records(records):
            engine.running = entry.running
            engine.reserve(int(entry.addition.slots.max()))  # it may name a slot since dropped
            engine.add(entry.addition, entry.number)
            self._footprint.log(entry.addition)
        engine.running = running
