"""Streams by name: creating, finding, feeding and dropping them.

A stream that has had exports merged into it also keeps each source's samples apart, as hidden
parts, so that a later export of one source can replace the earlier one.
"""

import secrets
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from itertools import compress, islice, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.errors import Error, Refused, UnknownStream, over_limit, shown
from livefit.results.display import counted
from livefit.values import limits
from livefit.values.batch import Batch
from livefit.values.names import Inputs, JoinedNames, check_text, inputs_text, matcher
from livefit.values.times import SECOND
from livefitd.engine.blueprint import Blueprint, family_of, make_blueprint
from livefitd.engine.face import NO_SLOT, Addition, Engine, Slots, slot_array
from livefitd.engine.name_cache import NameCache
from livefitd.stats.screen import REASONS
from livefitd.streams.grouping import grouped
from livefitd.streams.lineage import Lineage
from livefitd.streams.projections import Projections
from livefitd.streams.room import FULL, Room, opening_bytes
from livefitd.streams.settings import Patterns
from livefitd.streams.stream_limits import NO_LIMITS, Limits

_REMEMBERED_PATTERNS = 16
_LISTED_REFUSALS = 10


class Matches(NamedTuple):
    names: list[str]
    slots: Slots
    limits: dict[Patterns, tuple[list[Limits], NDArray[np.intp]]]
    """What `limits_of` last found for them."""


class Resolved(NamedTuple):
    additions: list[Addition]
    refusals: Sequence[Error] = ()
    no_room: NDArray[np.bool_] | None = None
    """The rows that were left out because their streams need more memory than there is."""


class Registry:
    def __init__(self, memory_limit: int = 2**62) -> None:
        self.engine = Engine()
        self.room = Room(self.engine, memory_limit)
        self.projections = Projections(self.engine)
        self.patterns = Patterns({}, {}, 0)
        self.slot_of: dict[str, int] = {}
        self.name_of: dict[int, str] = {}
        """Parts have the name of their stream."""
        self.parts: dict[int, dict[int, int]] = {}
        """For a stream's slot: the slot of each source's part, its own included."""
        self.number = 1
        """The number of the change that is being made. The caller advances it."""
        self.rewritten: set[int] = set()
        """Slots that changed in a way that the log of adds does not describe."""
        self.lineage = Lineage()
        self.drops = 0
        self._matches: dict[str, Matches] = {}
        self._name_cache = NameCache()

    @property
    def memory_bytes(self) -> int:
        return self.room.used

    def find(self, name: str) -> int:
        if (slot := self.slot_of.get(name)) is None:
            raise UnknownStream(f"there is no stream {shown(name)}")
        return slot

    def match(self, pattern: str) -> Matches:
        """The streams that match a pattern, in order of name."""
        if "*" not in check_text(pattern, "pattern"):
            return self._matches_of([pattern] if pattern in self.slot_of else [])
        if pattern not in self._matches:
            if len(self._matches) >= _REMEMBERED_PATTERNS:
                self._matches.clear()
            names = sorted(filter(matcher(pattern), self.slot_of))
            self._matches[pattern] = self._matches_of(names)
        return self._matches[pattern]

    def match_any(self, patterns: str | Sequence[str]) -> Matches:
        if isinstance(patterns, str):
            return self.match(patterns)
        names = self.slot_of.keys() & {check_text(each, "pattern") for each in patterns}
        names.update(*(self.match(each).names for each in set(patterns) if "*" in each))
        return self._matches_of(sorted(names))

    def limits_of(self, matches: Matches) -> tuple[list[Limits], NDArray[np.intp]]:
        """The distinct limits of these streams, and each one's place among those."""
        if not self.patterns.has_limits:
            return [NO_LIMITS], np.zeros(len(matches.names), np.intp)
        if (known := matches.limits.get(self.patterns)) is None:
            places: dict[Limits, int] = {}
            names, which = matches.names, np.empty(len(matches.names), np.intp)
            for alike in grouped(range(len(names)), self.patterns.signatures(names)).values():
                which[alike] = places.setdefault(self.patterns.limits(names[alike[0]]), len(places))
            matches.limits.clear()
            known = matches.limits[self.patterns] = list(places), which
        return known

    def with_parts(self, slot: int) -> list[int]:
        return [slot, *self.parts.get(slot, {}).values()]

    def blueprint_for(self, name: str, inputs: Inputs) -> Blueprint:
        return make_blueprint(inputs, self.patterns.settings(name))

    def check_count(self, new_streams: int) -> None:
        if len(self.name_of) + new_streams > limits.STREAMS:
            raise over_limit("the number of streams", limits.STREAMS)

    def create(self, blueprints: dict[str, Blueprint]) -> None:
        for blueprint, names in grouped(blueprints, blueprints.values()).items():
            slots = self.engine.open(blueprint, len(names))
            sources = np.frombuffer(secrets.token_bytes(8 * len(names)), np.int64)
            self.engine.source[slots] = sources | 1  # 0 means no source
            self.slot_of.update(zip(names, slots, strict=True))
            self.name_of.update(zip(slots, names, strict=True))
            self.mark_rewritten(slots)
            self._matches.clear()

    def by_blueprint(self, slots: Collection[int]) -> dict[Blueprint, list[int]]:
        return grouped(slots, map(self.engine.blueprints.__getitem__, slots))

    def add_parts(self, wanted: list[tuple[int, int]]) -> None:
        """Open an empty part for each pair of a stream's slot and a source."""
        blueprints = [self.engine.blueprints[slot] for slot, _ in wanted]
        for blueprint, pairs in grouped(wanted, blueprints).items():
            parts = self.engine.open(blueprint, len(pairs))
            self.engine.source[parts] = [source for _, source in pairs]
            for (slot, _), part in zip(pairs, parts, strict=True):
                self.link_part(slot, part)
            self.mark_rewritten(parts)

    def link_part(self, slot: int, part: int) -> None:
        source = self.engine.source.item(part)
        self.parts.setdefault(slot, {})[source] = part
        self.name_of[part] = self.name_of[slot]
        if source == self.engine.source.item(slot):
            self.engine.twin[slot] = part

    def mark_rewritten(self, slots: list[int]) -> None:
        self.engine.changed[slots] = self.number
        self.rewritten.update(slots)

    def expired(self) -> list[str]:
        """The streams that have received nothing for their `expire`."""
        engine = self.engine
        idle = (engine.expire > 0) & (engine.running - engine.received >= engine.expire)
        names = ((slot, self.name_of[slot]) for slot in np.flatnonzero(idle).tolist())
        return [name for slot, name in names if self.slot_of[name] == slot]

    def drop(self, names: list[str]) -> int:
        slots = [each for name in names for each in self.with_parts(self.slot_of.pop(name))]
        for slot in slots:
            del self.name_of[slot]
            self.parts.pop(slot, None)
        self.engine.close(slots)
        self.rewritten.update(slots)
        self.patterns = self.patterns.without_adopted(names)
        self.drops += len(names)
        self._name_cache.fill({})
        self._matches.clear()
        return len(names)

    def resolve(self, batch: Batch, now: int, partial: bool) -> Resolved:
        """Find or create the streams of a batch.

        A stream that cannot take its rows refuses the whole batch, or with `partial` only those.
        """
        if len(batch.y) == 0:
            return Resolved([])
        names, latest = batch.streams, now + limits.FUTURE_SECONDS * SECOND
        slots = self._slots_of(names)
        if len(names) == 1 and slots[0] != NO_SLOT:
            plain = self.engine.blueprints[int(slots[0])].inputs == batch.inputs
        else:
            family = family_of(batch.inputs)
            plain = slots.min() != NO_SLOT and (self.engine.family[slots] == family).all()
        if plain and self.room.takes(addition := Addition.of(batch, slots, latest)):
            return Resolved([addition])
        # A name that no row uses must not become a stream.
        batch = batch._replace(streams=list(names)).take(slice(None))
        return self._resolve_slowly(batch, latest, partial)

    def add(self, addition: Addition) -> dict[str, dict[str, Any]]:
        """Apply an addition. Returns the skipped rows, by reason."""
        skips = {}
        for reason, (count, rows) in self.engine.add(addition, self.number).items():
            name = self.name_of[int(addition.slots[rows[0] if len(addition.slots) > 1 else 0])]
            skips[reason] = {
                "count": count,
                "message": REASONS[reason],
                "stream": name,
                "rows": rows,
            }
        return skips

    def _resolve_slowly(self, batch: Batch, latest: int, partial: bool) -> Resolved:
        """Resolve a batch with new streams, inputs that differ, or too little memory."""
        new, orders, refused = {}, {}, {}
        given = set(batch.inputs)
        for name in dict.fromkeys(batch.streams):
            try:
                if (slot := self.slot_of.get(name)) is None:
                    new[name] = self.blueprint_for(name, batch.inputs)
                elif (inputs := self.engine.blueprints[slot].inputs) != batch.inputs:
                    if set(inputs) != given:
                        message = (
                            f"its inputs are {inputs_text(inputs)}, not {inputs_text(batch.inputs)}"
                        )
                        raise Refused(message, "inputs")
                    orders[family_of(inputs)] = inputs
            except Refused as error:
                refused[name] = error
        try:
            self.check_count(len(new))
        except Refused as error:
            refused.update(dict.fromkeys(new, error))
            new = {}
        errors = _name_refusals(refused, batch)
        if errors and (not partial or len(batch.streams) == 1):
            raise errors[0]
        waiting = self._without_room(batch, new, refused.keys(), latest)
        if waiting and not partial:
            raise Refused(self.room.shortage(), FULL)
        self.create({name: each for name, each in new.items() if name not in waiting})
        slots, no_room = self._slots_of(batch.streams), None
        if waiting:
            waits = np.array([name in waiting for name in batch.streams])
            slots[waits], no_room = NO_SLOT, _by_row(batch, waits)
        slots = _by_row(batch, slots) if len(slots) > 1 else slots
        batch = batch._replace(streams=[], name_index=None)
        families = np.where(slots == NO_SLOT, 0, self.engine.family[slots])
        additions = []
        for family, inputs in {family_of(batch.inputs): batch.inputs, **orders}.items():
            if (rows := families == family).all():
                additions.append(Addition.of(batch.with_inputs(inputs), slots, latest))
            elif rows.any():
                some = batch.take(rows).with_inputs(inputs)
                additions.append(Addition.of(some, slots[rows], latest))
        return Resolved(additions, errors, no_room)

    def _without_room(
        self, batch: Batch, new: dict[str, Blueprint], refused: Collection[str], latest: int
    ) -> set[str]:
        opening = {each: opening_bytes(each) for each in set(new.values())}
        size = batch.size_bytes + sum(map(opening.__getitem__, new.values()))
        with ExitStack() as stack:  # opening these also tells the engine how large buckets get
            blanks = {each: stack.enter_context(self.engine.temporary(each)) for each in opening}
            if self.room.takes_at_once(len(batch.y), size):
                return set()
            counts = {name: n for name, n in _row_counts(batch).items() if name not in refused}
            slots = slot_array([blanks[new[n]] if n in new else self.slot_of[n] for n in counts])
            extra = np.array([opening[new[n]] if n in new else 0 for n in counts], np.int64)
            arriving, samples = (
                np.array([*counts.values()], np.int64),
                Addition.of(batch._replace(name_index=None), slots, latest),
            )
            return set(compress(counts, ~self.room.admit(slots, arriving, extra, samples)))

    def _slots_of(self, names: Sequence[str]) -> Slots:
        if isinstance(names, JoinedNames):
            cache = self._name_cache
            if cache.misses > len(self.slot_of):  # so that filling costs less than it saves
                cache.fill(self.slot_of)
            if (slots := cache.find(names)).min() != NO_SLOT:
                return slots.astype(np.int32)
            cache.misses += len(names)
        return np.fromiter(map(self.slot_of.get, names, repeat(NO_SLOT)), np.int32, len(names))

    def _matches_of(self, names: list[str]) -> Matches:
        return Matches(names, self._slots_of(names), {})


def _by_row(batch: Batch, by_name: NDArray[Any]) -> NDArray[Any]:
    if len(by_name) == 1:
        return by_name.repeat(len(batch.y))
    return by_name if batch.name_index is None else by_name[batch.name_index]


def _row_counts(batch: Batch) -> dict[str, int]:
    counts: Counter[str] = Counter()
    rows = np.bincount(_by_row(batch, np.arange(len(batch.streams))))
    for name, count in zip(batch.streams, rows.tolist(), strict=True):
        counts[name] += count
    return counts


def _name_refusals(refused: dict[str, Refused], batch: Batch) -> list[Error]:
    errors: list[Error] = []
    counts = _row_counts(batch) if refused else {}
    for name, error in islice(refused.items(), _LISTED_REFUSALS):
        others = f" (one of {len(refused):,} such streams)" if len(refused) > 1 else ""
        message = f"refused {counted(counts[name], 'sample')} for {shown(name)}{others}: {error}"
        errors.append(Refused(message, error.code))
    return errors
