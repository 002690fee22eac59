"""The array of streams' headers, and the slots in it that streams take and give back."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Ints
from livefitd.engine import upkeep
from livefitd.engine.additions import Slots
from livefitd.engine.blueprint import STREAM, Blueprint
from livefitd.engine.workspace import Workspace
from livefitd.native.jit import compile_entries
from livefitd.native.memory import allocate
from livefitd.stats import sums

_IDENTITY = ["twin", "source", "revision", "received", "ahead", "changed", "saved"]


def slot_array(slots: Sequence[int]) -> Slots:
    return np.array(slots, np.int32)


class StreamPool:
    # Views of the fields of `Stream` that callers need, by slot. `open` may replace them.
    source: Ints
    revision: Ints
    received: Ints
    ahead: Ints
    expire: Ints
    changed: Ints
    saved: Ints
    twin: Ints
    family: Ints
    kind: Ints
    derivation: Ints
    skipped: Ints
    capacity: Ints

    def __init__(self) -> None:
        compile_entries()
        self._workspace = Workspace()
        self._pool, self._address = self._workspace.fields, self._workspace.address
        self.blueprints: dict[int, Blueprint] = {}
        """The blueprint of each slot that is in use."""
        self.running = 0
        """Nanoseconds for which the daemon has been able to take samples. No clock moves it."""
        self._headers: NDArray[Any] = np.empty(0, STREAM)
        self._free: list[int] = []
        self.bucket_bytes = 0
        """The size of the largest bucket that any stream has had."""
        self._deriving = 0
        """How many streams have variables that are not inputs."""
        self._grow(64)
        weakref.finalize(self, _free_all, self._workspace, self.blueprints).atexit = False

    @property
    def memory_bytes(self) -> int:
        return int(self._pool["allocated_bytes"]) + self._headers.nbytes

    def open(self, blueprint: Blueprint, count: int = 1) -> list[int]:
        if len(self._free) < count:
            self._grow(len(self._headers) * 5 // 4 + count)
        slots = [self._free.pop() for _ in range(count)]
        self._open(blueprint, slots)
        return slots

    def reopen(self, slot: int, blueprint: Blueprint) -> None:
        """Open a given slot, to restore it. Call `find_free` after the last one."""
        self.reserve(slot)
        self._open(blueprint, [slot])

    def reserve(self, slot: int) -> None:
        if slot >= len(self._headers):
            self._grow(slot * 5 // 4 + 1)

    def find_free(self) -> None:
        self._free = np.flatnonzero(self._headers["shape"] == 0)[::-1].tolist()

    def close(self, slots: Sequence[int]) -> None:
        self._release(slots)
        self._free += slots

    @contextmanager
    def temporary(self, blueprint: Blueprint) -> Iterator[int]:
        slots = self.open(blueprint)
        try:
            yield slots[0]
        finally:
            self.close(slots)

    def replace(self, slot: int, by: int) -> None:
        """Give `slot` the samples and settings of `by`, which is closed."""
        self._headers[_IDENTITY][by] = self._headers[_IDENTITY][slot]
        self._headers[[slot, by]] = self._headers[[by, slot]]
        self.blueprints[slot], self.blueprints[by] = self.blueprints[by], self.blueprints[slot]
        self.close([by])

    def empty(self, slots: list[int], blueprint: Blueprint) -> None:
        """Discard the streams' samples and give them this blueprint. They keep their identity."""
        chosen = slot_array(slots)
        identities = {name: self._headers[name][chosen] for name in _IDENTITY}
        self._release(slots)
        self._open(blueprint, slots)
        for name, values in identities.items():
            self._headers[name][chosen] = values

    def _open(self, blueprint: Blueprint, slots: list[int]) -> None:
        upkeep.open_streams(self._address, slot_array(slots), blueprint.header.address)
        self.received[slots] = self.running
        self.bucket_bytes = max(self.bucket_bytes, sums.size_bytes(blueprint.shape))
        self._deriving += len(slots) * blueprint.variables.derives
        self.blueprints.update(dict.fromkeys(slots, blueprint))

    def _release(self, slots: Sequence[int]) -> None:
        upkeep.close_streams(self._address, slot_array(slots))
        for slot in slots:
            self._deriving -= self.blueprints.pop(slot).variables.derives

    def _grow(self, capacity: int) -> None:
        grown, used = allocate(STREAM, capacity, aligned=True), len(self._headers)
        grown.array[:used] = self._headers
        self._headers = grown.array
        self._workspace.hold_streams(grown)
        for name in StreamPool.__annotations__:
            setattr(self, name, grown.array[name])
        self._free += range(capacity - 1, used - 1, -1)


def _free_all(workspace: Workspace, blueprints: dict[int, Blueprint]) -> None:
    upkeep.close_streams(workspace.address, slot_array(list(blueprints)))
