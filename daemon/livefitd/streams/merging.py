"""Merges the parts of an export into the streams: all of them or none."""

from collections import Counter
from itertools import compress
from typing import Any

import numpy as np

from livefit.errors import BadRequest, Refused, over_limit, shown
from livefit.values import limits
from livefit.values.floats import Floats, Ints
from livefit.values.names import inputs_text
from livefit.values.times import SECOND, duration_text
from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.engine.face import Engine, slot_array
from livefitd.engine.spans import Span
from livefitd.engine.state import header_of, headers_of
from livefitd.stats.sums import degree_of
from livefitd.stats.variables import make_variables
from livefitd.streams.exchange import NO_SOURCE, Part
from livefitd.streams.grouping import grouped
from livefitd.streams.lineage import number_of
from livefitd.streams.registry import Registry
from livefitd.streams.room import opening_bytes
from livefitd.streams.settings import Patterns


def merge(registry: Registry, parts: list[Part], replace: bool, force: bool, now: int) -> int:
    """Returns the number of streams."""
    repeats = Counter((part.name, part.source) for part in parts if part.source != NO_SOURCE)
    if max(repeats.values(), default=0) > 1:
        raise BadRequest("the export is damaged: it holds one source of a stream twice")
    patterns, new = _plan_new_streams(registry, parts)
    engine, arriving = registry.engine, Counter(name for name, _ in repeats)
    headers = headers_of((part.state for part in parts), "shape", "half_life", "newest")
    compatible, latest = set(), now + limits.FUTURE_SECONDS * SECOND
    for part, (shape, half_life, newest) in zip(parts, headers, strict=True):
        slot = registry.slot_of.get(part.name)
        blueprint = new[part.name] if slot is None else engine.blueprints[slot]
        if (kind := (blueprint, part.inputs, part.formula, shape, half_life)) not in compatible:
            _check_compatible(part, blueprint)
            compatible.add(kind)
        if newest > latest:
            raise Refused(
                f"nothing was merged: {shown(part.name)} has times over an hour ahead of this "
                "daemon's clock",
                "future",
            )
        sources = () if slot is None else registry.parts.get(slot) or (engine.source.item(slot),)
        if part.source in sources and not replace:
            raise Refused(
                f"{shown(part.name)} already holds samples from the source of this export; "
                "merge with replace to swap them for these",
                "already_merged",
                [{"ask": {"replace": True}}],
            )
        count = len(sources) + arriving[part.name]
        if part.source not in sources and count > limits.SOURCES_PER_STREAM:
            raise over_limit(
                f"the number of sources of {shown(part.name)}", limits.SOURCES_PER_STREAM
            )
    fresh = [part for part in parts if force or not _is_outdated(registry, part)]
    registry.check_count(len(new))
    opening = sum(opening_bytes(each) * count for each, count in Counter(new.values()).items())
    registry.room.require(opening + 2 * sum(len(part.state) for part in fresh))
    registry.patterns = patterns
    registry.create(new)
    _absorb(registry, fresh)
    return len({part.name for part in parts})


def _plan_new_streams(
    registry: Registry, parts: list[Part]
) -> tuple[Patterns, dict[str, Blueprint]]:
    """A new stream takes its degree, half-life and formula from the export, unless they are set."""
    firsts = {part.name: part for part in reversed(parts) if part.name not in registry.slot_of}
    adopted, names = dict[str, dict[str, Any]](), list(firsts)
    headers = headers_of((part.state for part in firsts.values()), "shape", "half_life")
    formulas = (part.formula for part in firsts.values())
    kinds = zip(registry.patterns.signatures(names), headers, formulas, strict=True)
    for (_, (shape, half_life), formula), alike in grouped(names, kinds).items():
        given, settings = registry.patterns.given(alike[0]), registry.patterns.settings(alike[0])
        exported = {"degree": degree_of(shape), "half_life": half_life, **formula._asdict()}
        if differing := {
            key: value
            for key, value in exported.items()
            if key not in given and value != getattr(settings, key)
        }:
            adopted |= dict.fromkeys(alike, differing)
    patterns = registry.patterns.with_configured(adopted, True) if adopted else registry.patterns
    new, inputs = dict[str, Blueprint](), (part.inputs for part in firsts.values())
    for (_, each), alike in grouped(
        names, zip(patterns.signatures(names), inputs, strict=True)
    ).items():
        new |= dict.fromkeys(alike, make_blueprint(each, patterns.settings(alike[0])))
    return patterns, new


def _check_compatible(part: Part, blueprint: Blueprint) -> None:
    def differ(what: str, here: object, there: object) -> Refused:
        difference = f"has {what} {here} here, but {there} in the export"
        return Refused(f"nothing was merged: {shown(part.name)} {difference}", what)

    header, settings = header_of(part.state), blueprint.settings
    if part.inputs != blueprint.inputs:
        raise differ("inputs", inputs_text(blueprint.inputs), inputs_text(part.inputs))
    if make_variables(part.inputs, part.formula).content != blueprint.variables.content:
        raise differ("terms", f"for {settings.formula}", f"for {part.formula}")
    if header.shape != blueprint.shape:
        raise differ("degree", settings.degree, degree_of(header.shape))
    if header.half_life != settings.half_life:
        lives = (
            duration_text(life) if life else "none"
            for life in (settings.half_life, header.half_life)
        )
        raise differ("half_life", *lives)


def _is_outdated(registry: Registry, part: Part) -> bool:
    """Whether a newer copy of the part is here. Refuses if samples would be passed over."""
    engine, slot = registry.engine, registry.slot_of.get(part.name)
    if slot is None:
        return False
    is_own = part.source == engine.source.item(slot)
    held = registry.parts.get(slot, {}).get(part.source, slot if is_own else None)
    if held is None or (not is_own and part.revision >= engine.revision.item(held)):
        return False
    deleted_since = number_of(part.revision) < engine.revision.item(slot) > 0
    is_lost = is_own and (deleted_since or not registry.lineage.includes(part.revision))
    if not is_lost and _holds_all_of(engine, held, part.state):
        return True
    whose = "this daemon's own samples" if is_own else "samples that a later export has replaced"
    raise Refused(
        f"nothing was merged: for {shown(part.name)} the export holds a copy of {whose}, and some "
        "may since have been deleted or lost; merge with replace and force to go back to that "
        "copy, which discards what came after it",
        "needs_force",
        [{"ask": {"force": True}}],
    )


def _holds_all_of(engine: Engine, slot: int, state: bytes | memoryview) -> bool:
    """Compares counts and sums of y in the finest stretches of time that split no bucket."""
    if bytes(engine.state(slot)) == state:
        return True
    with engine.temporary(engine.blueprints[slot]) as copy:
        engine.absorb(copy, state)
        theirs = _pieces(engine, copy, -1)
    first, last, n, y = map(np.concatenate, zip(_pieces(engine, slot, 1), theirs, strict=True))
    order = np.argsort(first)
    stretch = np.zeros(len(order), np.intp)
    stretch[order[1:]] = np.cumsum(first[order[1:]] > np.maximum.accumulate(last[order])[:-1])
    surplus, gap, size = (np.bincount(stretch, each) for each in (n, y, np.abs(y)))
    return bool(((surplus > 0) | ((surplus == 0) & (np.abs(gap) <= 1e-6 * size))).all())


def _pieces(engine: Engine, slot: int, sign: int) -> tuple[Ints, Ints, Ints, Floats]:
    """For each bucket and row: its first and last time, and its signed count and sum of y."""
    found = engine.select(slot, Span())
    buckets, rows = engine.buckets(slot, found), engine.rows(slot, found)
    first, last = (np.concatenate([each, rows.time]) for each in (buckets.first, buckets.last))
    n = np.concatenate([buckets.n, np.ones(len(rows.y), np.int64)])
    y = np.concatenate([buckets.weight * buckets.means[-1], rows.weight * rows.y])
    return first, last, sign * n, sign * y


def _absorb(registry: Registry, parts: list[Part]) -> None:
    engine, slots = registry.engine, [registry.slot_of[part.name] for part in parts]
    arrivals = list(zip(parts, slots, engine.source[slots].tolist(), strict=True))
    foreign = [
        (slot, part.source) for part, slot, own in arrivals if part.source not in (NO_SOURCE, own)
    ]
    _set_own_apart(registry, [slot for slot in dict(foreign) if slot not in registry.parts])
    stale, replaced = set(), set()  # a stream is stale if one of its parts is replaced
    for part, slot, own in arrivals:
        if part.source in registry.parts.get(slot, ()):
            stale.add(slot)
            replaced.add(registry.parts[slot][part.source])
        elif part.source == own:
            replaced.add(slot)
    for blueprint, alike in registry.by_blueprint(stale | replaced).items():
        engine.empty(alike, blueprint)
    registry.add_parts(
        [(slot, source) for slot, source in foreign if source not in registry.parts[slot]]
    )
    revisions = {}
    for part, slot, own in arrivals:
        if slot not in stale:
            engine.absorb(slot, part.state)
        if members := registry.parts.get(slot):
            source = part.source or own
            engine.absorb(members[source], part.state)
            revisions[members[source]] = 0 if source == own else part.revision
    engine.revision[list(revisions)] = list(revisions.values())
    engine.received[slots] = engine.running
    _copy(engine, [(member, slot) for slot in stale for member in registry.parts[slot].values()])
    registry.mark_rewritten([*slots, *revisions])


def _set_own_apart(registry: Registry, slots: list[int]) -> None:
    """Before a stream takes its first export from elsewhere, what it holds becomes a part."""
    engine = registry.engine
    registry.add_parts(list(zip(slots, engine.source[slots].tolist(), strict=True)))
    _copy(engine, list(zip(slots, engine.twin[slots].tolist(), strict=True)))


def _copy(engine: Engine, pairs: list[tuple[int, int]]) -> None:
    """Add the samples of the first slot of each pair to the second."""
    held = engine.inventories(slot_array([slot for slot, _ in pairs]))  # which settles them
    for slot, target in compress(pairs, (held["n"] > 0) | held["skipped"].any(axis=1)):
        engine.absorb(target, engine.settled_state(slot))
