"""What one kind of limit finds in each of some streams."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Floats
from livefitd.engine.face import Slots
from livefitd.engine.spans import Span
from livefitd.streams.registry import Registry
from livefitd.streams.stream_limits import Limits

STATES = ("critical", "warning", "unknown", "ok")
CRITICAL, WARNING, UNKNOWN, OK, NOT_JUDGED = range(len(STATES) + 1)


class Fleet(NamedTuple):
    registry: Registry
    slots: Slots
    limits: list[Limits]
    """The distinct limits of these streams."""
    which: NDArray[np.intp]
    """Each stream's place among those."""
    span: Span
    now: int
    newest: Floats
    """Each stream's newest readings, wild ones too."""

    def steps(self) -> Floats:
        """The least change among the newest readings, or 0: a coarse sensor's resolution."""
        changes = np.abs(np.diff(self.newest))
        least = np.min(changes, axis=1, where=changes > 0, initial=np.inf)
        return np.where(np.isfinite(least), least, 0)

    def limit(self, name: str) -> Floats:
        """For each stream; NaN where it has none."""
        return np.array([getattr(each, name) for each in self.limits], float)[self.which]

    def units(self) -> list[str | None]:
        return list(np.array([each.unit for each in self.limits], object)[self.which])


class Findings(NamedTuple):
    state: NDArray[Any]
    nearly: NDArray[Any]
    """The state under a limit that is a little tighter."""
    words: Callable[[int], str]
    """For the stream at a position. Only those that are shown need them."""


def graded(value: Floats, warning: Floats, critical: Floats) -> NDArray[Any]:
    """For a value that must stay at or below limits, of which any may be NaN."""
    is_free = np.isnan(warning) & np.isnan(critical)
    cases = [is_free, np.isnan(value), value > critical, value > warning]
    return np.select(cases, [NOT_JUDGED, UNKNOWN, CRITICAL, WARNING], OK)
