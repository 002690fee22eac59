"""Remembers forecasts, so that a fleet which is watched costs only as much as it changes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefitd.engine.face import PROJECTION, Engine, Slots
from livefitd.engine.spans import AFTER_NEWEST, OPEN_END, OPEN_START, Span

_REMEMBERED_SLOTS = 2**15
"""2 kB each, which the system provides only once they are written."""
_REMEMBERED_QUESTIONS = 2
"""Monitors ask with no span, and whatever has a threshold asks about the last run."""
_FEWEST_STREAMS = 16
"""A question about fewer is quick, and must not displace a fleet's answers."""


class _Memory(NamedTuple):
    made: NDArray[Any]
    """As plain bytes, which numpy copies much faster than fields."""
    changed: NDArray[np.int64]
    """The last change of each stream that its forecast has seen; -1 if there is none."""


class Projections:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._memories: dict[tuple[Span, float], _Memory] = {}

    def of(self, slots: Slots, span: Span, z: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """A `Selection` and a `Projection` for each, with paths `z` standard deviations apart."""
        engine, span = self._engine, span._replace(run=False)
        moves_with_clock = span.start != OPEN_START or span.end not in (OPEN_END, AFTER_NEWEST)
        if len(slots) < _FEWEST_STREAMS or moves_with_clock:
            return engine.forecast(slots, span, z)
        remembered, changed = self._memory_for((span, z))
        has_place, places = slots < _REMEMBERED_SLOTS, slots.clip(max=_REMEMBERED_SLOTS - 1)
        is_stale = ~has_place | (changed[places] != engine.changed[slots])
        fresh = engine.forecast(slots[is_stale], span, z)[1].view(remembered.dtype)
        kept = slots[is_stale & has_place]
        remembered[kept], changed[kept] = fresh[has_place[is_stale]], engine.changed[kept]
        made = remembered[places]
        made[~has_place] = fresh[~has_place[is_stale]]
        return engine.selections(slots, span), made.view(PROJECTION)

    def _memory_for(self, question: tuple[Span, float]) -> _Memory:
        """A new question takes over the memory of the one that was asked longest ago."""
        memories = self._memories
        if (memory := memories.pop(question, None)) is None:
            if len(memories) < _REMEMBERED_QUESTIONS:
                made = np.zeros(_REMEMBERED_SLOTS, f"V{PROJECTION.itemsize}")
            else:
                made = memories.pop(next(iter(memories))).made
            memory = _Memory(made, np.full(_REMEMBERED_SLOTS, -1))
        memories[question] = memory
        return memory
