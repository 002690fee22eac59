"""Notices a code for "no reading", such as 99.00 or -9999, that would be fitted as a reading."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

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
_BIN_WIDTH = 2**-5
_COARSE = np.uint64(2**64 - 2**47)
"""Keeps five bits of a float's fraction, so that readings fall into few bins."""

_SPELT = (
    r"(?:(?:99+|9(?:[.,' ]999)+)(?:[.,]9*0*)?[^\d.]"
    r"|9[.,][89]\d*[eEdD]|99+\.\d*(?:0{9}|9{9}))"
)
"""As in 99.00, 9,999, 9.99e+02 and 99.900000000000006."""
_BEFORE, _AFTER = 4, 26
"""The bytes around a number's first 9 that show whether it is a code."""
_IN_WINDOW = r"(?s)\x00(?:..[^\d.]|.[^\d.]0|[^\d.]00)" + _SPELT
"""A NUL marks the start of each such window."""


def may_repeat_in_text(blocks: Iterable[bytes]) -> bool:
    """False only if no code is written twice. It is many times faster than parsing the text."""
    seen: Counter[int] = Counter()
    tail = b"\n" * _BEFORE
    for block in chain(blocks, [b"\n" * _AFTER]):
        data = tail + block
        if b"\0" in data:  # UTF-16, in which the digits are not side by side
            data = data.replace(b"\0", b"")
        tail = data[-_BEFORE - _AFTER :]
        seen.update(text.count("9") for text in _spellings(data))
        if max(seen.values(), default=0) > 1:
            return True
    return False


def _spellings(data: bytes) -> list[str]:
    """The codes that start at least `_BEFORE` bytes from the start and `_AFTER` from the end."""
    if (size := len(data) - _BEFORE - _AFTER) <= 0:
        return []
    text = np.frombuffer(data, np.uint8)
    nine, before = text[_BEFORE:] == ord("9"), text[_BEFORE - 1 :][:size]
    starts = nine[:size] & (nine[1 : size + 1] | nine[2 : size + 2])
    starts &= (before - np.uint8(ord("1")) > 8) & (before != ord("."))
    around = sliding_window_view(text, _BEFORE + _AFTER)[np.flatnonzero(starts)]
    around[:, 0] = 0
    found = pl.Series([around.tobytes().decode("latin-1")]).str.extract_all(_IN_WINDOW)
    return [text[_BEFORE:] for text in found[0]]


def may_repeat_in_tables(tables: Iterable[pl.DataFrame]) -> bool:
    """The same for a source that knows its types."""
    count = 0
    for table in tables:
        for cells in table:
            if cells.dtype.is_numeric():
                count += int(cells.cast(pl.Float64).is_in(list(_CODES)).sum())
            else:
                count += int((cells.cast(pl.String) + " ").str.contains(_SPELT).sum())
        if count > 1:
            return True
    return False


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
        self._bins: list[pl.DataFrame] = []

    def add(self, column: Parsed, names: Names, lines: Ints) -> None:
        streams = np.array([self._keys.setdefault(key, len(self._keys)) for key in names.keys])
        values = np.asarray(column.values, np.float64)
        is_code = pl.Series(values).is_in(list(_CODES)).to_numpy()
        coarse = (values.view(np.uint64) & _COARSE).view(np.float64)
        rows = pl.DataFrame(
            {
                "stream": streams.astype(np.int64)[names.places(len(lines))],
                "is_code": is_code,
                "value": np.where(is_code, values, coarse),
                "line": lines,
            }
        )
        rows = rows if column.faults is None else rows.filter(column.faults == 0)
        line = pl.col("line")
        bins = rows.group_by("stream", "is_code", "value").agg(
            rows=pl.len().cast(pl.Int64), first=line.min(), last=line.max()
        )
        self._bins = [
            pl.concat([*self._bins, bins])
            .group_by("stream", "is_code", "value")
            .agg(pl.sum("rows"), pl.min("first"), pl.max("last"))
        ]

    def round_range(self) -> tuple[float, float]:
        """Powers of ten, or 0, between which every value lies."""
        bins = self._bins[0]
        values = bins["value"].to_numpy() * np.where(bins["is_code"], 1, 1 + _BIN_WIDTH)
        sizes = -values.min(initial=0), values.max(initial=0)
        below, above = (float(10 ** np.ceil(np.log10(size))) if size else 0.0 for size in sizes)
        return -below or 0.0, above

    def suspects(self) -> Iterator[Suspect]:
        """The codes that repeat and lie far from the readings, in the order of the file."""
        keys = list(self._keys)
        for bins in self._bins:
            readings = bins.filter(~pl.col("is_code")).sort("value")
            by_stream = readings.partition_by("stream", as_dict=True)
            codes = bins.filter("is_code", pl.col("rows") > 1).sort("first")
            for stream, _, value, rows, first, last in codes.rows():
                # With no readings of its own, a stream may be a battery that stays at 99%.
                rest = by_stream.get((stream,), readings.clear() if 0 < value < 100 else readings)
                if _is_far(value, rows, rest["value"].to_numpy(), rest["rows"].to_numpy()):
                    yield Suspect(keys[stream], _CODES[value], rows, first, last)


def _is_far(code: float, rows: int, values: Floats, counts: Ints) -> bool:
    if not len(values):
        return False
    reach = _NEAR * abs(code)
    if counts[np.abs(values - code) < reach].sum() >= _NEIGHBOURS * rows:
        return False
    low, high = np.quantile(values, [_STRAYS, 1 - _STRAYS], weights=counts, method="inverted_cdf")
    gap = max(low - code, code - high)
    return bool(gap >= max(reach, (high - low) / 2) or code < 0 <= low)
