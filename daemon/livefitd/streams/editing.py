"""Changes to what streams already hold: deleting a span, and applying new settings."""

import numpy as np

from livefit.errors import Refused, shown
from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.engine.face import Engine, slot_array
from livefitd.engine.spans import Span
from livefitd.engine.state import is_sound
from livefitd.stats.sums import size_bytes
from livefitd.streams.advice import Way, advice, asking, edges
from livefitd.streams.registry import Registry
from livefitd.streams.settings import Patterns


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
            _renew(engine, slot, engine.blueprints[slot])  # which frees the room that they took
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

    Only one stream at a time is held twice. Returns how many changed.
    """
    engine, changes = registry.engine, dict[int, Blueprint]()
    matches, relimited = list(map(registry.match, scopes)), set[int]()
    patterns.check_limits(
        [*scopes, *patterns.from_file, *(n for each in matches for n in each.names)]
    )
    for name, slot in (pair for n, s, _ in matches for pair in zip(n, s.tolist(), strict=True)):
        old, settings = engine.blueprints[slot], patterns.settings(name)
        if patterns.limits(name) != registry.patterns.limits(name):
            relimited.add(slot)
        if settings == old.settings:
            continue
        try:
            changes[slot] = make_blueprint(old.inputs, settings)
            if not _leaves_as_is(changes[slot], old):
                for member in registry.with_parts(slot):
                    _check_settings(registry, member, changes[slot], force)
        except Refused as error:
            message = f"the settings were not changed: {shown(name)}: {error}"
            raise Refused(message, error.code, error.ways) from None
    _check_room(registry, changes)
    for slot, blueprint in changes.items():
        for member in registry.with_parts(slot):
            _change_settings(engine, member, blueprint)
    registry.patterns = patterns
    registry.mark_rewritten([member for slot in changes for member in registry.with_parts(slot)])
    return len(relimited | changes.keys())


def _check_room(registry: Registry, changes: dict[int, Blueprint]) -> None:
    """A bucket is far larger than a row, so even a smaller `keep` may take more memory."""
    engine = registry.engine
    rebuilt = {
        member: blueprint
        for slot, blueprint in changes.items()
        if not _leaves_as_is(blueprint, engine.blueprints[slot])
        for member in registry.with_parts(slot)
    }
    held = engine.inventories(slot_array(list(rebuilt)))
    sizes = [size_bytes(blueprint.shape) for blueprint in rebuilt.values()]
    if registry.room.fits(int((held["rows"] + 4) @ np.array(sizes, np.int64))):
        return
    growth = -int(held["bytes"].sum())
    for slot, blueprint in rebuilt.items():
        with engine.temporary(_without_rules(blueprint)) as trial:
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


def _leaves_as_is(blueprint: Blueprint, present: Blueprint) -> bool:
    """Whether the rows and buckets that were made under the present blueprint suit the new."""
    new, old = blueprint.settings, present.settings
    is_finer = (
        new.keep >= old.keep and new.resolution <= old.resolution and new.retain >= old.retain
    )
    same_sums = (new.degree, new.half_life) == (old.degree, old.half_life)
    return is_finer and same_sums and not _derives_anew(blueprint, present)


def _derives_anew(blueprint: Blueprint, present: Blueprint) -> bool:
    return blueprint.variables.content != present.variables.content


def _without_rules(blueprint: Blueprint) -> Blueprint:
    """`missing` and `valid` apply from now on, not to the rows that are here."""
    return make_blueprint(blueprint.inputs, blueprint.settings._replace(missing=(), valid=()))


def _change_settings(engine: Engine, slot: int, blueprint: Blueprint) -> None:
    if _leaves_as_is(blueprint, engine.blueprints[slot]):
        engine.adjust(slot, blueprint)
    else:
        _renew(engine, slot, blueprint)


def _renew(engine: Engine, slot: int, blueprint: Blueprint) -> None:
    (target,) = engine.open(_without_rules(blueprint))
    _rebuild(engine, slot, target)
    engine.replace(slot, target)
    engine.adjust(slot, blueprint)


def _folded_otherwise(cause: str, code: str, name: str) -> Refused:
    text = "configure keep=all, so that settings can change; then drop it and feed it again"
    return advice(cause, [Way(text, {"configure": {"keep": "all"}, "stream": name})], code)


def _check_settings(registry: Registry, slot: int, blueprint: Blueprint, force: bool) -> None:
    engine, name = registry.engine, registry.name_of[slot]
    present, before = engine.blueprints[slot], engine.inventory(slot)
    old, new = present.settings, blueprint.settings
    has_history = before.buckets > 0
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
    if is_higher and not is_sound(engine.state(slot), new.degree):
        raise Refused(f"at degree {new.degree} it has a term that is too large", "degree")
    if force:
        return
    if undefined:
        loss = f"{new.formula} is undefined for {undefined:,} of its rows, and discards them"
    elif new.keep < before.rows:
        loss = f"keep={new.keep} folds {before.rows - new.keep:,} of its rows into buckets"
    elif engine.count_cells(slot, blueprint) < engine.count_cells(slot, present):
        loss = "that resolution and retain join some of its buckets"
    elif has_history and new.degree < old.degree:
        loss = "a lower degree discards the higher powers of its history"
    elif has_history and old.half_life and not new.half_life:
        loss = "unsetting half_life discards its fading sums"
    else:
        return
    way = asking({"force": True}, "use force to do it anyway")
    raise advice(f"{loss}, which cannot be undone", [way], "needs_force")
