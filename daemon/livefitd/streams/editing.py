"""Changes to what streams already hold: deleting a span, and applying new settings."""

from livefit.errors import Refused, shown
from livefit.values.times import time_text
from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.engine.face import Engine
from livefitd.engine.settings import Settings
from livefitd.engine.spans import Span
from livefitd.engine.state import is_sound
from livefitd.streams.registry import Registry
from livefitd.streams.settings import Patterns
from livefitd.streams.spans import edges_text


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
        raise Refused(
            f"{shown(name)} has a half_life, and its older samples are folded into its fading "
            f"sums; delete only from start={time_text(horizon + 1)} on, or let these fade",
            "span",
        )
    if omitted := max(each.omitted for each in selections.values()):
        raise Refused(
            f"{omitted:,} samples of {shown(name)} are summed in history buckets that straddle an "
            "edge of that span, and cannot be told apart; the nearest span that can be deleted is "
            f"{edges_text(*_between_buckets(engine, members, span)[:2])}",
            "span",
        )
    for slot, found in selections.items():
        engine.remove(slot, found)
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


def apply_patterns(registry: Registry, patterns: Patterns, scope: str, force: bool) -> int:
    """Give the streams that match `scope` their settings under `patterns`: all of them or none.

    Only one stream at a time is held twice. Returns how many changed.
    """
    engine, changes = registry.engine, dict[int, Blueprint]()
    names, slots = registry.match(scope)
    for name, slot in zip(names, slots.tolist(), strict=True):
        old, settings = engine.blueprints[slot], patterns.settings(name)
        if settings == old.settings:
            continue
        try:
            changes[slot] = make_blueprint(old.inputs, settings)
            if not _leaves_as_is(settings, old.settings):
                for member in registry.with_parts(slot):
                    _check_settings(engine, member, changes[slot], force)
        except Refused as error:
            message = f"the settings were not changed: {shown(name)}: {error}"
            raise Refused(message, error.code) from None
    for slot, blueprint in changes.items():
        for member in registry.with_parts(slot):
            _change_settings(engine, member, blueprint)
    registry.patterns = patterns
    registry.mark_rewritten([member for slot in changes for member in registry.with_parts(slot)])
    return len(changes)


def _leaves_as_is(new: Settings, old: Settings) -> bool:
    """Whether the rows and buckets that were made under `old` suit `new`."""
    is_finer = (
        new.keep >= old.keep and new.resolution <= old.resolution and new.retain >= old.retain
    )
    return is_finer and (new.degree, new.half_life) == (old.degree, old.half_life)


def _change_settings(engine: Engine, slot: int, blueprint: Blueprint) -> None:
    if _leaves_as_is(blueprint.settings, engine.blueprints[slot].settings):
        engine.adjust(slot, blueprint)
    else:
        state = engine.state(slot)
        engine.replace(slot, *engine.open(blueprint))
        engine.absorb(slot, state)


def _check_settings(engine: Engine, slot: int, blueprint: Blueprint, force: bool) -> None:
    present, before = engine.blueprints[slot], engine.inventory(slot)
    old, new = present.settings, blueprint.settings
    has_history = before.buckets > 0
    if has_history and new.degree > old.degree:
        raise Refused(
            f"its history holds powers only up to degree {old.degree}; drop it, or use a new name",
            "degree",
        )
    if has_history and new.half_life and new.half_life != old.half_life:
        raise Refused(
            "its history was not summed with that half_life; drop it, or use a new name",
            "half_life",
        )
    if new.degree > old.degree and not is_sound(engine.state(slot), new.degree):
        raise Refused(f"at degree {new.degree} it has a term that is too large", "degree")
    if force:
        return
    if new.keep < before.rows:
        loss = f"keep={new.keep} folds {before.rows - new.keep:,} of its rows into buckets"
    elif engine.count_cells(slot, blueprint) < engine.count_cells(slot, present):
        loss = "that resolution and retain join some of its buckets"
    elif has_history and new.degree < old.degree:
        loss = "a lower degree discards the higher powers of its history"
    elif has_history and old.half_life and not new.half_life:
        loss = "unsetting half_life discards its fading sums"
    else:
        return
    raise Refused(f"{loss}, which cannot be undone; use force to do it anyway", "needs_force")
