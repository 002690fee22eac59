"""A batch of samples: the checked form of one `add`, for the client and the daemon alike."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.errors import BadRequest, over_limit, shown
from livefit.values import limits
from livefit.values.floats import Floats, Ints, to_floats, to_inputs
from livefit.values.names import (
    PLAIN,
    TREND,
    Inputs,
    JoinedNames,
    check_stream_name,
    checked_inputs,
    checked_names,
    join_names,
)

_PIECE_BYTES = 1 << 20
_NUMBERED = tuple(f"x{at + 1}" for at in range(limits.TERMS))
_EMPTY = np.empty(0)


class Batch(NamedTuple):
    """Samples that share their input names. The arrays may belong to the caller."""

    streams: Sequence[str]
    """One name for all rows, one for each row, or the names that `name_index` points to."""
    name_index: NDArray[np.int32] | None
    inputs: Inputs
    x: list[Floats] | Floats
    """The columns. A matrix that was given row by row is held transposed."""
    y: Floats
    weight: Floats | None
    time: int | Ints
    """Nanoseconds."""

    @property
    def size_bytes(self) -> int:
        return len(self.y) * 8 * (len(self.x) + 2) + 16 * len(self.streams)

    def pieces(self) -> Iterator["Batch"]:
        """The batch in pieces that suit one message. `once` relies on their size being fixed."""
        rows = _PIECE_BYTES // (8 * (len(self.x) + 2))
        if len(self.y) <= rows:
            yield self
        else:
            yield from (self.take(slice(at, at + rows)) for at in range(0, len(self.y), rows))

    def take(self, rows: slice | NDArray[np.bool_]) -> "Batch":
        """These rows, with only the names that they use."""
        streams, index = self.streams, self.name_index
        if index is not None:
            lowest = int(index[rows].min())
            index = index[rows] - lowest
            used = np.bincount(index) > 0
            streams = [streams[at] for at in (np.flatnonzero(used) + lowest).tolist()]
            index = index if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[index]
        elif len(streams) > 1:
            streams = streams[rows] if isinstance(rows, slice) else list(compress(streams, rows))
        return Batch(
            streams,
            index,
            self.inputs,
            [column[rows] for column in self.x],
            self.y[rows],
            None if self.weight is None else self.weight[rows],
            self.time if isinstance(self.time, int) else self.time[rows],
        )

    def with_inputs(self, inputs: Inputs) -> "Batch":
        """The batch with its inputs in this order."""
        if inputs == self.inputs:
            return self
        return self._replace(inputs=inputs, x=[self.x[self.inputs.index(name)] for name in inputs])

    def flat_times(self) -> Ints:
        if isinstance(self.time, int):
            return np.full(len(self.y), self.time, np.int64)
        return np.ascontiguousarray(self.time)

    def flat_values(self) -> tuple[Floats, Floats, Floats]:
        """Contiguous x, y and weight, with the inputs end to end. What is absent is empty."""
        x = self.x[0] if len(self.x) == 1 else np.ravel(self.x) if len(self.x) else _EMPTY
        weight = _EMPTY if self.weight is None else np.ascontiguousarray(self.weight)
        return np.ascontiguousarray(x), np.ascontiguousarray(self.y), weight

    def to_request(self) -> dict[str, Any]:
        """An `add` request that owns copies of the columns."""
        request: dict[str, Any] = {
            "op": "add",
            "stream": self.streams[0] if len(self.streams) == 1 else join_names(self.streams),
            "y": self.y.tobytes(),
            "time_ns": self.time if isinstance(self.time, int) else self.time.tobytes(),
        }
        if self.name_index is not None and len(self.streams) > 1:
            request["index"] = self.name_index.tobytes()
        if self.inputs:
            request["x"] = {name: x.tobytes() for name, x in zip(self.inputs, self.x, strict=True)}
        if self.weight is not None:
            request["weight"] = self.weight.tobytes()
        return request


def make_batch(
    stream: Any,
    x: Any,
    y: Any,
    weight: Any,
    time: int | Ints,
    index: NDArray[np.int32] | None = None,
) -> Batch:
    """Check the shapes of one call. `y` decides how many samples it holds."""
    outputs = to_floats(y, "y")
    is_plain = type(stream) is str and weight is index is None and type(time) is int
    if is_plain and type(x) is np.ndarray and x.ndim == 1 and x.shape == outputs.shape:
        # The commonest call, which for a few rows the general checks would slow by half.
        return Batch(
            [check_stream_name(stream)], None, PLAIN, [to_floats(x, "x")], outputs, None, time
        )
    if outputs.ndim > 1:
        raise BadRequest(f"y must be a number or one column, not of shape {outputs.shape}")
    count = outputs.size
    inputs, columns = (TREND, []) if x is None else _named_columns(x, outputs.ndim == 0)
    for name, column in zip(
        inputs, columns if isinstance(columns, list) else columns[:1], strict=False
    ):
        _check_length(column, count, name)
    weights = None if weight is None else to_floats(weight, "weight")
    if weights is not None:
        weights = np.full(count, weights) if weights.ndim == 0 else weights
        _check_length(weights, count, "weight")
    if not isinstance(time, int):
        _check_length(time, count, "time")
    streams = _stream_names(stream)
    if index is not None:
        _check_length(index, count, "index")
        if count and not 0 <= index.min() <= index.max() < len(streams):
            raise BadRequest("index points outside the list of streams")
    elif not isinstance(stream, str) and len(streams) != count:
        raise BadRequest(f"there are {len(streams)} stream names for {count} values of y")
    return Batch(streams, index, inputs, columns, outputs.reshape(count), weights, time)


def _named_columns(x: Any, one_sample: bool) -> tuple[Inputs, list[Floats] | Floats]:
    """The names and columns of inputs given as a mapping, a data frame, or numbers."""
    if (names := labels_of(x, one_sample)) is not None:
        if not all(isinstance(name, str) for name in names):
            raise BadRequest("the names of inputs must be text")
        read = to_floats if isinstance(x, dict) else to_inputs
        return checked_inputs(names), [np.atleast_1d(read(x[name], name)) for name in names]
    values = to_floats(x, "x")
    if values.ndim == 0 or (values.ndim == 1 and not one_sample):
        return PLAIN, [values.reshape(-1)]
    if values.ndim > 2:
        raise BadRequest(f"x must have one or two dimensions, not {values.ndim}")
    columns = np.atleast_2d(values).T
    if len(columns) > limits.TERMS:
        raise over_limit(f"the number of inputs, {len(columns)},", limits.TERMS)
    return checked_inputs(_NUMBERED[: len(columns)]), columns


def _stream_names(stream: Any) -> Sequence[str]:
    if isinstance(stream, str) or not hasattr(stream, "__len__"):
        return [check_stream_name(stream)]
    if isinstance(stream, bytes | dict):
        raise BadRequest(f"stream must be a name or a list of names, not {shown(stream)}")
    if isinstance(stream, JoinedNames):
        return stream
    if isinstance(stream, list):
        return checked_names(stream)
    return checked_names(
        list(stream) if isinstance(stream, Sequence) else np.asarray(stream).tolist()
    )


def labels_of(x: Any, may_be_a_row: bool) -> tuple[Any, ...] | None:
    """The names in a mapping, a data frame, or one row of a pandas frame."""
    if hasattr(x, "columns"):
        return tuple(getattr(x, "column_names", None) or x.columns)
    if not hasattr(x, "keys"):
        return None
    if not hasattr(x, "__array__"):
        return tuple(x.keys())
    return tuple(x.keys()) if may_be_a_row and all(isinstance(k, str) for k in x.keys()) else None  # noqa: SIM118


def _check_length(column: NDArray[Any], count: int, what: str) -> None:
    if column.shape != (count,):
        size = column.size if column.ndim == 1 else f"the shape {column.shape} of"
        raise BadRequest(f"{shown(what)} has {size} values but y has {count}")
