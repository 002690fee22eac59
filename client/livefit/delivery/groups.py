"""Joins small batches that share their input names into one batch."""

from array import array

import numpy as np

from livefit.values.batch import Batch
from livefit.values.names import Inputs

Copied = tuple[list[str], list[bytes], bytes, bytes | None, int | bytes]
"""The names (one, or one for each row), x, y, weight and time of a batch."""


def copied(batch: Batch) -> Copied:
    streams, index, _, x, y, weight, time = batch
    if index is not None and len(streams) > 1:
        streams = list(map(streams.__getitem__, index.tolist()))
    return (
        [*streams],
        [column.tobytes() for column in x],
        y.tobytes(),
        None if weight is None else weight.tobytes(),
        time if isinstance(time, int) else time.tobytes(),
    )


class Group:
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

    def append(self, rows: Copied) -> None:
        streams, x, y, weight, time = rows
        count = len(y) // 8
        if weight is not None:
            self._pad_weights()
            self.weight.frombytes(weight)
        if len(streams) == 1:
            self.runs.append((len(self.streams), count))
        self.streams += streams
        for column, values in zip(self.x, x, strict=True):
            column.frombytes(values)
        self.y.frombytes(y)
        if isinstance(time, int):
            self.time += array("q", [time]) * count
        else:
            self.time.frombytes(time)

    def to_batch(self) -> Batch:
        if self.weight:
            self._pad_weights()
        streams, index = one_if_same(self.streams), None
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
        if missing := len(self.y) - len(self.weight):
            self.weight += array("d", [1.0]) * missing


class Groups(dict[Inputs, Group]):
    def __missing__(self, inputs: Inputs) -> Group:
        group = self[inputs] = Group(inputs)
        return group

    def batches(self) -> list[Batch]:
        return [group.to_batch() for group in self.values()]


def one_if_same(names: list[str]) -> list[str]:
    return names[:1] if names[0] == names[-1] and names.count(names[0]) == len(names) else names
