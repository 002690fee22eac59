"""Whether a coefficient lies in its range."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from livefit.errors import BadRequest, shown
from livefit.results.units import Unit
from livefit.terms.grammar import TIME
from livefit.values.floats import Floats
from livefitd.queries.checking.findings import CRITICAL, OK, UNKNOWN, WARNING, Findings, Fleet
from livefitd.queries.fit import fit_by_kind
from livefitd.stats.choices import Choices, Plan
from livefitd.stats.estimate import COEF, STATUSES
from livefitd.streams.spans import ZonedSpan


class Range(NamedTuple):
    """The slopes that are fine, ends included, or with `inverted` those that are not."""

    low: float | None
    high: float | None
    inverted: bool = False

    def alerts(self, slopes: Floats) -> Any:
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        if not low <= high:
            raise BadRequest("the low end of a slope's range is above its high end")
        return ((low <= slopes) & (slopes <= high)) == self.inverted


class SlopeLimits(NamedTuple):
    warning: Range | None
    critical: Range | None
    per: Unit
    """For a coefficient of the time."""


def slopes(fleet: Fleet, limits: SlopeLimits, choices: Choices) -> tuple[Findings, Floats]:
    """`inputs` names the term to judge, in the whole model."""
    named = [choices.inputs] if isinstance(choices.inputs, str) else choices.inputs or ()
    if len(named) > 1:
        raise BadRequest("a slope's limit applies to one input; name only that one")
    count, whole = len(fleet.slots), structs.replace(choices, inputs=None)
    values, (is_timed, is_in_y) = np.full(count, np.nan), np.zeros((2, count), bool)
    why, units = np.full(count, "refused", object), fleet.units()
    span = ZonedSpan(fleet.span)
    for positions, plan, fitted in fit_by_kind(fleet.registry, fleet.slots, span, whole):
        names = [term.name for term in plan.chosen]
        if obstacle := _obstacle(plan, names, named):
            why[positions] = obstacle
            continue
        at = names.index(named[0]) if named else 0
        is_timed[positions], is_in_y[positions] = plan.chosen[at].code == TIME, plan.target == "y"
        is_fitted = ~np.isnan(fitted.results["sse"])
        values[positions] = np.where(is_fitted, fitted.details[:, COEF, 1 + at], np.nan)
        why[positions] = np.array(STATUSES, object)[fitted.results["status"]]
    scaled = values * np.where(is_timed, limits.per.seconds, 1)
    alerts = [each.alerts(scaled) if each else np.zeros(count, bool) for each in limits[:2]]
    state = np.select([np.isnan(scaled), *alerts[::-1]], [UNKNOWN, CRITICAL, WARNING], OK)

    def words(at: int) -> str:
        if np.isnan(values[at]):
            return f"no slope ({why[at].replace('_', ' ') if why[at] in STATUSES else why[at]})"
        per = (limits.per if is_timed[at] else Unit()).of(units[at] if is_in_y[at] else None)
        term = f" of {named[0]}" if named else ""
        return f"slope{term} {per.text(values[at], 4)}"

    return Findings(state, state, words), scaled


def _obstacle(plan: Plan, names: list[str], named: Any) -> str | None:
    if plan.degree > 1:
        return "not a straight line"
    if named and named[0] not in names:
        return f"it has no input {shown(named[0])}"
    return None if named or len(names) == 1 else f"name one input of {', '.join(names)}"
