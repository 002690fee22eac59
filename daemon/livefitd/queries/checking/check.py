"""Judges a fleet against its limits: the worst state that any limit finds, and the reasons."""

from typing import Any, NamedTuple

import numpy as np

from livefit.results.outlook import Side
from livefitd.engine.spans import OPEN_END, PAST_KEEP, Span
from livefitd.queries.checking.drift import drift
from livefitd.queries.checking.findings import (
    NOT_JUDGED,
    OK,
    STATES,
    UNKNOWN,
    Findings,
    Fleet,
)
from livefitd.queries.checking.levels import Level, approach
from livefitd.queries.checking.ranking import joined, urgency
from livefitd.queries.checking.silence import silence
from livefitd.queries.checking.slopes import SlopeLimits, slopes
from livefitd.queries.columns import Labelled, WireColumn
from livefitd.queries.forecast import project
from livefitd.stats.choices import Choices
from livefitd.streams.grouping import grouped
from livefitd.streams.registry import Matches, Registry
from livefitd.streams.spans import ZonedSpan
from livefitd.streams.stream_limits import with_baseline_in

_NEWEST_READINGS = 64
_SIDES: tuple[Side, Side] = ("floor", "ceiling")


class Asked(NamedTuple):
    """What a request adds to the stored limits."""

    outranking: dict[str, Any]
    """Fields of `Limits`."""
    crossing: float | None
    side: Side | None
    warn_age: int | None
    slope: SlopeLimits | None
    choices: Choices
    only_limited: bool
    """Whether to leave out the streams that have no stored limit."""
    has_reasons: bool
    has_sketch: bool


def check_columns(
    registry: Registry, matches: Matches, span: ZonedSpan, asked: Asked, limit: int, now: int
) -> dict[str, WireColumn]:
    """Worst first, and then those with the least time left."""
    if not matches.names or not (span.is_local or "baseline" in asked.outranking):
        return _judged(registry, matches, span.written, asked, limit, now)
    tables = []
    for zone, some in _by_zone(registry, matches).items():
        outranking = with_baseline_in(asked.choices.tz or zone, asked.outranking)
        there = asked._replace(outranking=outranking)
        tables.append(_judged(registry, some, span.in_zone(zone), there, limit, now))
    return tables[0] if len(tables) == 1 else joined(tables, limit)


def _by_zone(registry: Registry, matches: Matches) -> dict[str, Matches]:
    zones = (registry.engine.blueprints[slot].settings.tz for slot in matches.slots.tolist())
    return {
        zone: Matches([matches.names[at] for at in places], matches.slots[places], {})
        for zone, places in grouped(range(len(matches.names)), zones).items()
    }


def _judged(
    registry: Registry, matches: Matches, span: Span, asked: Asked, limit: int, now: int
) -> dict[str, WireColumn]:
    names, slots, (stored, which) = matches.names, matches.slots, registry.limits_of(matches)
    if asked.only_limited:
        kept = np.flatnonzero(np.array([each.is_any() for each in stored], bool)[which])
        names, slots, which = [names[at] for at in kept.tolist()], slots[kept], which[kept]
    replaced = [] if asked.crossing is None else [asked.side] if asked.side else _SIDES
    outranking: dict[Any, Any] = dict.fromkeys(replaced) | asked.outranking
    limits = [each._replace(**outranking) for each in stored] if outranking else stored
    selections, made = project(registry, slots, span, asked.choices.level)
    made["n"][selections["refusal"] == PAST_KEEP] = 0
    newest = registry.engine.newest(slots, selections, _NEWEST_READINGS)
    fleet = Fleet(registry, slots, limits, which, span, now, newest)
    silent, age = silence(fleet, selections["newest"], asked.warn_age)
    blank = np.full(len(slots), np.nan)
    figures = {"value": np.where(made["n"] > 0, made["value"], np.nan), "remaining": blank}
    figures |= {"left": blank, "age": age, "bias": blank, "slope": blank}
    figures["spacing"] = np.where(made["n"] > 0, made["spacing"], np.nan)
    found = [_contradictions(fleet, stored)]
    if asked.slope:
        findings, figures["slope"] = slopes(fleet, asked.slope, asked.choices)
        found.append(findings)
    levels = [Level(fleet.limit(side), side, False) for side in _SIDES]
    levels += [Level(np.full_like(blank, asked.crossing, float), asked.side, True)]
    for findings, remaining, left in (
        approach(fleet, made, level) for level in levels if not np.isnan(level.y).all()
    ):
        figures["remaining"] = np.fmin(figures["remaining"], remaining)
        figures["left"] = np.fmin(figures["left"], left)
        found.append(findings)
    if outranking.keys() & {"warn_within", "crit_within"}:
        has_none = np.isnan([level.y for level in levels]).all(axis=0)
        found.append(_idle(has_none, "a time limit needs a floor, a ceiling or --crossing"))
    if outranking.keys() & {"recent", "tolerance"}:
        has_none = np.array([each.baseline is None for each in limits], bool)[which]
        found.append(_idle(has_none, "recent and tolerance need a baseline"))
    if any(each.baseline for each in limits):
        findings, figures["bias"] = drift(fleet)
        found.append(findings)
    found.append(silent)
    states = np.array([each.state for each in found])
    worst, nearly = states.min(axis=0), np.min([each.nearly for each in found], axis=0)
    order = np.lexsort([urgency(figures["remaining"]), worst.clip(max=OK)])[:limit]
    units = tuple(each.unit for each in limits)
    columns: dict[str, WireColumn] = {
        "stream": [names[at] for at in order.tolist()],
        "state": _labelled(worst[order]),
        **({"reason": _reasons(found, states, order.tolist())} if asked.has_reasons else {}),
        **{name: values[order] for name, values in figures.items()},
        "unit": Labelled(which[order], units),
        "nearly": _labelled(np.minimum(nearly, worst)[order]),
        "limited": worst[order] != NOT_JUDGED,
    }
    return columns | {"sketch": _sketches(fleet, order)} if asked.has_sketch else columns


def _sketches(fleet: Fleet, shown: Any) -> list[list[float | None]]:
    """They ignore the start of the span, so that a run's picture shows the refill before it."""
    engine, slots, end = fleet.registry.engine, fleet.slots[shown], fleet.span.end
    means = engine.sketches(slots, engine.selections(slots, Span(end=end, whole=end == OPEN_END)))
    return list(np.where(np.isfinite(means), means, np.array(None)).tolist())


def _labelled(states: Any) -> Labelled:
    return Labelled(states.clip(max=OK).astype(np.int8), STATES)


def _reasons(found: list[Findings], states: Any, shown: list[int]) -> list[str]:
    """Each stream's findings, the worst first."""
    words, counts = [each.words for each in found], (states != NOT_JUDGED).sum(axis=0).tolist()
    ranks = np.argsort(states, axis=0, kind="stable").T.tolist()
    return [
        "; ".join([words[kind](at) for kind in ranks[at][: counts[at]]]) or "no limits are set"
        for at in shown
    ]


def _contradictions(fleet: Fleet, stored: list[Any]) -> Findings:
    """Patterns that are each sound may still clash on a stream that came after them."""
    texts = [
        before.contradiction() and after.contradiction()
        for before, after in zip(stored, fleet.limits, strict=True)
    ]
    state = np.array([UNKNOWN if text else NOT_JUDGED for text in texts], int)[fleet.which]
    return Findings(state, state, lambda at: f"its limits clash: {texts[fleet.which[at]]}")


def _idle(streams: Any, why: str) -> Findings:
    """For a limit in the request that has nothing to work on."""
    state = np.where(streams, UNKNOWN, NOT_JUDGED)
    return Findings(state, state, lambda _: why)
