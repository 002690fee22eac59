"""Notices a code for "no reading", such as 99.00 or -9999, that would be fitted as a reading."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from livefit.values.floats import Floats, Ints
from livefitd.feeds.naming import Names
from livefitd.feeds.raw import Parsed

_WRITTEN = [
    f"{sign}{'9' * whole}.{'9' * decimals}"
    for sign in "+-"
    for whole in range(2, 11)
    for decimals in range(6)
]
_CODES = {float(np.float32(text)): float(text) for text in _WRITTEN if text.count("9") < 8} | {
    float(text): float(text) for text in _WRITTEN
}
"""The code that each value stands for. float32 holds 99.9 only roughly."""

_NEAR = 1 / 3
"""Of a code's size. Humidity of 70% may well go on to 99."""
_STRAYS = 0.01
"""The share of the readings at each end that does not count towards their range."""
_NEIGHBOURS = 0.05
"""A real value has at least this many readings near it for each time that it occurs."""
_DROPPED_BITS = np.uint64(47)
"""Five bits of a float's fraction are left, so that readings fall into few bins."""
_BIN_WIDTH = 2**-5
_BINS = 1 << 17


def _bins_of(values: Floats) -> Ints:
    return (values.view(np.uint64) >> _DROPPED_BITS).view(np.int64)


_HAS_CODES = np.isin(np.arange(_BINS), _bins_of(np.array(list(_CODES))))


def places_of_codes(values: Floats) -> Ints:
    likely = np.flatnonzero(_HAS_CODES.take(_bins_of(values)))
    return likely.compress(pl.Series(values[likely]).is_in(list(_CODES)).to_numpy())


class Suspect(NamedTuple):
    key: tuple[Any, ...]
    """The values that name its stream."""
    code: float
    rows: int
    first_line: int
    last_line: int


class Census:
    """How often each code occurs in one column, and roughly where its other values lie.

    Each stream is judged by itself, since one column may hold both humidity and temperature.
    """

    def __init__(self) -> None:
        self._keys: dict[tuple[Any, ...], int] = {}
        self._readings = pl.DataFrame(schema={"bin": pl.Int64, "rows": pl.Int64})
        """Each stream has `_BINS` of its own."""
        self._codes = pl.DataFrame(
            schema={"stream": int, "code": float, "rows": int, "first": int, "last": int}
        )

    def add(self, column: Parsed, names: Names, lines: Ints) -> None:
        numbers = [self._keys.setdefault(key, len(self._keys)) for key in names.keys]
        good = slice(None) if column.faults is None else column.faults == 0
        streams = np.array(numbers, np.int64)[names.places(len(lines))[good]]
        values, lines = np.asarray(column.values[good], np.float64), lines[good]
        at = places_of_codes(values)
        codes = [streams[at], values[at], np.ones_like(at), lines[at], lines[at]]
        self._codes = (
            self._codes.vstack(pl.DataFrame(codes, self._codes.schema, orient="col"))
            .group_by("stream", "code")
            .agg(pl.sum("rows"), pl.min("first"), pl.max("last"))
        )
        bins = pl.Series("bin", np.delete(streams * _BINS + _bins_of(values), at))
        counts = bins.value_counts(name="rows").cast(pl.Int64)
        self._readings = self._readings.vstack(counts).group_by("bin").sum()

    def round_range(self) -> tuple[float, float]:
        """Powers of ten, or 0, between which every value lies."""
        values = np.append(_values_of(self._readings) * (1 + _BIN_WIDTH), self._codes["code"])
        sizes = -values.min(initial=0), values.max(initial=0)
        below, above = (float(10 ** np.ceil(np.log10(size))) if size else 0.0 for size in sizes)
        return -below or 0.0, above

    def suspects(self, *, is_one_quantity: bool) -> Iterator[Suspect]:
        """The codes that repeat and lie far from the readings, in the order of the file."""
        keys, readings = list(self._keys), self._readings
        numbered = readings.with_columns(stream=pl.col("bin") // _BINS)
        by_stream = numbered.partition_by("stream", as_dict=True)
        repeated = self._codes.filter(pl.col("rows") > 1).sort("first")
        for stream, value, rows, first, last in repeated.rows():
            # With no readings of its own, a stream may be a battery that stays at 99%.
            may_compare = is_one_quantity and not 0 < value < 100
            rest = by_stream.get((stream,), readings if may_compare else readings.clear())
            if len(rest) and _is_far(value, rows, _values_of(rest), rest["rows"].to_numpy()):
                yield Suspect(keys[stream], _CODES[value], rows, first, last)


def _values_of(readings: pl.DataFrame) -> Floats:
    """The end of each bin that is nearer to 0."""
    return (readings["bin"].to_numpy().astype(np.uint64) << _DROPPED_BITS).view(np.float64)


def _is_far(code: float, rows: int, values: Floats, counts: Ints) -> bool:
    reach = _NEAR * abs(code)
    if counts[np.abs(values - code) < reach].sum() >= _NEIGHBOURS * rows:
        return False
    low, high = np.quantile(values, [_STRAYS, 1 - _STRAYS], weights=counts, method="inverted_cdf")
    gap = max(low - code, code - high)
    return bool(gap >= max(reach, (high - low) / 2) or code < 0 <= low)
