"""What Spark's executors run: rows to states, and states to one for each stream. No I/O."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeVar

import msgpack
import numpy as np
import pyarrow as pa

from livefit.errors import Error, Refused, shown
from livefit.frames.mapping import FrameMapping
from livefit.values.batch import Batch
from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.engine.face import Engine
from livefitd.engine.settings import Settings
from livefitd.streams.registry import Registry

T = TypeVar("T")

# No stream can have these names.
UNNAMED = "*unnamed"
"""Counts the samples that have a null in their stream's name."""
FAILED = "*failed"
"""Its state is an error. Raised in a task, it would be retried, then buried in a Java trace."""

SCHEMA = "name string, samples long, state binary"
_ARROW_SCHEMA = pa.schema({"name": pa.string(), "samples": pa.int64(), "state": pa.binary()})

_ROWS_AT_ONCE = 1 << 20  # Spark's batches are too small to repay the work for each stream
_TASK_MEMORY_BYTES = 256 << 20
_OUTPUT_BYTES = 8 << 20
_STREAM_OVERHEAD_BYTES = 1024


class Folded(NamedTuple):
    name: str
    samples: int
    """Including the skipped ones."""
    state: bytes

    def size_bytes(self) -> int:
        return len(self.state) + _STREAM_OVERHEAD_BYTES


@dataclass(frozen=True)
class Folding:
    """All that an executor needs to know. Times are nanoseconds."""

    mapping: FrameMapping
    schema: pa.Schema
    """As the driver saw it. Tasks get numbered columns, and timestamps in another zone."""
    settings: dict[str, Settings]
    called: int
    daemon_clock: int

    def fold(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """From the rows of one partition to states."""
        try:
            yield from _batches_of(self._fold(batches))
        except Error as error:
            yield from _batches_of([Folded(FAILED, 0, msgpack.packb(error.to_wire()))])

    def merge(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """From states in order of name to one for each name."""
        engine = Engine()
        by_name = groupby(rows_of(batches), lambda row: row.name)
        return _batches_of(self._merged(engine, name, rows) for name, rows in by_name)

    def _fold(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Folded]:
        registry, counts = Registry(), Counter[str]()
        for some in groups_of(batches, len, _ROWS_AT_ONCE):
            table = pa.Table.from_batches(some).rename_columns(self.schema.names).cast(self.schema)
            batch, unnamed = self.mapping.samples(table, self.called)
            if unnamed:
                yield Folded(UNNAMED, unnamed, b"")
            if len(batch.y):
                counts.update(self._add(registry, batch))
            if registry.memory_bytes > _TASK_MEMORY_BYTES:
                yield from _states(registry, counts)
                registry, counts = Registry(), Counter[str]()
        yield from _states(registry, counts)

    def _add(self, registry: Registry, batch: Batch) -> dict[str, int]:
        """Returns how many samples each stream was given."""
        new = [name for name in batch.streams if name not in registry.slot_of]
        registry.create({name: self._blueprint(name) for name in new})
        for addition in registry.resolve(batch, self.daemon_clock, partial=False)[0]:
            registry.add(addition)
        index = batch.name_index
        counts = [len(batch.y)] if index is None else np.bincount(index).tolist()
        return dict(zip(batch.streams, counts, strict=True))

    def _merged(self, engine: Engine, name: str, rows: Iterator[Folded]) -> Folded:
        if name == FAILED:
            return next(rows)
        if name == UNNAMED:
            return Folded(name, sum(row.samples for row in rows), b"")
        with engine.temporary(self._blueprint(name)) as slot:
            samples = 0
            for row in rows:
                engine.absorb(slot, row.state)
                samples += row.samples
            return Folded(name, samples, bytes(engine.state(slot)))

    def _blueprint(self, name: str) -> Blueprint:
        if name not in self.settings:
            raise Refused(
                f"the stream {shown(name)} was not in the frame when it was first read; "
                "persist a frame that changes between readings"
            )
        return make_blueprint(self.mapping.inputs, self.settings[name])


def _states(registry: Registry, counts: Counter[str]) -> Iterator[Folded]:
    for name, slot in registry.slot_of.items():
        yield Folded(name, counts[name], bytes(registry.engine.state(slot)))


def groups_of(items: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Consecutive items whose sizes stay within the limit. A larger item comes alone."""
    group: list[T] = []
    total = 0
    for item in items:
        total += size(item)
        if group and total > limit:
            yield group
            group, total = [], size(item)
        group.append(item)
    if group:
        yield group


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Folded]:
    for batch in batches:
        yield from map(Folded, *(batch[name].to_pylist() for name in Folded._fields))


def _batches_of(rows: Iterable[Folded]) -> Iterator[pa.RecordBatch]:
    for group in groups_of(rows, Folded.size_bytes, _OUTPUT_BYTES):
        yield pa.record_batch(list(zip(*group, strict=True)), _ARROW_SCHEMA)
