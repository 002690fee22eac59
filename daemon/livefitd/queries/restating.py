"""Fits that a stream's sums cannot give, of other terms or a higher degree, from its kept rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import structs

from livefit.values import limits
from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.engine.face import Engine, Fitted, Slots, slot_array
from livefitd.engine.spans import ANSWERED, NEEDS_ROWS, Selection, Span
from livefitd.stats.choices import Choices, Plan, make_plan, wanted_by
from livefitd.stats.estimate import REFUSED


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
    plan = make_plan(choices, summed.variables, summed.settings.degree, blueprint.input_rules)
    return Route(plan, on_rows, tuple(needing))


class Copy(NamedTuple):
    """A passing stream that holds the rows which a span selects in another."""

    slot: int
    span: Span
    original: Selection

    def as_original(self, found: Selection) -> Selection:
        """What a fit of the copy found, as it bears on the original."""
        original = self.original
        if original.refusal != ANSWERED:
            return original
        skipped = original.skipped + found.skipped
        return structs.replace(found, newest=original.newest, skipped=skipped)


@contextmanager
def restated(engine: Engine, slot: int, span: Span, blueprint: Blueprint) -> Iterator[Copy]:
    """The copy is empty if the span does not lie in kept rows."""
    found = engine.select(slot, span._replace(whole=False))
    if found.stop_bucket > found.first_bucket or found.omitted:
        found.refusal = NEEDS_ROWS
    with engine.temporary(blueprint) as copy:
        if found.refusal == ANSWERED:
            engine.copy_rows(slot, found, copy)
        yield Copy(copy, Span(whole=span.whole), found)


def fit_restated(
    engine: Engine, slots: Slots, span: Span, plan: Plan, blueprint: Blueprint
) -> Fitted:
    each = []
    for slot in slots.tolist():
        with restated(engine, slot, span, blueprint) as copy:
            each.append(fitted := engine.fit_many(slot_array([copy.slot]), copy.span, plan))
            found = copy.as_original(Selection(*fitted.selections.item()))
        fitted.selections[0] = structs.astuple(found)
        if found.refusal != ANSWERED:
            fitted.results["status"] = REFUSED
    return Fitted(*map(np.concatenate, zip(*each, strict=True)))
