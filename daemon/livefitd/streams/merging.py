"""Merges the parts of an export into the streams: all of them or none."""

from collections import Counter

import numpy as np

from livefit.errors import BadRequest, Refused, over_limit, shown
from livefit.values import limits
from livefit.values.floats import Floats, Ints
from livefit.values.names import inputs_text
from livefit.values.times import SECOND, duration_text
from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.engine.face import Engine
from livefitd.engine.spans import Span
from livefitd.engine.state import header_of
from livefitd.stats.sums import degree_of
from livefitd.stats.variables import make_variables
from livefitd.streams.exchange import NO_SOURCE, Part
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
    arriving = Counter(name for name, _ in repeats)
    for part in parts:
        slot = registry.slot_of.get(part.name)
        blueprint = new[part.name] if slot is None else registry.engine.blueprints[slot]
        _check_compatible(part, blueprint, now)
        sources = (
            set() if slot is None else registry.parts.get(slot) or {registry.engine.source[slot]}
        )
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
    opening = sum(map(opening_bytes, new.values()))
    registry.room.require(opening + 2 * sum(len(part.state) for part in fresh))
    registry.patterns = patterns
    registry.create(new)
    stale = {slot for part in fresh if _absorb(registry, slot := registry.slot_of[part.name], part)}
    for slot in stale:
        _rebuild_from_parts(registry, slot)
    return len({part.name for part in parts})


def _plan_new_streams(
    registry: Registry, parts: list[Part]
) -> tuple[Patterns, dict[str, Blueprint]]:
    """A new stream takes its degree, half-life and formula from the export, unless they are set."""
    firsts = {part.name: part for part in reversed(parts) if part.name not in registry.slot_of}
    adopted = {}
    for name, part in firsts.items():
        header, given = header_of(part.state), registry.patterns.given(name)
        exported = {
            "degree": degree_of(header.shape),
            "half_life": header.half_life,
            **part.formula._asdict(),
        }
        settings = registry.patterns.settings(name)
        if differing := {
            key: value
            for key, value in exported.items()
            if key not in given and value != getattr(settings, key)
        }:
            adopted[name] = differing
    patterns = registry.patterns.with_configured(adopted, True) if adopted else registry.patterns
    return patterns, {
        name: make_blueprint(part.inputs, patterns.settings(name)) for name, part in firsts.items()
    }


def _check_compatible(part: Part, blueprint: Blueprint, now: int) -> None:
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
    if header.newest > now + limits.FUTURE_SECONDS * SECOND:
        raise Refused(
            f"nothing was merged: {shown(part.name)} has times over an hour ahead of this "
            "daemon's clock",
            "future",
        )


def _is_outdated(registry: Registry, part: Part) -> bool:
    """Whether a newer copy of the part is here. Refuses if samples would be passed over."""
    engine, slot = registry.engine, registry.slot_of.get(part.name)
    if slot is None:
        return False
    is_own = part.source == engine.source[slot]
    held = registry.parts.get(slot, {}).get(part.source, slot if is_own else None)
    if held is None or (not is_own and part.revision >= engine.revision[held]):
        return False
    deleted_since = number_of(part.revision) < engine.revision[slot] > 0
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


def _absorb(registry: Registry, slot: int, part: Part) -> bool:
    """Add one part. Returns whether it replaced another, so that the stream must be rebuilt."""
    engine, own = registry.engine, int(registry.engine.source[slot])
    if part.source not in (NO_SOURCE, own) and slot not in registry.parts:
        engine.absorb(registry.add_part(slot, own), engine.state(slot))
    members = registry.parts.get(slot, {})
    replaces = part.source in members
    if replaces or part.source == own:
        engine.replace(members.get(part.source, slot), *engine.open(engine.blueprints[slot]))
    if not replaces:
        engine.absorb(slot, part.state)
    changed = [slot]
    if members:
        source = part.source or own
        changed.append(members[source] if source in members else registry.add_part(slot, source))
        engine.absorb(changed[-1], part.state)
        engine.revision[changed[-1]] = 0 if source == own else part.revision
    engine.received[slot] = engine.running
    registry.mark_rewritten(changed)
    return replaces


def _rebuild_from_parts(registry: Registry, slot: int) -> None:
    engine = registry.engine
    engine.replace(slot, *engine.open(engine.blueprints[slot]))
    for member in registry.parts[slot].values():
        engine.absorb(slot, engine.state(member))
