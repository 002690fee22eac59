"""Columns of pandas, Polars and Arrow as numpy arrays, through the objects' own methods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.delivery.wall_clock import WallClock
from livefit.errors import BadRequest, shown
from livefit.frames.iso import iso_times
from livefit.values.floats import Floats, Ints, to_floats, to_inputs
from livefit.values.times import MISSING, to_times

NULL = -1
LISTED_NAMES = 30


class Coded(NamedTuple):
    """A column as its distinct values, and each row's position among them or `NULL`."""

    codes: NDArray[np.signedinteger]
    values: list[Any]


class Series(ABC):
    """One column of a frame. A subclass supplies what its library spells differently."""

    def __init__(self, data: Any, name: object) -> None:
        self._data, self._what = data, f"the column {shown(name)}"
        self._type = str(data.dtype if hasattr(data, "dtype") else data.type)

    def floats(self) -> Floats:
        """The values as float64, with NaN where null."""
        # Left alone, a library would round integers to make room for NaN.
        if (filled := self._integers_and_nulls()) is None:
            return to_floats(self._array(), self._what)
        return np.where(filled[1], np.nan, to_floats(filled[0], self._what))

    def inputs(self) -> Floats:
        """As `floats`, and booleans are 0 and 1."""
        is_boolean = self._type.lower().startswith(("bool", "object", "category"))
        return to_inputs(self._array(), self._what) if is_boolean else self.floats()

    def times(self, clock: WallClock | None = None, stream: str | None = None) -> Ints:
        """The values as nanoseconds, with `MISSING` where null. A `clock` refuses local ones."""
        if self._holds_text():
            codes, texts = self.coded()
            times = np.append(iso_times(texts, self._what), MISSING).take(codes)
        else:
            times = np.asarray(to_times(self._array(), self._what))
        if clock:
            clock.check(self._data, times, self._what, stream)
        return times

    def keys(self) -> Coded:
        """For streams' names: a float32 is 0.1, as a file would show it, not 0.10000000149."""
        codes, values = self.coded()
        is_single = self._type.lower() in ("float32", "float")
        return Coded(codes, list(np.array(values, np.float32)) if is_single else values)

    @abstractmethod
    def coded(self) -> Coded: ...

    @abstractmethod
    def _array(self) -> Any: ...

    @abstractmethod
    def _integers_and_nulls(self) -> tuple[Any, Any] | None:
        """For integers with nulls among them: the values with 0 for null, and which are null."""

    def _holds_text(self) -> bool:
        return "string" in self._type or self._type.startswith(("String", "Categorical", "Enum"))


class _PandasSeries(Series):
    def coded(self) -> Coded:
        codes, values = self._data.factorize()
        return Coded(codes, values.tolist())

    def _array(self) -> Any:
        dtype = self._data.dtype
        return self._data.to_numpy(dtype.base) if hasattr(dtype, "tz") else self._data

    def _integers_and_nulls(self) -> tuple[Any, Any] | None:
        if self._data.dtype.kind not in "iu" or not self._data.hasnans:
            return None
        return self._data.fillna(0), self._data.isna()

    def _holds_text(self) -> bool:
        return bool(self._data.dtype.kind == "O")


class _PolarsSeries(Series):
    def coded(self) -> Coded:
        values = self._data.drop_nulls().unique()
        if values.is_empty():
            return Coded(np.full(len(self._data), NULL), [])
        codes = self._data.replace_strict(values, np.arange(len(values)), default=NULL)
        return Coded(codes.to_numpy(), values.to_list())

    def _array(self) -> Any:
        return (self._data.cast(float) if self._data.dtype.is_decimal() else self._data).to_numpy()

    def _integers_and_nulls(self) -> tuple[Any, Any] | None:
        if not (self._data.dtype.is_integer() and self._data.null_count()):
            return None
        return self._data.fill_null(0).to_numpy(), self._data.is_null().to_numpy()


class _ArrowSeries(Series):
    def coded(self) -> Coded:
        if len(self._data) == 0:  # Arrow cannot join no chunks of some types
            return Coded(np.empty(0, np.int64), [])
        encoded = self._data.dictionary_encode()
        if hasattr(encoded, "chunks"):
            encoded = encoded.combine_chunks()
        codes = encoded.indices.cast("int64").fill_null(NULL)
        return Coded(codes.to_numpy(), encoded.dictionary.to_pylist())

    def _array(self) -> Any:
        data = self._data
        if self._type.startswith("dictionary"):
            data = data.cast(data.type.value_type)
        return np.asarray(data.cast("float64") if self._type.startswith("decimal") else data)

    def _integers_and_nulls(self) -> tuple[Any, Any] | None:
        if not (self._type.startswith(("int", "uint")) and self._data.null_count):
            return None
        return np.asarray(self._data.fill_null(0)), np.asarray(self._data.is_null())


def series_of(frame: Any, name: Any) -> Series:
    """A column by name. In pandas that may also be a level of the index."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return _pandas_series(frame, name)
    if hasattr(frame, "get_column"):
        return _PolarsSeries(frame.to_series(position_of(name, frame.columns)), name)
    if hasattr(frame, "column_names"):
        return _ArrowSeries(frame.column(position_of(name, frame.column_names)), name)
    raise BadRequest(
        "add_frame needs a pandas or Polars DataFrame, or an Arrow Table or RecordBatch, "
        f"not {shown(frame)}"
    )


def _pandas_series(frame: Any, name: Any) -> Series:
    names = frame.columns.tolist()
    # An unnamed index answers to the name that `reset_index` would give it.
    levels = ["index" if level is None else level for level in frame.index.names]
    if name in names or name not in levels:
        data = frame.iloc[:, position_of(name, names + [n for n in levels if n not in names])]
    else:
        data = frame.index.get_level_values(position_of(name, levels))
    if hasattr(data.dtype, "pyarrow_dtype"):
        return _ArrowSeries(data.array.__arrow_array__(), name)
    return _PandasSeries(data, name)


def position_of(name: Any, names: Sequence[Any]) -> int:
    if (count := names.count(name)) == 1:
        return names.index(name)
    if count:
        raise BadRequest(f"the frame has {count} columns named {shown(name)}")
    raise BadRequest(f"the frame has no column {shown(name)}; it has {listed(names) or 'none'}")


def listed(names: Sequence[Any]) -> str:
    """The first names of columns, for a message."""
    return ", ".join(map(shown, names[:LISTED_NAMES])) + ", …" * (len(names) > LISTED_NAMES)
