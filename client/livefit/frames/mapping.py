"""From a data frame to a batch of samples. Python works on each stream, never on each row."""

import math
from collections.abc import Mapping, Sequence
from string import Formatter
from time import time_ns
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.delivery import adding
from livefit.delivery.connection import Steps
from livefit.delivery.outbox import Outbox
from livefit.errors import BadRequest, shown
from livefit.frames.columns import NULL, Coded, column_of
from livefit.values.batch import Batch
from livefit.values.floats import Ints
from livefit.values.names import TREND, check_stream_name, checked_inputs

Label = str | int
XColumns = Label | Sequence[Label] | Mapping[str, Label] | None
YColumns = Label | Sequence[Label]

UNNAMED_MESSAGE = "a column of its stream's name is null"
_Y_FIELD = "y"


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
        self._parts = _parse_template(stream)
        fields = dict.fromkeys(field for _, field, _ in self._parts if field is not None)
        self.keys = [field for field in fields if field != _Y_FIELD]
        self.x = _labels(list(x.values()) if isinstance(x, Mapping) else x, "x")
        self.y = _labels(y, "y")
        names = x if isinstance(x, Mapping) else map(str, self.x)
        self.inputs = TREND if x is None else checked_inputs(tuple(names))
        for label, what in ((time, "time"), (weight, "weight")):
            if label is not None:
                _check_label(label, what)
        if not self.y or len(set(self.y)) < len(self.y):
            raise BadRequest("y must name one column, or several different ones")
        if len(self.y) > 1 and _Y_FIELD not in fields:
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

    def samples(self, frame: Any, now: int | None = None) -> FrameSamples:
        """The arrays may share memory with the frame. With no time column, the time is `now`."""
        outputs = [column_of(frame, label).floats() for label in self.y]
        count = len(outputs[0])
        names, index = self.streams(frame, count)
        order: Any = slice(None)
        if index is not None:
            order = _grouped(index, len(names))
        rows = order if len(outputs) == 1 else order % count
        y = (outputs[0] if len(outputs) == 1 else np.concatenate(outputs))[order]
        batch = Batch(
            names,
            None if index is None else index[order],
            self.inputs,
            [column_of(frame, label).floats()[rows] for label in self.x],
            y,
            None if self.weight is None else column_of(frame, self.weight).floats()[rows],
            (now or time_ns()) if self.time is None else column_of(frame, self.time).times()[rows],
        )
        return FrameSamples(batch, count * len(outputs) - len(y))

    def streams(self, frame: Any, count: int) -> tuple[list[str], NDArray[np.int32] | None]:
        """The names in order, and each sample's position among them, or None if all share one.

        The order makes the batch, and so its `once` digest, the same however the keys were coded.
        """
        if not self.keys and len(self.y) == 1:
            return [self._name({_Y_FIELD: self.y[0]})], None
        codes, keys = _combined([column_of(frame, key).coded() for key in self.keys], count)
        fields = [dict(zip(self.keys, values, strict=True)) for values in keys]
        names = [[self._name({**each, _Y_FIELD: y}) for each in fields] for y in self.y]
        distinct = sorted({name for some in names for name in some} - {""})
        position = {name: at for at, name in enumerate(distinct)} | {"": NULL}
        tables = [np.array([position[name] for name in some], np.int32) for some in names]
        return distinct, np.concatenate([table[codes] for table in tables])

    def _name(self, fields: dict[str, Any]) -> str:
        """Empty if a key is null."""
        name = ""
        for literal, field, spec in self._parts:
            name += literal
            if field is None:
                continue
            if (value := _key(fields[field])) is None:
                return ""
            try:
                name += format(value, spec)
            except (TypeError, ValueError) as error:
                message = f"{{{field}:{spec}}} cannot show {shown(value)}: {error}"
                raise BadRequest(message) from None
        return check_stream_name(name)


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
        yield from outbox.wait_for_room()


def _parse_template(stream: object) -> list[tuple[str, str | None, str]]:
    """Literal text, then a column and its format. Dots and brackets are part of a column's name."""
    if not isinstance(stream, str):
        raise BadRequest(f'stream must be a name such as "mote/{{id}}", not {shown(stream)}')
    try:
        return [(text, field, spec or "") for text, field, spec, _ in Formatter().parse(stream)]
    except ValueError as error:
        raise BadRequest(f"the stream's name {shown(stream)} is malformed: {error}") from None


def _labels(given: Any, what: str) -> list[Label]:
    if given is None:
        return []
    many = isinstance(given, Sequence) and not isinstance(given, str)
    return [_check_label(label, what) for label in (given if many else [given])]


def _check_label(label: object, what: str) -> Label:
    if not isinstance(label, str | int):
        raise BadRequest(f"{what} must name a column, not be {shown(label)}")
    return label


def _key(value: Any) -> Any:
    """A key as it appears in a name, or None."""
    if isinstance(value, float):
        # One null turns pandas' integers into floats, which must not rename their streams.
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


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
