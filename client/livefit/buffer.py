"""Gathers small adds, from any streams, into a few large batches."""

import struct
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from livefit.batch import Batch
from livefit.floats import packed
from livefit.names import PLAIN, TREND, Inputs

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
        if weight is not None:
            self._pad_weights()
            self.weight.append(weight)
        self.streams.append(stream)
        for column, value in zip(self.x, x, strict=True):
            column.append(value)
        self.y.append(y)
        self.time.append(time)

    def append(self, batch: Batch) -> None:
        count = len(batch.y)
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
            [np.frombuffer(column) for column in self.x],
            np.frombuffer(self.y),
            np.frombuffer(self.weight) if self.weight else None,
            np.frombuffer(self.time, np.int64),
        )

    def _pad_weights(self) -> None:
        self.weight += array("d", [1.0]) * (len(self.y) - len(self.weight))


class Buffer:
    """Samples that wait to be sent together. Within a stream their order is kept."""

    def __init__(self) -> None:
        self.singles: list[Any] = []
        """Extending a list is atomic, so threads add to this one without a lock."""
        self._groups: dict[Inputs, _Group] = {}
        self.grouped_values = 0

    def __bool__(self) -> bool:
        return bool(self.singles or self._groups)

    def append(self, batch: Batch) -> None:
        self._group(batch.inputs, len(batch.y)).append(batch)

    def append_row(
        self, stream: str, inputs: Inputs, x: Any, y: float, weight: float | None, time: int
    ) -> None:
        self._group(inputs, 1).append_row(stream, x, y, weight, time)

    def take(self) -> list[Batch]:
        batches = [group.to_batch() for group in self._groups.values()]
        self._groups = {}
        self.grouped_values = 0
        return [*batches, *self._take_singles()]

    def _group(self, inputs: Inputs, rows: int) -> _Group:
        if self.singles:
            for batch in self._take_singles():
                self._grown_group(batch.inputs, len(batch.y)).append(batch)
        return self._grown_group(inputs, rows)

    def _grown_group(self, inputs: Inputs, rows: int) -> _Group:
        self.grouped_values += rows * (len(inputs) + 3)
        if inputs not in self._groups:
            self._groups[inputs] = _Group(inputs)
        return self._groups[inputs]

    def _take_singles(self) -> Iterator[Batch]:
        size = len(self.singles)  # other threads may be adding behind these
        streams, xs, ys, times = (
            self.singles[at:size:SINGLE_FIELDS] for at in range(SINGLE_FIELDS)
        )
        del self.singles[:size]
        if not streams:
            return
        batch = Batch(
            _one_if_same(streams), None, TREND, [], packed(ys, "d"), None, packed(times, "q")
        )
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
