"""Decides which streams may take samples as memory runs out, and says when it has.

What rows will need is known beforehand, so they stop short of the limit. What history will need is
not, so the rest is kept for it, and past the limit only a stream whose history is steady goes on.
"""

import logging

import numpy as np
from numpy.typing import NDArray

from livefit.errors import Refused, over_limit
from livefit.values.floats import Ints
from livefit.values.times import SECOND
from livefitd.engine.blueprint import STREAM, Blueprint
from livefitd.engine.face import NO_SLOT, Addition, Engine, Slots
from livefitd.stats.sums import size_bytes

log = logging.getLogger("livefitd")

FULL = "memory"
"""The code of a refusal that is not final: the sender holds its samples and tries again."""

_NAME_BYTES = 400
_HISTORY_SHARE = 0.05
_WARNING_SHARE = 0.8
_CALMER = 0.9  # so that memory which hovers at the mark is logged once
_STILL_WANTED = 60 * SECOND  # a sender that holds its samples tries again long before this


def opening_bytes(blueprint: Blueprint) -> int:
    """What a stream takes before it has samples."""
    totals = size_bytes(blueprint.shape) * (3 if blueprint.settings.half_life else 1)
    return STREAM.itemsize + _NAME_BYTES + totals


class Room:
    def __init__(self, engine: Engine, limit: int) -> None:
        self.limit = limit
        self.cursor_bytes = 0
        self._engine = engine
        self._ceiling = limit * (1 - _HISTORY_SHARE)
        self._warning_bytes = limit * _WARNING_SHARE
        self._wanted = self._wanted_at = 0
        self._most_buckets: Ints | None = None
        self._is_short = self._logged_problem = False

    @property
    def used(self) -> int:
        names = _NAME_BYTES * len(self._engine.blueprints)
        return self._engine.memory_bytes + names + self.cursor_bytes

    @property
    def problem(self) -> str:
        is_recent = self._engine.running - self._wanted_at < _STILL_WANTED
        wanted = self._wanted if is_recent else min(self._wanted, self.limit - self._ceiling)
        return self.shortage() if self.used + wanted > self._ceiling else ""

    @property
    def warning(self) -> str:
        return self._usage() if self.used >= self._warning_bytes else ""

    def shortage(self) -> str:
        return (
            f"{self._usage()}, so samples that need more are not taken; drop streams, configure "
            "expire or a smaller keep, or raise memory_limit"
        )

    def review(self) -> None:
        """After a change: log what has changed, and tell the engine if memory is short."""
        if not (self._is_short or self._logged_problem) and self.used < self._warning_bytes:
            return
        if self.warning and not self._is_short:
            log.warning(self.warning)
        self._is_short = self.used >= self._warning_bytes * (_CALMER if self._is_short else 1)
        self._engine.set_frugal(self._is_short)
        if self._logged_problem and not self.problem:
            log.info("there is memory for samples again")
            self._logged_problem = False

    def require(self, size: int) -> None:
        """Refuse, for good, a change that would take so many more bytes."""
        if self.used + size > self._ceiling:
            raise over_limit("the streams' memory in bytes (memory_limit)", self.limit)

    def require_for_cursor(self, size: int) -> None:
        if size and self.used + size > self.limit:
            self._turn_away(size)
            raise Refused(self.shortage(), FULL)

    def is_ample(self, size: int) -> bool:
        """Whether samples of so many bytes fit, even if every stream's rows must grow for them."""
        return 3 * self.used + 16 * size < self._ceiling

    def takes(self, addition: Addition) -> bool:
        slots, size = addition.slots, addition.x.nbytes + 3 * addition.y.nbytes
        if self.is_ample(size):
            return True
        counts = np.array([len(addition.y)])
        if len(slots) > 1:
            slots, counts = np.unique(slots, return_counts=True)
        growth = self._engine.growth(slots, counts, len(addition.weight) > 0)
        return bool(self.admit(slots, growth).all())

    def admit(self, slots: Slots, growth: Ints) -> NDArray[np.bool_]:
        """Which streams may grow by so many bytes, the modest first. A new one has `NO_SLOT`."""
        used, order = self.used, np.argsort(growth, kind="stable")
        admitted = np.empty(len(slots), bool)
        admitted[order] = np.cumsum(growth[order]) <= max(self._ceiling - used, 0)
        buckets = self._engine.bucket_capacity
        if used <= self.limit:
            self._most_buckets = None
        else:
            if self._most_buckets is None or len(self._most_buckets) != len(buckets):
                self._most_buckets = buckets + buckets // 4 + 16  # a steady history breathes
            admitted &= buckets[slots] <= self._most_buckets[slots]
        if not admitted.all():
            self._turn_away(int(growth[~admitted].min()))
            # A stream that is kept waiting must not expire for it.
            self._engine.received[slots[~admitted & (slots != NO_SLOT)]] = self._engine.running
        return admitted

    def _turn_away(self, wanted: int) -> None:
        self._wanted, self._wanted_at = wanted, self._engine.running
        if not self._logged_problem:
            self._logged_problem = True
            log.error(self.shortage())

    def _usage(self) -> str:
        return f"the streams take {self.used:,} bytes, {self.used / self.limit:.0%} of memory_limit"
