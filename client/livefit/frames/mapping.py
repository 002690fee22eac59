"""From a data frame to a batch of samples. Python works on each stream, never on each row."""

from collections.abc import Mapping, Sequence
from time import time_ns
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.delivery import adding
from livefit.delivery.connection import Steps
from livefit.delivery.outbox import Outbox
from livefit.delivery.wall_clock import WallClock
from livefit.errors import BadRequest, shown
from livefit.frames.series import NULL, Coded, series_of
from livefit.frames.template import NameTemplate
from livefit.values.batch import Batch
from livefit.values.floats import Ints
from livefit.values.names import TREND, checked_inputs

Label = str | int
XColumns = Label | Sequence[Label] | Mapping[str, Label] | None
YColumns = Label | Sequence[Label]

UNNAMED_MESSAGE = "a column of its stream's name is null"


class FrameSamples(NamedTuple):
    batch: Batch
    unnamed: int
    """Samples left out because a column of their stream's name is null."""


class FrameMapping:
    """Which columns make a sample, and which name its stream."""

    def __init__(
        self, stream: str, x: XColumns, y: YColumns, time: Label | None, weight: Label | None
    ) -> None:
        self.stream, self.time, self.weight = stream, time, weight
        self._template = NameTemplate(stream)
        self.keys = self._template.keys
        self.x = _labels(list(x.values()) if isinstance(x, Mapping) else x, "x")
        self.y = _labels(y, "y")
        names = x if isinstance(x, Mapping) else map(str, self.x)
        self.inputs = TREND if x is None else checked_inputs(tuple(names))
        for label, what in ((time, "time"), (weight, "weight")):
            if label is not None:
                _labels([label], what)
        if not self.y or len(set(self.y)) < len(self.y):
            raise BadRequest("y must name one column, or several different ones")
        if len(self.y) > 1 and not self._template.has_y:
            raise BadRequest("with several y columns, put {y} in the stream's name")
        if x is None and time is None:
            raise BadRequest("a frame needs x, or time for a trend; else all rows share one moment")

    def __repr__(self) -> str:
        """Part of Spark's `once` digest, so a change makes old keys refuse their retries."""
        inputs = dict(zip(self.inputs, self.x, strict=True))
        return f"FrameMapping{(self.stream, inputs or None, self.y, self.time, self.weight)}"

    @property
    def columns(self) -> list[Label]:
        """Every column that is read."""
        labels = [*self.keys, *self.x, *self.y, self.time, self.weight]
        return [label for label in dict.fromkeys(labels) if label is not None]

    def samples(
        self, frame: Any, now: int | None = None, clock: WallClock | None = None
    ) -> FrameSamples:
        """The arrays may share memory with the frame. With no time column, the time is `now`."""
        outputs = [series_of(frame, label).floats() for label in self.y]
        count = len(outputs[0])
        names, index = self.streams(frame, count)
        order: Any = slice(None) if index is None else _grouped(index, len(names))
        rows = order if len(outputs) == 1 else order % count
        y = (outputs[0] if len(outputs) == 1 else np.concatenate(outputs))[order]
        batch = Batch(
            names,
            None if index is None else index[order],
            self.inputs,
            [series_of(frame, label).inputs()[rows] for label in self.x],
            y,
            None if self.weight is None else series_of(frame, self.weight).floats()[rows],
            (now or time_ns())
            if self.time is None
            else series_of(frame, self.time).times(clock, self.stream)[rows],
        )
        return FrameSamples(batch, count * len(outputs) - len(y))

    def streams(self, frame: Any, count: int) -> tuple[list[str], NDArray[np.int32] | None]:
        """The names in order, and each sample's position among them, or None if all share one.

        The order makes the batch, and so its `once` digest, the same however the keys were coded.
        """
        if not self.keys and len(self.y) == 1:
            return [self._template.name(self.y[0], {})], None
        codes, keys = _combined([series_of(frame, key).keys() for key in self.keys], count)
        fields = [dict(zip(self.keys, values, strict=True)) for values in keys]
        names = [[self._template.name(y, each) for each in fields] for y in self.y]
        distinct = sorted({name for some in names for name in some} - {""})
        position = {name: at for at, name in enumerate(distinct)} | {"": NULL}
        tables = [np.array([position[name] for name in some], np.int32) for some in names]
        return distinct, np.concatenate([table[codes] for table in tables])


def add(
    outbox: Outbox, mapping: FrameMapping, samples: FrameSamples, once: str | None
) -> Steps[None]:
    """Take all the samples, or none."""
    yield from outbox.admit()
    adding.add_batch(outbox, samples.batch, once, timed=mapping.time is not None)
    if samples.unnamed:
        skips = {"count": samples.unnamed, "stream": mapping.stream, "message": UNNAMED_MESSAGE}
        with outbox.lock:
            outbox.session.tally({"skips": {"missing": skips}})
    if outbox.attend():
        yield from outbox.follow_up()


def _labels(given: Any, what: str) -> list[Label]:
    many = isinstance(given, Sequence) and not isinstance(given, str)
    labels = [] if given is None else list(given) if many else [given]
    for label in labels:
        if not isinstance(label, str | int):
            raise BadRequest(f"{what} must name a column, not be {shown(label)}")
    return labels


def _grouped(index: NDArray[np.int32], streams: int) -> Ints:
    """The samples that have a stream, with each stream's together and in their own order.

    A message then names few streams, and the daemon takes long runs: three times as fast.
    """
    # numpy sorts integers of up to 16 bits by radix.
    order = np.argsort((index - NULL).astype(np.min_scalar_type(streams)), kind="stable")
    return order[np.count_nonzero(index == NULL) :]


def _combined(columns: list[Coded], count: int) -> Coded:
    """The combinations of values that occur, as tuples, with None for a null."""
    codes: Ints = np.zeros(count, np.int64)
    combinations: list[tuple[Any, ...]] = [()]
    for column in columns:
        values = [None, *column.values]
        codes = codes * len(values) + column.codes - NULL
        used, codes = _renumbered(codes, len(combinations) * len(values))
        pairs = (divmod(code, len(values)) for code in used.tolist())
        combinations = [(*combinations[earlier], values[at]) for earlier, at in pairs]
    return Coded(codes, combinations)


def _renumbered(codes: Ints, bound: int) -> tuple[Ints, Ints]:
    """The codes that occur, and each row's position among them."""
    if bound > len(codes):
        return np.unique(codes, return_inverse=True)
    occurs = np.zeros(bound, bool)  # a table is many times faster than a sort
    occurs[codes] = True
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[codes]
