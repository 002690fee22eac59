"""Whether a stream has sent nothing for too long: now, or at the end of a span in the past."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.results.display import span_text
from livefit.values.floats import Floats, Ints
from livefit.values.times import duration_text, to_seconds
from livefitd.cells.cells import header
from livefitd.engine.face import Engine, Slots
from livefitd.engine.spans import ANSWERED, Span
from livefitd.queries.checking.findings import OK, UNKNOWN, Findings, Fleet, graded
from livefitd.queries.fit import groups_of

_ONE_CELL = np.ones(1)


def silence(fleet: Fleet, newest: Ints, warn_age: int | None) -> tuple[Findings, Floats]:
    """The findings, and each age. `newest` is the time of each stream's newest sample."""
    present, is_vague = min(fleet.span.end, fleet.now), np.zeros(len(newest), bool)
    if present < fleet.now:
        newest, is_vague = _newest_before(fleet.registry.engine, fleet.slots, present)
    age = present / 1e9 - to_seconds(newest)
    state = graded(age, np.full_like(age, warn_age or np.nan) / 1e9, fleet.limit("stale") / 1e9)
    state[is_vague & (state < OK)] = UNKNOWN

    def words(at: int) -> str:
        if is_vague[at] and state[at] == UNKNOWN:
            return "history is too coarse at that end to tell how old the newest sample was"
        if np.isnan(age[at]):
            return "no samples"
        limit = (fleet.limits[fleet.which[at]].stale, warn_age, None, None)[state[at]]
        over = f", over its limit of {duration_text(limit)}" if limit else ""
        return f"newest sample {'at most ' if is_vague[at] else ''}{span_text(age[at])} old{over}"

    return Findings(state, state, words), np.where(is_vague, np.nan, age)


def _newest_before(engine: Engine, slots: Slots, end: int) -> tuple[Ints, NDArray[Any]]:
    """Each time, and whether a bucket that straddles the end holds a later one."""
    found, newest = engine.selections(slots, Span(end=end)), np.empty(len(slots), np.int64)
    found["refusal"] = ANSWERED
    for part in ("row", "bucket"):  # only the last of each need be summed
        found[f"first_{part}"] = np.maximum(found[f"first_{part}"], found[f"stop_{part}"] - 1)
    for alike in groups_of(engine.kind[slots]):
        newest[alike] = header(engine.cells(slots[alike], found[alike], _ONE_CELL), "last")[:, 0]
    return newest, found["omitted"] > 0
