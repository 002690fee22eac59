"""Gathers small adds, from any streams, into a few large batches."""

import struct
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from livefit.delivery.callers import Caller, Owners
from livefit.delivery.groups import Groups, copied, one_if_same
from livefit.values.batch import Batch
from livefit.values.floats import packed
from livefit.values.names import PLAIN, TREND, Inputs

SINGLE_FIELDS = 5
"""A single sample is (stream, x or None, y, nanoseconds, caller), laid end to end in one list."""

Entry = list[Any] | tuple[Caller, Inputs, str | None, Any]
"""A run of single samples; or a caller, inputs, and a stream with its row or None with a batch."""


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

    def append_row(self, caller: Caller, inputs: Inputs, stream: str, row: tuple[Any, ...]) -> None:
        """A row is (x, y, weight, nanoseconds)."""
        if self.singles:
            self._enter_singles()
        self.entries.append((caller, inputs, stream, row))
        self.entry_values += len(inputs) + 4

    def append(self, caller: Caller, batch: Batch) -> None:
        if self.singles:
            self._enter_singles()
        self.entries.append((caller, batch.inputs, None, copied(batch)))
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
            caller, inputs, stream, rows = entry
            callers.add(caller)
            if stream is None:
                groups[inputs].append(rows)
            else:
                groups[inputs].append_row(stream, *rows)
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
            caller, _, stream, rows = entry
            owners[caller].update(rows[0] if stream is None else (stream,))
    return owners


def single_batches(singles: list[Any], size: int, fields: int = 4) -> Iterator[Batch]:
    """Samples of that many fields each, which begin with stream, x or None, y and nanoseconds."""
    streams, xs, ys, times = (singles[at:size:fields] for at in range(4))
    if not streams:
        return
    batch = Batch(one_if_same(streams), None, TREND, [], packed(ys, "d"), None, packed(times, "q"))
    try:
        x = packed(xs, "d")
    except struct.error:  # some are trends
        is_trend = np.equal(np.array(xs, object), np.array(None))
        yield batch.take(is_trend)
        if not is_trend.all():
            yield batch._replace(inputs=PLAIN, x=[np.array(xs, np.float64)]).take(~is_trend)
    else:
        yield batch._replace(inputs=PLAIN, x=[x])
