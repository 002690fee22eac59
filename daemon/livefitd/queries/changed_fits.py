"""For watchers: which streams have changed, and their whole fits."""

from typing import Any

import numpy as np

from livefitd.queries.fit import answer_many, fit_fields
from livefitd.stats.choices import Choices
from livefitd.streams.registry import Matches, Registry
from livefitd.streams.spans import Extent, select


def changed_since(
    registry: Registry, matches: Matches, number: int, old_start: int, start: int
) -> Matches:
    """Those touched from change `number` on, or whose samples slipped out of a moving span."""
    changed = registry.engine.headers["changed"][matches.slots] >= min(number, registry.number)
    if old_start < start:
        edges = ["first_row", "first_bucket", "omitted"]
        before, after = (
            select(registry.engine, matches.slots, Extent(at)).array[edges]
            for at in (old_start, start)
        )
        changed |= before != after
    positions = np.flatnonzero(changed)
    return Matches([matches.names[at] for at in positions.tolist()], matches.slots[positions])


def each_fit(
    registry: Registry, matches: Matches, extent: Extent, choices: Choices, now: int, insist: bool
) -> list[dict[str, Any]]:
    """In order of name. A stream that cannot answer the span has the status "refused"."""
    fits = {}
    for positions, plan, selections, results, details in answer_many(
        registry, matches.slots, extent, choices, insist=insist
    ):
        rows = zip(selections.tolist(), results.tolist(), details, strict=True)
        for at, (selection, result, detail) in zip(positions.tolist(), rows, strict=True):
            fits[at] = fit_fields(
                matches.names[at], plan, selection, result, detail.ravel().tolist(), now
            )
    return [fits[at] for at in sorted(fits)]
