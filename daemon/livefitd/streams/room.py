"""Decides which streams may take samples as memory runs out, and says when it has.

Rows stop short of the limit, and the rest is kept for the history of streams that are full. Rows
that wait to be folded may each become a bucket, so they are settled before that could pass it.
"""

import logging

import numpy as np
from numpy.typing import NDArray

from livefit.errors import Refused, over_limit
from livefit.values.floats import Ints
from livefit.values.times import EARLIEST, SECOND
from livefitd.engine.blueprint import STREAM, Blueprint
from livefitd.engine.face import Addition, Engine, Slots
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
        self._owed, self._settled_up_to = limit, 1
        """The most that folding may yet add, for the changes after that number."""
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
            f"{self._usage()}, so samples that need more are not taken; drop streams, delete "
            "old samples, configure expire, or raise memory_limit"
        )

    def review(self) -> None:
        """After a change: log what has changed, and tell the engine if memory is short."""
        if not (self._is_short or self._logged_problem) and self.used < self._warning_bytes:
            return
        if self.used > self.limit:
            self._settle()  # which gives back what folding borrowed
        if self.warning and not self._is_short:
            log.warning(self.warning)
        self._is_short = self.used >= self._warning_bytes * (_CALMER if self._is_short else 1)
        self._engine.set_frugal(self._is_short)
        if self._logged_problem and not self.problem:
            log.info("there is memory for samples again")
            self._logged_problem = False

    def fits(self, size: int) -> bool:
        if self.used + self._owed + size > self._ceiling:
            self._settle()
        return size <= 0 or self.used + self._owed + size <= self._ceiling

    def require(self, size: int) -> None:
        """Refuse, for good, a change that would take so many more bytes."""
        if not self.fits(size):
            raise over_limit("the streams' memory in bytes (memory_limit)", self.limit)

    def require_for_cursor(self, size: int) -> None:
        if size and self.used + size > self.limit:
            self._turn_away(size)
            raise Refused(self.shortage(), FULL)

    def takes_at_once(self, rows: int, size: int) -> bool:
        """Whether samples of so many bytes fit, even if every stream's rows must grow for them."""
        return self._borrow(rows, 2 * self.used + 16 * size)

    def takes(self, addition: Addition) -> bool:
        slots, rows = addition.slots, len(addition.y)
        if self.takes_at_once(rows, addition.x.nbytes + 3 * addition.y.nbytes):
            return True
        counts = np.array([rows])
        if len(slots) > 1:
            slots, counts = np.unique(slots, return_counts=True)
        return bool(self.admit(slots, counts, 0, addition).all())

    def admit(
        self, slots: Slots, counts: Ints, opening: Ints | int, samples: Addition
    ) -> NDArray[np.bool_]:
        """Which streams may take so many of the samples, the modest first.

        An empty stream stands in for a new one, which takes `opening` bytes besides.
        """
        engine, weighted = self._engine, len(samples.weight) > 0
        if self._borrow(
            len(samples.y), (engine.growth(slots, counts, weighted)[0] + opening).sum()
        ):
            return np.ones(len(slots), bool)
        self._settle()
        times = samples.time[(samples.time >= EARLIEST) & (samples.time <= samples.latest)]
        ends = (times.min(), times.max()) if len(times) else ()
        rows, history = engine.growth(slots, counts, weighted, ends)
        rows += opening
        growth, admitted = rows + history, np.empty(len(slots), bool)
        order = np.lexsort([growth, rows > 0])
        allowed = np.where(rows[order] > 0, self._ceiling, self.limit) - self.used
        admitted[order] = (np.cumsum(growth[order]) <= allowed) | (growth[order] == 0)
        self._owed += 2 * len(samples.y) * engine.bucket_bytes
        if not admitted.all():
            self._turn_away(int(growth[~admitted].min()), int(np.sum(opening)))
            engine.received[slots[~admitted]] = engine.running  # waiting is not silence
        return admitted

    def _borrow(self, rows: int, size: int) -> bool:
        """Whether so many bytes fit, and a bucket for each row and its twin's."""
        owed = self._owed + 2 * rows * self._engine.bucket_bytes
        if fits := self.used + owed + size <= self._ceiling:
            self._owed = owed
        return fits

    def _settle(self) -> None:
        if self._owed:
            changed = self._engine.changed
            self._engine.settle(np.flatnonzero(changed >= self._settled_up_to).astype(np.int32))
            self._owed, self._settled_up_to = 0, int(changed.max(initial=1))

    def _turn_away(self, wanted: int, passing: int = 0) -> None:
        """The daemon is full until memory is freed, even if a part of what came would fit.

        The stand-ins for new streams take up to `passing` bytes, which do not count as freed.
        """
        self._wanted = max(wanted, int(self._ceiling) - self.used + passing + 1)
        self._wanted_at = self._engine.running
        if not self._logged_problem:
            self._logged_problem = True
            log.error(self.shortage())

    def _usage(self) -> str:
        return f"the streams take {self.used:,} bytes, {self.used / self.limit:.0%} of memory_limit"
