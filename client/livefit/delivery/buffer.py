"""Gathers small adds, from any streams, into a few large batches."""

import struct
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from livefit.values.batch import Batch
from livefit.values.floats import packed
from livefit.values.names import PLAIN, TREND, Inputs

SINGLE_FIELDS = 4
"""A single sample is (stream, x or None, y, nanoseconds), laid end to end in one list."""


class _Group:
    """Growing columns for the samples that share their input names."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.streams: list[str] = []
        self.runs: list[tuple[int, int]] = []
        """The positions in `streams` of names that stand for several rows, and for how many."""
        self.x = [array("d") for _ in inputs]
        self.y = array("d")
        self.weight = array("d")
        self.time = array("q")

    def append_row(self, stream: str, x: Any, y: float, weight: float | None, time: int) -> None:
        mark = len(self.time), len(self.streams)
        try:
            if weight is not None:
                self._pad_weights()
                self.weight.append(weight)
            self.streams.append(stream)
            for column, value in zip(self.x, x, strict=True):
                column.append(value)
            self.y.append(y)
            self.time.append(time)
        except BaseException:
            self.cut(*mark)
            raise

    def append(self, batch: Batch) -> None:
        count, mark = len(batch.y), (len(self.time), len(self.streams))
        try:
            if batch.weight is not None:
                self._pad_weights()
                self.weight.frombytes(batch.weight.tobytes())
            if len(batch.streams) == 1:
                self.runs.append((len(self.streams), count))
                self.streams.append(batch.streams[0])
            elif batch.name_index is None:
                self.streams += batch.streams
            else:
                self.streams += map(batch.streams.__getitem__, batch.name_index.tolist())
            for column, values in zip(self.x, batch.x, strict=True):
                column.frombytes(values.tobytes())
            self.y.frombytes(batch.y.tobytes())
            if isinstance(batch.time, int):
                self.time += array("q", [batch.time]) * count
            else:
                self.time.frombytes(batch.time.tobytes())
        except BaseException:
            self.cut(*mark)
            raise

    def cut(self, rows: int, names: int) -> None:
        for column in (*self.x, self.y, self.weight):
            del column[rows:]
        del self.time[rows:], self.streams[names:]
        self.runs = [run for run in self.runs if run[0] < names]

    def to_batch(self) -> Batch:
        if self.weight:
            self._pad_weights()
        streams, index = _one_if_same(self.streams), None
        if self.runs and len(streams) > 1:
            rows, (positions, counts) = np.ones(len(streams), np.intp), zip(*self.runs, strict=True)
            rows[list(positions)] = counts
            index = np.repeat(np.arange(len(streams), dtype=np.int32), rows)
        return Batch(
            streams,
            index,
            self.inputs,
            [np.array(column) for column in self.x],
            np.array(self.y),
            np.array(self.weight) if self.weight else None,
            np.array(self.time, np.int64),
        )

    def _pad_weights(self) -> None:
        self.weight += array("d", [1.0]) * (len(self.y) - len(self.weight))


class Buffer:
    """Samples that wait to be sent together. Within a stream their order is kept.

    Ctrl-C must lose nothing, so samples leave only once they are elsewhere, and an append that
    is interrupted is undone.
    """

    def __init__(self) -> None:
        self.singles: list[Any] = []
        """Extending a list is atomic, so threads add to this one without a lock."""
        self.groups: dict[Inputs, _Group] = {}
        self.grouped_values = 0

    def __bool__(self) -> bool:
        return bool(self.singles or self.groups)

    def count_samples(self) -> int:
        return len(self.singles) // SINGLE_FIELDS + sum(len(g.time) for g in self.groups.values())

    def batches(self) -> tuple[list[Batch], int]:
        """Everything, and how much of `singles` that includes: other threads may be adding."""
        size = len(self.singles)
        grouped = [group.to_batch() for group in self.groups.values() if group.time]
        return [*grouped, *single_batches(self.singles, size)], size

    def group_for(self, inputs: Inputs, rows: int) -> _Group:
        """The group to which the caller is about to append that many rows."""
        if self.singles:
            self._move_singles()
        self.grouped_values += rows * (len(inputs) + 3)
        if inputs not in self.groups:
            self.groups[inputs] = _Group(inputs)
        return self.groups[inputs]

    def _move_singles(self) -> None:
        """Single samples are older than what is about to be appended, so they go first."""
        size, marks = len(self.singles), []
        try:
            for batch in single_batches(self.singles, size):
                group = self.groups.setdefault(batch.inputs, _Group(batch.inputs))
                marks.append((group, len(group.time), len(group.streams)))
                group.append(batch)
        except BaseException:
            for group, rows, names in marks:
                group.cut(rows, names)
            raise
        del self.singles[:size]
        self.grouped_values += size


def single_batches(singles: list[Any], size: int) -> Iterator[Batch]:
    streams, xs, ys, times = (singles[at:size:SINGLE_FIELDS] for at in range(SINGLE_FIELDS))
    if not streams:
        return
    batch = Batch(_one_if_same(streams), None, TREND, [], packed(ys, "d"), None, packed(times, "q"))
    try:
        x = packed(xs, "d")
    except struct.error:  # some are trends
        is_trend = np.equal(np.array(xs, object), np.array(None))
        yield batch.take(is_trend)
        if not is_trend.all():
            yield batch._replace(inputs=PLAIN, x=[np.array(xs, np.float64)]).take(~is_trend)
    else:
        yield batch._replace(inputs=PLAIN, x=[x])


def _one_if_same(names: list[str]) -> list[str]:
    return names[:1] if names[0] == names[-1] and names.count(names[0]) == len(names) else names
