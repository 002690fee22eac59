"""Gathers small adds, from any streams, into a few large batches."""

import struct
import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import iconcat
from typing import Any

import numpy as np

from livefit.delivery.callers import Caller, Owners
from livefit.delivery.groups import Copied, Groups, copied, one_if_same
from livefit.values.batch import Batch
from livefit.values.floats import Ints, packed
from livefit.values.names import PLAIN, TREND, Inputs
from livefit.values.times import to_times

SINGLE_FIELDS = 5
"""A single sample is (stream, x, y, time, caller), laid end to end in one list.

The time is an int of nanoseconds or a float of seconds. With no weight, x is a number, or None for
a trend. With a weight or with named inputs, x is a row: a tuple of (inputs, weight, *values).
Everything has been checked, but is converted only when many samples can be at once.
"""

Entry = list[Any] | tuple[Caller, Inputs, Copied]
"""A run of single samples, or a small batch."""


class Buffer:
    """Samples that wait to be sent together. Within a stream their order is kept.

    An add is one extension of a list, which no thread, Ctrl-C or signal handler can split.
    """

    def __init__(self, lock: "threading.RLock") -> None:
        self.singles: list[Any] = []
        self.entries: list[Entry] = []
        """All older than `singles`."""
        self.entry_values = 0
        self._lock = lock

    def __bool__(self) -> bool:
        return bool(self.singles or self.entries)

    def count_samples(self) -> int:
        return sum(len(batch.y) for batch in gather(self.all_entries())[0])

    def append(self, caller: Caller, batch: Batch) -> None:
        if self.singles:
            self._enter_singles()
        self.entries.append((caller, batch.inputs, copied(batch)))
        self.entry_values += len(batch.y) * (len(batch.x) + 4)

    def all_entries(self) -> list[Entry]:
        self._enter_singles()
        return self.entries[:]

    def _enter_singles(self) -> None:
        with self._lock:
            size = len(self.singles)
            if run := self.singles[:size]:
                del self.singles[:size]
                self.entries += (run,)
                self.entry_values += size


def gather(entries: list[Entry]) -> tuple[list[Batch], Owners]:
    """The entries as a batch for each set of inputs, and whose they are."""
    groups, last, callers = Groups(), [], set()
    for entry in entries:
        if isinstance(entry, list):
            callers.update(one_if_same(entry[4::SINGLE_FIELDS]))
            if entry is entries[-1]:  # often the only one, and then not worth copying
                last = list(single_batches(entry, len(entry), SINGLE_FIELDS))
                break
            for batch in single_batches(entry, len(entry), SINGLE_FIELDS):
                groups[batch.inputs].append(copied(batch))
        else:
            caller, inputs, rows = entry
            callers.add(caller)
            groups[inputs].append(rows)
    owners = _owners(entries) if len(callers) > 1 else {caller: set() for caller in callers}
    return [*groups.batches(), *last], owners


def _owners(entries: list[Entry]) -> Owners:
    owners: Owners = defaultdict(set)
    for entry in entries:
        if isinstance(entry, list):
            for caller, name in set(
                zip(entry[4::SINGLE_FIELDS], entry[::SINGLE_FIELDS], strict=True)
            ):
                owners[caller].add(name)
        else:
            caller, _, (streams, *_) = entry
            owners[caller].update(streams)
    return owners


def single_batches(singles: list[Any], size: int, fields: int = 4) -> Iterator[Batch]:
    """A batch for each set of inputs. The samples' fields begin with stream, x, y and time."""
    streams, xs, ys, times = (singles[at:size:fields] for at in range(4))
    if not streams:
        return
    batch = Batch(one_if_same(streams), None, TREND, [], packed(ys, "d"), None, _nanoseconds(times))
    try:
        x = packed(xs, "d")
    except struct.error:
        yield from _by_inputs(batch, xs)
    else:
        yield batch._replace(inputs=PLAIN, x=[x])


def _nanoseconds(times: list[Any]) -> int | Ints:
    try:
        return packed(times, "q")
    except struct.error:  # some are seconds
        if set(map(type, times)) == {float}:
            return to_times(packed(times, "d"))
    mixed, in_seconds = np.array(times, object), np.array([type(each) is float for each in times])
    mixed[in_seconds] = to_times(mixed[in_seconds].astype(np.float64))
    return mixed.astype(np.int64)


def _by_inputs(batch: Batch, xs: list[Any]) -> Iterator[Batch]:
    """Give the batch its inputs and weights, when not every x is a number."""
    kinds = set(map(type, xs))
    if kinds == {type(None)}:
        yield batch
        return
    if tuple not in kinds:
        is_trend = np.array([x is None for x in xs])
        yield batch.take(is_trend)
        yield batch._replace(inputs=PLAIN, x=[np.array(xs, np.float64)]).take(~is_trend)
        return
    if kinds != {tuple}:
        xs = [x if type(x) is tuple else (TREND, 1.0) if x is None else (PLAIN, 1.0, x) for x in xs]
    if whole := _with_rows(batch, xs):
        yield whole
        return
    positions = defaultdict(list)
    for at, row in enumerate(xs):
        positions[row[0]].append(at)
    for own in positions.values():
        streams = [batch.streams[at] for at in own] if len(batch.streams) > 1 else batch.streams
        part = batch._replace(streams=streams, y=batch.y[own], time=batch.flat_times()[own])
        yield from _by_inputs(part, [xs[at] for at in own])


def _with_rows(batch: Batch, rows: list[tuple[Any, ...]]) -> Batch | None:
    """None unless all the rows have the same inputs."""
    inputs, width = rows[0][0], len(rows[0])
    cells: list[Any] = reduce(iconcat, rows, [])  # quicker than `chain` on short rows
    if cells[::width] != [inputs] * len(rows):
        return None
    weight, *x = (packed(cells[at::width], "d") for at in range(1, width))
    return batch._replace(inputs=inputs, x=x, weight=None if (weight == 1).all() else weight)
