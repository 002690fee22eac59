"""Fits of streams, one or many, as the fields of `Fit`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from livefit.errors import Refused
from livefit.values.floats import Floats
from livefit.values.times import to_seconds
from livefitd.engine.face import Engine, Fitted, Slots, slot_array
from livefitd.engine.spans import Selection, Span
from livefitd.queries.restating import fit_restated, restated, route_for
from livefitd.stats.choices import Choices, Plan
from livefitd.stats.estimate import REFUSED, Result
from livefitd.stats.inference import describe
from livefitd.stats.sums import NO_TIME
from livefitd.streams.advice import refusal
from livefitd.streams.registry import Registry
from livefitd.streams.spans import ZonedSpan

_LISTED_OUTLIERS = 1000
_STREAMS_AT_ONCE = 4096


def fit_one(
    registry: Registry, slot: int, name: str, span: Span, choices: Choices, now: int
) -> dict[str, Any]:
    engine = registry.engine
    plan, on_rows, needing = route_for(engine.blueprints[slot], choices)
    if on_rows is None:
        found, result, details, weights = engine.fit(slot, span, plan)
        outliers = weights is not None and _outliers(engine, slot, found, weights)
    else:
        with restated(engine, slot_array([slot]), span, on_rows) as copies:
            copy = int(copies.slots[0])
            found, result, details, weights = engine.fit(copy, copies.span, plan)
            outliers = weights is not None and _outliers(engine, copy, found, weights)
        selections = np.array([structs.astuple(found)], copies.originals.dtype)
        found = Selection(*copies.as_originals(selections).item())
    if found.refusal:
        raise refusal(registry, slot, span, found, needing)
    fields = fit_fields(name, plan, found, result, details, now)
    if unit := registry.patterns.limits(name).unit:
        fields["unit"] = unit
    return fields | {"outliers": outliers} if outliers and fields["model"] else fields


def _outliers(engine: Engine, slot: int, found: Selection, weights: Floats) -> dict[str, Any]:
    rows = engine.rows(slot, found)
    shares = weights[: len(rows.y)] / rows.weight
    worst = np.argsort(shares, kind="stable")[: min(found.discounted, _LISTED_OUTLIERS)]
    columns = {"time": to_seconds(rows.time[worst]), "y": rows.y[worst], "weight": shares[worst]}
    return {name: values.tolist() for name, values in columns.items()}


def fit_fields(
    name: str, plan: Plan, found: Selection, result: Result, details: list[float], now: int
) -> dict[str, Any]:
    fields = describe(plan, result, details)
    fields["stream"], fields["queried"] = name, now / 1e9
    fields["omitted"], fields["skipped"] = found.omitted + found.unset, found.skipped
    if found.unset:
        fields["unset"], fields["unset_start"] = found.unset, found.oldest / 10**9
    fields["age"] = None if found.newest == NO_TIME else (now - found.newest) / 1e9
    if plan.choices.robust:
        fields["discounted"] = found.discounted
    return fields


def fit_by_kind(
    registry: Registry,
    slots: Slots,
    asked: ZonedSpan,
    choices: Choices,
    *,
    insist: bool = True,
    trends_do: bool = False,
) -> Iterator[tuple[NDArray[np.intp], Plan, Fitted]]:
    """For each group of streams of one kind: their positions in `slots`, and their fits.

    Streams that the choices do not suit are left out, and those that cannot answer the span are
    marked. If that leaves none and the caller insists, the first refusal is raised at the end.
    With `trends_do`, any trend counts as an answer.
    """
    engine, first_refusal, answered = registry.engine, None, False
    for positions in groups_of(engine.kind[slots]):
        first = int(slots[positions[0]])
        blueprint, span = engine.blueprints[first], asked.on(engine, first)
        try:
            plan, on_rows, needing = route_for(blueprint, choices)
        except Refused as error:
            first_refusal = first_refusal or error
            continue
        if on_rows is None:
            fitted = engine.fit_many(slots[positions], span, plan)
        else:
            fitted = fit_restated(engine, slots[positions], span, plan, on_rows)
        answered = (
            answered
            or (trends_do and not blueprint.inputs)
            or bool((fitted.results["status"] != REFUSED).any())
        )
        if not answered and first_refusal is None:
            found = Selection(*fitted.selections.item(0))
            first_refusal = refusal(registry, first, span, found, needing)
        yield positions, plan, fitted
    if insist and first_refusal and not answered:
        raise first_refusal


def groups_of(keys: NDArray[np.int64]) -> Iterator[NDArray[np.intp]]:
    """The positions of equal keys, few enough at a time that their results stay in cache."""
    order = np.argsort(keys, kind="stable")
    for same in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        for at in range(0, len(same), _STREAMS_AT_ONCE):
            yield same[at : at + _STREAMS_AT_ONCE]
