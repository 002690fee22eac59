"""Finds the codes for "no reading" in a column, which would be fitted as readings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from livefit.values.floats import Floats, Ints
from livefitd.feeds.raw import Names, Parsed
from livefitd.feeds.values import usual_codes
from livefitd.feeds.values.outlying import FEWEST_LEVELS, FEWEST_REPEATS, NEAR, STRAYS, is_outlying

_ROWS_AND_LINES = pl.sum("rows"), pl.min("first"), pl.max("last")
_COUNTS = {"rows": int, "first": int, "last": int}


class Suspect(NamedTuple):
    key: tuple[Any, ...]
    """The values that name its stream."""
    code: float
    rows: int
    first_line: int
    last_line: int


class Census:
    """How often each of the usual codes occurs in one column, and where its other values lie.

    Each stream is judged by itself, since one column may hold both humidity and temperature.
    """

    def __init__(self) -> None:
        self._keys: dict[tuple[Any, ...], int] = {}
        self._codes = pl.DataFrame(schema={"stream": int, "code": float, **_COUNTS})
        self._readings = pl.DataFrame(
            schema={"bin": int, "low": float, "high": float, "levels": int, **_COUNTS}
        )
        """Each stream has bins of its own. A bin holds at least `levels` distinct values."""

    def add(self, column: Parsed, names: Names, lines: Ints) -> None:
        numbers = [self._keys.setdefault(key, len(self._keys)) for key in names.keys]
        good = slice(None) if column.faults is None else column.faults == 0
        streams = np.array(numbers, np.int64)[names.places(len(lines))[good]]
        values, lines = np.asarray(column.values[good], np.float64), lines[good]
        at = usual_codes.places_of_codes(values)
        codes = [streams[at], values[at], np.ones_like(at), lines[at], lines[at]]
        self._codes = (
            self._codes.vstack(pl.DataFrame(codes, self._codes.schema, orient="col"))
            .group_by("stream", "code")
            .agg(*_ROWS_AND_LINES)
        )
        rows = {
            "bin": streams * usual_codes.BINS + usual_codes.bins_of(values),
            "value": values,
            "line": lines,
        }
        value, line = pl.col("value"), pl.col("line")
        bins = (
            pl.DataFrame({name: np.delete(cells, at) for name, cells in rows.items()})
            .group_by("bin")
            .agg(
                low=value.min(),
                high=value.max(),
                levels=value.n_unique(),
                rows=pl.len(),
                first=line.min(),
                last=line.max(),
            )
        )
        self._readings = (
            self._readings.vstack(bins.cast(self._readings.schema))
            .group_by("bin")
            .agg(pl.min("low"), pl.max("high"), pl.max("levels"), *_ROWS_AND_LINES)
        )

    def round_range(self) -> tuple[float, float]:
        """Powers of ten, or 0, between which every value lies."""
        values = np.concatenate(
            [self._readings["low"], self._readings["high"], self._codes["code"]]
        )
        sizes = -values.min(initial=0), values.max(initial=0)
        below, above = (float(10 ** np.ceil(np.log10(size))) if size else 0.0 for size in sizes)
        return -below or 0.0, above

    def suspects(self, *, is_one_quantity: bool) -> list[Suspect]:
        """The values that repeat and lie far from the readings, in the order of the file."""
        readings = self._readings.with_columns(stream=pl.col("bin") // usual_codes.BINS)
        found = [*self._far_codes(readings, is_one_quantity), *self._outlying(readings)]
        return sorted(found, key=lambda suspect: suspect.first_line)

    def _far_codes(self, readings: pl.DataFrame, is_one_quantity: bool) -> Iterator[Suspect]:
        keys, repeated = list(self._keys), self._codes.filter(pl.col("rows") > 1)
        by_stream = _by_stream(readings, repeated)
        for stream, value, rows, first, last in repeated.rows():
            # With no readings of its own, a stream may be a battery that stays at 99%.
            may_compare = is_one_quantity and not 0 < value < 100
            rest = by_stream.get((stream,), readings if may_compare else readings.clear())
            if len(rest) and usual_codes.is_far(value, rows, *_nearest_to(value, rest)):
                yield Suspect(keys[stream], usual_codes.CODES[value], rows, first, last)

    def _outlying(self, readings: pl.DataFrame) -> Iterator[Suspect]:
        keys, lone = list(self._keys), _lone_at_an_end(readings)
        by_stream = _by_stream(readings, lone)
        for stream, value, rows, first, last in lone.select("stream", "low", *_COUNTS).rows():
            rest = by_stream[stream,].filter(pl.col("low") != value)
            if is_outlying(value, *_nearest_to(value, rest)):
                yield Suspect(keys[stream], value, rows, first, last)


def _by_stream(readings: pl.DataFrame, wanted: pl.DataFrame) -> dict[Any, pl.DataFrame]:
    return readings.join(wanted, "stream", "semi").partition_by("stream", as_dict=True)


def _nearest_to(value: float, bins: pl.DataFrame) -> tuple[Floats, Ints]:
    """Each bin's end on the side of this value, and its rows."""
    return np.clip(value, bins["low"].to_numpy(), bins["high"].to_numpy()), bins["rows"].to_numpy()


def _lone_at_an_end(readings: pl.DataFrame) -> pl.DataFrame:
    """The few bins that may be outlying: one value, repeated, with next to nothing beyond it."""
    value, rows = pl.col("low"), pl.col("rows")
    beyond = pl.when(value > 0).then(rows.cum_sum(reverse=True)).otherwise(rows.cum_sum()) - rows
    room = pl.min_horizontal(value - pl.col("high").shift(), value.shift(-1) - value)
    return readings.sort("low").filter(
        value == pl.col("high"),
        rows >= FEWEST_REPEATS,
        pl.sum("levels").over("stream") > FEWEST_LEVELS,
        (beyond <= STRAYS * (rows.sum() - rows)).over("stream"),
        (room >= NEAR / 2 * value.abs()).over("stream"),
        value != 0,
    )
