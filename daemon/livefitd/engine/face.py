"""The typed face of the stream kernels. Here a stream is only a slot in the pool."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Floats, Ints
from livefitd.engine import state, upkeep
from livefitd.engine.blueprint import STREAM, Blueprint
from livefitd.engine.ingest import ingest
from livefitd.engine.jumps import Window
from livefitd.engine.layout import Pool
from livefitd.native.jit import compile_entries
from livefitd.native.memory import allocate, dtype_of
from livefitd.stats import fading, sums
from livefitd.stats.accumulate import Tiles
from livefitd.stats.jackknife import Blocks
from livefitd.stats.solve import Solution

SlotArray = NDArray[np.int32]
Columns = tuple[Ints, Floats, Floats, Floats]
"""Time, x, y and weight, as `ingest` takes them."""

_SIZE = dtype_of(upkeep.Size)
_SCRATCH = {
    "tiles": dtype_of(Tiles),
    "solution": dtype_of(Solution),
    "refit": dtype_of(Solution),
    "plain": dtype_of(Solution),
    "blocks": dtype_of(Blocks),
    "total": dtype_of(sums.Sums),
    "spare": np.dtype(f"V{fading.HEADER_BYTES + sums.MAX_BYTES}"),
    "window": dtype_of(Window),
}


def slot_array(slots: Sequence[int]) -> SlotArray:
    return np.array(slots, np.int32)


class Engine:
    def __init__(self) -> None:
        compile_entries()
        self._blocks = {name: allocate(dtype, aligned=True) for name, dtype in _SCRATCH.items()}
        self._blocks["pool"] = allocate(dtype_of(Pool))
        self.address = self._blocks["pool"].address
        self.pool: Any = self._blocks["pool"].array[0]
        for name in _SCRATCH:
            self.pool[name] = self._blocks[name].address
        self.blueprints: dict[int, Blueprint] = {}
        """Of the slots in use."""
        self.headers: NDArray[Any] = np.empty(0, STREAM)
        self._free: list[int] = []
        self._grow(64)
        weakref.finalize(self, _free_all, self._blocks, self.blueprints).atexit = False

    @property
    def memory_bytes(self) -> int:
        return int(self.pool["allocated_bytes"]) + self.headers.nbytes

    def open(self, blueprint: Blueprint, count: int = 1) -> list[int]:
        if len(self._free) < count:
            self._grow(len(self.headers) * 5 // 4 + count)
        slots = [self._free.pop() for _ in range(count)]
        self._open(blueprint, slots)
        return slots

    def reopen(self, slot: int, blueprint: Blueprint) -> None:
        """Open a given slot, to restore it. Call `find_free` after the last one."""
        self.reserve(slot)
        self._open(blueprint, [slot])

    def reserve(self, slot: int) -> None:
        if slot >= len(self.headers):
            self._grow(slot * 5 // 4 + 1)

    def find_free(self) -> None:
        self._free = np.flatnonzero(self.headers["shape"] == 0)[::-1].tolist()

    def close(self, slots: Sequence[int]) -> None:
        upkeep.close_streams(self.address, slot_array(slots))
        for slot in slots:
            del self.blueprints[slot]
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
        for identity in ("twin", "source", "exported", "changed", "saved"):
            self.headers[identity][by] = self.headers[identity][slot]
        self.headers[[slot, by]] = self.headers[[by, slot]]
        self.blueprints[slot] = self.blueprints[by]
        self.close([by])

    def set_rules(self, slot: int, blueprint: Blueprint) -> None:
        """For a blueprint that differs only in `missing` and `valid`."""
        self.headers["rules"][slot] = blueprint.rules.address if blueprint.rules else 0
        self.blueprints[slot] = blueprint

    def add(self, slots: SlotArray, columns: Columns, latest: int, number: int) -> int:
        return ingest(self.address, slots, *columns, latest, number)

    def settle(self, slots: SlotArray, *, with_buckets: bool = True) -> None:
        upkeep.settle_streams(self.address, slots, with_buckets)

    def sizes(self, slots: SlotArray) -> NDArray[Any]:
        """An `upkeep.Size` for each."""
        self.settle(slots)
        sizes = allocate(_SIZE, len(slots))
        upkeep.measure_streams(self.address, slots, sizes.address)
        return sizes.array

    def state_bytes(self, slot: int) -> int:
        """Exact once the stream is settled."""
        return state.state_bytes(self.address, slot)

    def state(self, slot: int) -> memoryview:
        self.settle(slot_array([slot]))
        out = np.zeros(self.state_bytes(slot), np.uint8)
        state.write_state(self.address, slot, out)
        return out.data

    def absorb(self, slot: int, data: bytes | memoryview) -> None:
        state.absorb_state(self.address, slot, np.frombuffer(data, np.uint8))

    def _open(self, blueprint: Blueprint, slots: list[int]) -> None:
        upkeep.open_streams(self.address, slot_array(slots), blueprint.header.address)
        self.blueprints.update(dict.fromkeys(slots, blueprint))

    def _grow(self, capacity: int) -> None:
        block, used = allocate(STREAM, capacity, aligned=True), len(self.headers)
        block.array[:used] = self.headers
        self._blocks["streams"] = block
        self.headers = block.array
        self.pool["streams"] = block.address
        self._free += range(capacity - 1, used - 1, -1)


def _free_all(blocks: dict[str, Any], blueprints: dict[int, Blueprint]) -> None:
    upkeep.close_streams(blocks["pool"].address, slot_array(list(blueprints)))
