"""Changes to what streams already hold: deleting a span, and applying new settings."""

from typing import NamedTuple

from livefit.errors import Refused, shown
from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.engine.face import Engine, slot_array
from livefitd.engine.settings import Settings
from livefitd.engine.spans import Span
from livefitd.engine.state import is_sound
from livefitd.stats.sums import size_bytes
from livefitd.streams.advice import Way, advice, asking, edges
from livefitd.streams.grouping import grouped
from livefitd.streams.registry import Registry
from livefitd.streams.settings import Patterns

_RENEWED_BYTES = 64 << 10
"""Small streams are rebuilt together, up to this much of them besides the first."""


class _Change(NamedTuple):
    """What a new blueprint means for the streams, and their parts, that share an old one."""

    blueprint: Blueprint
    adjusted: list[int]
    """Their rows and buckets stay as they are."""
    renewed: list[int]
    rewritten: list[int]
    """Those of either sort that must be stored again."""


def delete(registry: Registry, name: str, span: Span) -> int:
    """Remove every sample in the span and none outside it, or refuse. Returns how many."""
    engine, members = registry.engine, registry.with_parts(registry.find(name))
    whole, before = engine.select(members[0], span), engine.inventory(members[0]).n
    span = Span(whole.start, whole.end)
    selections = {slot: engine.select(slot, span) for slot in members}
    folded = any(
        each.omitted or each.stop_bucket > each.first_bucket for each in selections.values()
    )
    if folded and engine.blueprints[members[0]].settings.half_life:
        horizon = max(engine.inventory(slot).horizon for slot in members)
        later = asking(edges(horizon + 1, span.end), "delete only {}, and let those fade")
        raise advice(
            f"{shown(name)} has a half_life, and its older samples are folded into its fading sums",
            [later] * (span.end > horizon + 1),
        )
    if omitted := max(each.omitted for each in selections.values()):
        nearest = edges(*_between_buckets(engine, members, span)[:2])
        raise advice(
            f"{omitted:,} samples of {shown(name)} are summed in history buckets that straddle an "
            "edge of that span, and cannot be told apart",
            [asking(nearest, "the nearest span that can be deleted is {}")],
        )
    for slot, found in selections.items():
        engine.remove(slot, found)
        if found.stop_row - found.first_row > engine.inventory(slot).rows:
            _renew(engine, [slot], engine.blueprints[slot])  # which frees the room they took
    if deleted := before - engine.inventory(members[0]).n:
        engine.revision[members[0]] = registry.number
        registry.mark_rewritten(members)
    return deleted


def _between_buckets(engine: Engine, members: list[int], span: Span) -> Span:
    """The nearest wider span that splits no bucket. A stream and its parts each have their own."""
    while True:
        found = [engine.select(slot, span) for slot in members]
        wider = Span(min(each.wider_start for each in found), max(each.wider_end for each in found))
        if wider == span:
            return span
        span = wider


def apply_patterns(registry: Registry, patterns: Patterns, scopes: list[str], force: bool) -> int:
    """Give the streams that match `scopes` their settings under `patterns`: all of them or none.

    Only one large stream at a time is held twice. Returns how many changed.
    """
    engine, count = registry.engine, 0
    names, slots, _ = registry.match_any(scopes[0] if len(scopes) == 1 else scopes)
    every = slots.tolist()
    blueprints = map(engine.blueprints.__getitem__, every)
    groups = grouped(
        every, zip(patterns.signatures(names, registry.patterns), blueprints, strict=True)
    )
    firsts = [registry.name_of[alike[0]] for alike in groups.values()]
    patterns.check_limits([*scopes, *patterns.from_file, *firsts])
    moves: dict[tuple[Blueprint, Settings], list[int]] = {}
    for name, ((_, old), alike) in zip(firsts, groups.items(), strict=True):
        if (settings := patterns.settings(name)) != old.settings:
            moves.setdefault((old, settings), []).extend(alike)
        if settings != old.settings or patterns.limits(name) != registry.patterns.limits(name):
            count += len(alike)
    changes = [_checked(registry, alike, new, force) for (_, new), alike in moves.items()]
    _check_room(registry, changes)
    for blueprint, adjusted, renewed, rewritten in changes:
        engine.adjust(adjusted, blueprint)
        _renew(engine, renewed, blueprint)
        engine.changed[adjusted] = registry.number
        registry.mark_rewritten(rewritten)
    registry.patterns = patterns
    return count


def _checked(registry: Registry, slots: list[int], settings: Settings, force: bool) -> _Change:
    """Plan the change for streams of one blueprint, or refuse it."""
    engine, slot = registry.engine, slots[0]  # a refusal names `slot`
    try:
        change = _planned(registry, slots, make_blueprint(engine.blueprints[slot].inputs, settings))
        held = engine.inventories(slot_array(change.renewed))[["rows", "buckets"]].tolist()
        for slot, (rows, buckets) in zip(change.renewed, held, strict=True):
            _check_settings(registry, slot, rows, buckets > 0, change.blueprint, force)
    except Refused as error:
        message = f"the settings were not changed: {shown(registry.name_of[slot])}: {error}"
        raise Refused(message, error.code, error.ways) from None
    return change


def _planned(registry: Registry, slots: list[int], blueprint: Blueprint) -> _Change:
    engine, present = registry.engine, registry.engine.blueprints[slots[0]]
    new, old = blueprint.settings, present.settings
    merged = [
        each for slot in slots if slot in registry.parts for each in registry.with_parts(slot)
    ]
    members = slot_array([*(slot for slot in slots if slot not in registry.parts), *merged])
    same_sums = (new.degree, new.half_life) == (old.degree, old.half_life)
    same_sums &= not _derives_anew(blueprint, present)
    is_finer = (
        new.keep >= old.keep and new.resolution <= old.resolution and new.retain >= old.retain
    )
    # A stream that folds nothing under either blueprint is restored the same under both, from
    # what is already stored, unless other rules would then screen the log.
    unfolded = engine.inventories(members)["buckets"] == 0
    unfolded &= (new.keep >= old.keep) | (engine.capacity[members] < new.keep)
    unfolded[len(members) - len(merged) :] = False  # these are only ever stored together
    stays = same_sums & (is_finer | unfolded)
    is_stored = stays & unfolded & ((new.missing, new.valid) == (old.missing, old.valid))
    return _Change(blueprint, *(members[each].tolist() for each in (stays, ~stays, ~is_stored)))


def _check_room(registry: Registry, changes: list[_Change]) -> None:
    """A bucket is far larger than a row, so even a smaller `keep` may take more memory."""
    engine, most, growth = registry.engine, 0, 0
    for change in changes:
        held = engine.inventories(slot_array(change.renewed))
        most += int((held["rows"] + 4).sum()) * size_bytes(change.blueprint.shape)
        growth -= int(held["bytes"].sum())
    if registry.room.fits(most):
        return
    for change in changes:
        for slot in change.renewed:
            with engine.temporary(_without_rules(change.blueprint)) as trial:
                _rebuild(engine, slot, trial)
                growth += engine.inventory(trial).bytes
    if not registry.room.fits(growth):
        message = f"the settings were not changed: they take {growth:,} more bytes, which is over"
        raise Refused(f"{message} memory_limit", "limit")


def _copy_rows(engine: Engine, slot: int, target: int) -> int:
    everything = engine.selections(slot_array([slot]), Span())
    return engine.copy_rows([slot], everything, slot_array([target]))


def _rebuild(engine: Engine, slot: int, target: int) -> None:
    if _derives_anew(engine.blueprints[target], engine.blueprints[slot]):
        _copy_rows(engine, slot, target)
        engine.skipped[target] += engine.skipped[slot]
    else:
        engine.absorb(target, engine.state(slot))


def _derives_anew(blueprint: Blueprint, present: Blueprint) -> bool:
    return blueprint.variables.content != present.variables.content


def _without_rules(blueprint: Blueprint) -> Blueprint:
    """`missing` and `valid` apply from now on, not to the rows that are here."""
    return make_blueprint(blueprint.inputs, blueprint.settings._replace(missing=(), valid=()))


def _renew(engine: Engine, slots: list[int], blueprint: Blueprint) -> None:
    """Rebuild streams that share a blueprint."""
    if slots and _derives_anew(blueprint, engine.blueprints[slots[0]]):
        for slot in slots:
            (target,) = engine.open(_without_rules(blueprint))
            _rebuild(engine, slot, target)
            engine.replace(slot, target)
            engine.adjust([slot], blueprint)
        return
    ends = engine.inventories(slot_array(slots))["bytes"].cumsum()  # which settles them
    for some in grouped(slots, (ends // _RENEWED_BYTES).tolist()).values():
        states = {slot: engine.settled_state(slot) for slot in some}
        engine.empty(some, blueprint)
        for slot in some:
            engine.absorb(slot, states.pop(slot))
        engine.settle(slot_array(some))


def _folded_otherwise(cause: str, code: str, name: str) -> Refused:
    text = "configure keep=all, so that settings can change; then drop it and feed it again"
    return advice(cause, [Way(text, {"configure": {"keep": "all"}, "stream": name})], code)


def _check_settings(
    registry: Registry, slot: int, rows: int, has_history: bool, blueprint: Blueprint, force: bool
) -> None:
    engine, name = registry.engine, registry.name_of[slot]
    present = engine.blueprints[slot]
    old, new = present.settings, blueprint.settings
    undefined = 0
    if _derives_anew(blueprint, present):
        if has_history:
            raise _folded_otherwise(f"its history was summed as {old.formula}", "terms", name)
        with engine.temporary(_without_rules(blueprint)) as trial:
            undefined = _copy_rows(engine, slot, trial)
    if has_history and new.degree > old.degree:
        cause = f"its history holds powers only up to degree {old.degree}"
        raise _folded_otherwise(cause, "degree", name)
    if has_history and new.half_life and new.half_life != old.half_life:
        raise _folded_otherwise("its history was not summed with that half_life", "half_life", name)
    is_higher = new.degree > old.degree and not _derives_anew(blueprint, present)
    if is_higher and not is_sound(engine.settled_state(slot), new.degree):
        raise Refused(f"at degree {new.degree} it has a term that is too large", "degree")
    if force:
        return
    if undefined:
        loss = f"{new.formula} is undefined for {undefined:,} of its rows, and discards them"
    elif new.keep < rows:
        loss = f"keep={new.keep} folds {rows - new.keep:,} of its rows into buckets"
    elif has_history and engine.count_buckets(slot, blueprint) < engine.count_buckets(
        slot, present
    ):
        loss = "that resolution and retain join some of its buckets"
    elif has_history and new.degree < old.degree:
        loss = "a lower degree discards the higher powers of its history"
    elif has_history and old.half_life and not new.half_life:
        loss = "unsetting half_life discards its fading sums"
    else:
        return
    way = asking({"force": True}, "use force to do it anyway")
    raise advice(f"{loss}, which cannot be undone", [way], "needs_force")
