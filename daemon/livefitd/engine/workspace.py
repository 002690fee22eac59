"""The scratch memory of kernels, and how several threads share the streams of one query."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from livefitd.engine.layout import Pool
from livefitd.native.memory import Allocation, allocate, dtype_of
from livefitd.stats import fading, sums
from livefitd.stats.accumulate import Tiles
from livefitd.stats.jackknife import Blocks
from livefitd.stats.solve import Solution
from livefitd.trends.cycles import Cycle
from livefitd.trends.jumps import Steps
from livefitd.trends.motion import Cells
from livefitd.trends.paths import Draft
from livefitd.trends.runs import Runs
from livefitd.trends.trace import Trace

_THREADS = min(os.cpu_count() or 1, 4)
"""Any more gain little, since the rest of a query runs in one."""
_SMALLEST_SHARE = 500
"""Streams, whose plainest fits take a few times as long as starting a thread."""
_SCRATCH = {
    "tiles": dtype_of(Tiles),
    **dict.fromkeys(("solution", "refit", "plain"), dtype_of(Solution)),
    "blocks": dtype_of(Blocks),
    "total": dtype_of(sums.Sums),
    "spare": np.dtype(f"V{fading.HEADER_BYTES + sums.MAX_BYTES}"),
    "trace": dtype_of(Trace),
    "steps": dtype_of(Steps),
    "cycle": dtype_of(Cycle),
    "runs": dtype_of(Runs),
    "cells": dtype_of(Cells),
    "draft": dtype_of(Draft),
}


class Workspace:
    """A `Pool` with scratch memory of its own. One thread uses it at a time."""

    def __init__(self) -> None:
        self._pool = allocate(dtype_of(Pool))
        self.fields, self.address = self._pool.array[0], self._pool.address
        self._scratch = {name: allocate(dtype, aligned=True) for name, dtype in _SCRATCH.items()}
        for name, scratch in self._scratch.items():
            self.fields[name] = scratch.address
        self._others: list[Workspace] = []

    def hold_streams(self, headers: Allocation) -> None:
        self._headers = headers  # kept alive for as long as the pool points at them
        self.fields["streams"], self.fields["capacity"] = headers.address, len(headers.array)

    def share(self, count: int, work: Callable[[int, slice], None]) -> None:
        """Split so many streams among threads. `work` gets a pool's address and its streams."""
        threads = min(count // _SMALLEST_SHARE, _THREADS)
        if threads < 2:
            return work(self.address, slice(None))
        self._others += [Workspace() for _ in range(threads - 1 - len(self._others))]
        own, *shares = (
            slice(at * count // threads, (at + 1) * count // threads) for at in range(threads)
        )
        for other in self._others:
            for name in ("streams", "capacity", "frugal"):
                other.fields[name] = self.fields[name]
        try:
            with ThreadPoolExecutor(threads - 1, "livefit share") as executor:
                outcomes = executor.map(work, [other.address for other in self._others], shares)
                work(self.address, own)
                list(outcomes)
        finally:
            for other in self._others:
                self.fields["allocated_bytes"] += other.fields["allocated_bytes"]
                other.fields["allocated_bytes"] = 0
