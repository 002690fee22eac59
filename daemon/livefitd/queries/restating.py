"""Fits that a stream's sums cannot give, of other terms or a higher degree, from its kept rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from livefit.values import limits
from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.engine.face import Engine, Fitted, Slots, slot_array
from livefitd.engine.spans import ANSWERED, NEEDS_ROWS, Span
from livefitd.stats.choices import Choices, Plan, make_plan, wanted_by
from livefitd.stats.estimate import REFUSED

_ROWS_AT_ONCE = 1 << 15  # so that the copies take little memory, and stay in cache
_ROWS_OF_A_STREAM = 100  # an empty copy may take as much


class Route(NamedTuple):
    plan: Plan
    on_rows: Blueprint | None
    """Under which the rows are summed afresh, if they must be."""
    needing: tuple[str, ...]
    """The options that need every sample as a row."""


@lru_cache(maxsize=1024)
def route_for(blueprint: Blueprint, choices: Choices) -> Route:
    held, settings, on_rows = blueprint.variables, blueprint.settings, None
    if choices.errors is None and settings.errors:
        choices = structs.replace(choices, errors=settings.errors)
    wanted, degree = wanted_by(choices, held, settings.degree)
    needing = [name for name in ("robust", "quantile") if getattr(choices, name)]
    if not held.include(wanted):
        needing += [name for name in ("terms", "target", "tz") if getattr(choices, name)]
    if degree > settings.degree:
        needing.append("degree")
    if degree > settings.degree or not held.include(wanted):
        unruled = settings._replace(keep=limits.KEEP_ROWS, degree=degree, missing=(), valid=())
        on_rows = make_blueprint(held.inputs, unruled._replace(**wanted.formula._asdict()))
    summed = on_rows or blueprint
    plan = make_plan(choices, summed.variables, summed.settings.degree, blueprint.column_rules)
    return Route(plan, on_rows, tuple(needing))


class Copies(NamedTuple):
    """Passing streams that hold the rows which a span selects in others."""

    slots: Slots
    span: Span
    originals: NDArray[Any]

    def as_originals(self, selections: NDArray[Any]) -> NDArray[Any]:
        """What fits of the copies found, as it bears on the originals."""
        selections["skipped"] += self.originals["skipped"]
        selections["newest"] = self.originals["newest"]
        return np.where(self.originals["refusal"] == ANSWERED, selections, self.originals)


@contextmanager
def restated(engine: Engine, slots: Slots, span: Span, blueprint: Blueprint) -> Iterator[Copies]:
    """A copy is empty if the span does not lie in kept rows."""
    found = engine.selections(slots, span._replace(whole=False))
    found["refusal"][(found["stop_bucket"] > found["first_bucket"]) | (found["omitted"] > 0)] = (
        NEEDS_ROWS
    )
    taken, copies = found.copy(), engine.open(blueprint, len(slots))
    taken["stop_row"] = np.where(
        found["refusal"] == ANSWERED, found["stop_row"], found["first_row"]
    )
    try:
        engine.copy_rows(slots.tolist(), taken, slot_array(copies))
        yield Copies(slot_array(copies), Span(whole=span.whole), found)
    finally:
        engine.close(copies)


def in_batches(engine: Engine, slots: Slots) -> list[NDArray[np.intp]]:
    """The positions of streams that can be copied together."""
    shares = np.cumsum(engine.inventories(slots)["rows"] + _ROWS_OF_A_STREAM) // _ROWS_AT_ONCE
    return np.split(np.arange(len(slots)), np.flatnonzero(np.diff(shares)) + 1)


def fit_restated(
    engine: Engine, slots: Slots, span: Span, plan: Plan, blueprint: Blueprint
) -> Fitted:
    each = []
    for some in in_batches(engine, slots):
        with restated(engine, slots[some], span, blueprint) as copies:
            selections, results, details = engine.fit_many(copies.slots, copies.span, plan)
        selections = copies.as_originals(selections)
        results["status"][selections["refusal"] != ANSWERED] = REFUSED
        each.append((selections, results, details))
    return Fitted(*map(np.concatenate, zip(*each, strict=True)))
