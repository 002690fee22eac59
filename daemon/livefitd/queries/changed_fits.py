"""For watchers: which streams have changed, and their whole fits."""

from operator import itemgetter
from typing import Any

import numpy as np

from livefitd.engine.spans import Span
from livefitd.queries.fit import fit_by_kind
from livefitd.queries.stencils import Described
from livefitd.stats.choices import Choices
from livefitd.streams.registry import Matches, Registry
from livefitd.streams.spans import ZonedSpan

_FEWEST_IN_STENCILS = 32
"""Fewer fits of a kind are quicker to describe one at a time than as columns."""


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
    return Matches([matches.names[at] for at in positions.tolist()], matches.slots[positions], {})


def each_fit(
    registry: Registry,
    matches: Matches,
    span: ZonedSpan,
    choices: Choices,
    now: int,
    insist: bool,
    as_stencils: bool,
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The fits in order of name, and stencils of any that are left out of those.

    One whose span cannot be answered has the status "refused".
    """
    fits, stencils = list[dict[str, Any]](), list[dict[str, Any]]()
    limits, which = registry.limits_of(matches)
    for positions, plan, fitted in fit_by_kind(
        registry, matches.slots, span, choices, insist=insist
    ):
        names = [matches.names[at] for at in positions.tolist()]
        units = [limits[at].unit for at in which[positions].tolist()]
        described = Described(names, units, plan, fitted, now)
        if as_stencils and len(names) >= _FEWEST_IN_STENCILS:
            stencils += described.stencils()
        else:
            fits += map(described.fields, range(len(names)))
    return sorted(fits, key=itemgetter("stream")), stencils
