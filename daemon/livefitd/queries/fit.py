"""Fits of streams, one or many, as the fields of `Fit`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.errors import Refused
from livefit.values.times import to_seconds
from livefitd.engine.face import Fitted, Slots
from livefitd.engine.spans import Selection, Span
from livefitd.stats.choices import Choices, Plan, make_plan
from livefitd.stats.estimate import REFUSED, Result
from livefitd.stats.inference import describe
from livefitd.stats.sums import NO_TIME
from livefitd.streams.registry import Registry
from livefitd.streams.spans import refusal

_LISTED_OUTLIERS = 1000
_STREAMS_AT_ONCE = 4096


def fit_one(
    registry: Registry, slot: int, name: str, span: Span, choices: Choices, now: int
) -> dict[str, Any]:
    blueprint = registry.engine.blueprints[slot]
    plan = make_plan(choices, blueprint.inputs, blueprint.settings.degree)
    found, result, details, weights = registry.engine.fit(slot, span, plan)
    if result.status == REFUSED:
        raise refusal(registry, slot, span, found, choices.robust)
    fields = fit_fields(name, plan, found, result, details, now)
    if weights is not None and fields["model"]:
        rows = registry.engine.rows(slot, found)
        shares = weights / rows.weight
        worst = np.argsort(shares, kind="stable")[: min(found.discounted, _LISTED_OUTLIERS)]
        outliers = {
            "time": to_seconds(rows.time[worst]),
            "y": rows.y[worst],
            "weight": shares[worst],
        }
        fields["outliers"] = {name: values.tolist() for name, values in outliers.items()}
    return fields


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


def fit_by_shape(
    registry: Registry,
    slots: Slots,
    span: Span,
    choices: Choices,
    *,
    insist: bool = True,
    trends_do: bool = False,
) -> Iterator[tuple[NDArray[np.intp], Plan, Fitted]]:
    """For each group of streams of one shape: their positions in `slots`, and their fits.

    Streams that the choices do not suit are left out, and those that cannot answer the span are
    marked. If that leaves none and the caller insists, the first refusal is raised at the end.
    With `trends_do`, any trend counts as an answer.
    """
    engine, first_refusal, answered = registry.engine, None, False
    for positions in _groups(engine.family[slots] ^ engine.shape[slots]):
        first = int(slots[positions[0]])
        blueprint = engine.blueprints[first]
        try:
            plan = make_plan(choices, blueprint.inputs, blueprint.settings.degree)
        except Refused as error:
            first_refusal = first_refusal or error
            continue
        fitted = engine.fit_many(slots[positions], span, plan)
        answered = (
            answered
            or (trends_do and plan.trend)
            or bool((fitted.results["status"] != REFUSED).any())
        )
        if not answered and first_refusal is None:
            found = Selection(*fitted.selections.item(0))
            first_refusal = refusal(registry, first, span, found, choices.robust)
        yield positions, plan, fitted
    if insist and first_refusal and not answered:
        raise first_refusal


def _groups(keys: NDArray[np.int64]) -> Iterator[NDArray[np.intp]]:
    """The positions of equal keys, few enough at a time that their results stay in cache."""
    order = np.argsort(keys, kind="stable")
    for same in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        for at in range(0, len(same), _STREAMS_AT_ONCE):
            yield same[at : at + _STREAMS_AT_ONCE]
