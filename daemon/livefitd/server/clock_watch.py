"""Tells a slow clock in the daemon from a fast one in a sensor, by how many streams run ahead."""

import numpy as np

from livefit.results.display import span_text
from livefit.values.times import SECOND
from livefitd.streams.registry import Registry

_FEWEST_SAMPLES = 3
_TOGETHER = 600 * SECOND  # streams that last received samples this close are compared
_FORGOTTEN = 7200 * SECOND


class ClockWatch:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._lead = self._noted_at = 0

    def note(self, lead: int) -> None:
        """A sample was skipped for lying this far in the future."""
        self._lead, self._noted_at = lead, self._registry.engine.running

    @property
    def problem(self) -> str:
        engine = self._registry.engine
        if not self._lead or engine.running - self._noted_at > _FORGOTTEN:
            return ""
        slots = np.fromiter(self._registry.slot_of.values(), np.intp)
        received = engine.received[slots]
        ahead = engine.ahead[slots[received >= received.max(initial=0) - _TOGETHER]]
        if ahead.sum() < _FEWEST_SAMPLES or 2 * np.count_nonzero(ahead) <= len(ahead):
            return ""
        return (
            f"the samples of most streams are skipped, being {span_text(self._lead / 1e9)} ahead "
            "of the daemon's clock; set this machine's clock, or check the senders' time zone"
        )
