"""For watchers: which streams have changed, and their whole fits."""

from typing import Any

import numpy as np

from livefitd.engine.spans import Selection, Span
from livefitd.queries.fit import fit_by_kind, fit_fields
from livefitd.stats.choices import Choices
from livefitd.stats.estimate import Result
from livefitd.streams.registry import Matches, Registry


def changed_since(
    registry: Registry, matches: Matches, number: int, old_start: int, start: int
) -> Matches:
    """Those touched from change `number` on, or whose samples slipped out of a moving span."""
    engine, edges = registry.engine, ["first_row", "first_bucket", "omitted"]
    changed = engine.changed[matches.slots] >= min(number, registry.number)
    if old_start < start:
        before, after = (engine.selections(matches.slots, Span(at)) for at in (old_start, start))
        changed |= before[edges] != after[edges]
    positions = np.flatnonzero(changed)
    return Matches([matches.names[at] for at in positions.tolist()], matches.slots[positions])


def each_fit(
    registry: Registry, matches: Matches, span: Span, choices: Choices, now: int, insist: bool
) -> list[dict[str, Any]]:
    """The fits in order of name. One whose span cannot be answered has the status "refused"."""
    fits = {}
    for positions, plan, fitted in fit_by_kind(
        registry, matches.slots, span, choices, insist=insist
    ):
        rows = zip(fitted.selections.tolist(), fitted.results.tolist(), fitted.details, strict=True)
        for at, (found, result, details) in zip(positions.tolist(), rows, strict=True):
            numbers = Selection(*found), Result(*result), details.ravel().tolist()
            fits[at] = fit_fields(matches.names[at], plan, *numbers, now)
            if unit := registry.patterns.limits(matches.names[at]).unit:
                fits[at]["unit"] = unit
    return [fits[at] for at in sorted(fits)]
