"""ChangeHandlers to what streams already hold: deleting a span, and applying new settings."""

from livefit.errors import Refused, shown
from livefit.values.times import time_text
from livefitd.engine.blueprint import make_blueprint
from livefitd.engine.face import Engine
from livefitd.engine.settings import Settings
from livefitd.engine.spans import Span
from livefitd.engine.state import is_sound
from livefitd.streams.registry import Registry
from livefitd.streams.settings import Patterns
from livefitd.streams.spans import wider_span


def delete(registry: Registry, name: str, span: Span) -> int:
    """Remove every sample in the span and none outside it, or refuse. Returns how many."""
    engine, members = registry.engine, registry.with_parts(registry.find(name))
    whole, before = engine.select(members[0], span), engine.inventory(members[0]).n
    selections = {slot: engine.select(slot, Span(whole.start, whole.end)) for slot in members}
    for slot, found in selections.items():
        if found.omitted:
            raise Refused(
                f"{found.omitted:,} samples of {shown(name)} are summed in history buckets that "
                "straddle an edge of that span, and cannot be told apart; the nearest span that "
                f"can be deleted is {wider_span(found)}",
                "span",
            )
        if engine.blueprints[slot].settings.half_life and found.stop_bucket > found.first_bucket:
            horizon = time_text(engine.inventory(slot).horizon)
            raise Refused(
                f"{shown(name)} has a half_life, and its samples up to {horizon} are folded into "
                "its fading sums; delete only later ones, or let these fade",
                "span",
            )
    for slot, found in selections.items():
        engine.remove(slot, found)
    registry.mark_rewritten(members)
    return before - engine.inventory(members[0]).n


def apply_patterns(registry: Registry, patterns: Patterns, scope: str, force: bool) -> int:
    """Give the streams that match `scope` their settings under `patterns`: all of them or none.

    Each is rebuilt beside the original, which shows what the change would cost. Returns how many.
    """
    engine, rebuilt, ruled, changed = registry.engine, {}, {}, 0
    try:
        for name, slot in zip(*registry.match(scope), strict=True):
            old, settings = engine.blueprints[slot], patterns.settings(name)
            if settings != old.settings:
                changed += 1
                try:
                    blueprint = make_blueprint(old.inputs, settings)
                    for member in registry.with_parts(int(slot)):
                        if _only_rules_differ(settings, old.settings):
                            ruled[member] = blueprint
                        else:
                            (rebuilt[member],) = engine.open(blueprint)
                            _rebuild(engine, member, rebuilt[member], force)
                except Refused as error:
                    raise Refused(
                        f"the settings were not changed: {shown(name)}: {error}", error.code
                    ) from None
    except BaseException:
        engine.close(list(rebuilt.values()))
        raise
    for slot, replacement in rebuilt.items():
        engine.replace(slot, replacement)
    for slot, blueprint in ruled.items():
        engine.set_rules(slot, blueprint)
    registry.patterns = patterns
    registry.mark_rewritten([*rebuilt, *ruled])
    return changed


def _only_rules_differ(new: Settings, old: Settings) -> bool:
    return new._replace(missing=old.missing, valid=old.valid) == old


def _rebuild(engine: Engine, slot: int, target: int, force: bool) -> None:
    old = engine.blueprints[slot].settings
    new = engine.blueprints[target].settings
    state, before = engine.state(slot), engine.inventory(slot)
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
    if new.degree > old.degree and not is_sound(state, new.degree):
        raise Refused(f"at degree {new.degree} it has a term that is too large", "degree")
    engine.absorb(target, state)
    after = engine.inventory(target)
    if after.rows < before.rows:
        loss = f"keep={new.keep} folds {before.rows - after.rows:,} of its rows into buckets"
    elif after.buckets < before.buckets:
        loss = "that resolution and retain join some of its buckets"
    elif has_history and new.degree < old.degree:
        loss = "a lower degree discards the higher powers of its history"
    elif has_history and old.half_life and not new.half_life:
        loss = "unsetting half_life discards its fading sums"
    else:
        return
    if not force:
        raise Refused(f"{loss}, which cannot be undone; use force to do it anyway", "needs_force")
