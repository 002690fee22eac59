"""Gives each row its time: from --time, from its format, from --step, or from when it came."""

import dataclasses
import math
from time import time_ns
from typing import Any

import numpy as np
import polars as pl

from livefit.errors import BadRequest
from livefit.values.floats import Ints
from livefit.values.times import EARLIEST, LATEST, MISSING, to_duration
from livefitd.feeds.mapping import STAMP, Mapping
from livefitd.feeds.raw import Fault, FeedError, Names, Parsed, RawRows
from livefitd.feeds.values.timestamps import Timestamps


class Timing:
    """`is_live`: rows come as they are made. `is_needed`: a made-up time would change the fit."""

    def __init__(self, mapping: Mapping, *, is_live: bool, is_needed: bool) -> None:
        self._mapping, self._is_live, self._is_needed = mapping, is_live, is_needed
        self.written = Timestamps(
            dataclasses.replace(mapping, time=mapping.time or (STAMP,), step=None)
        )
        """The reader of the times that the source holds."""
        self._steps = _Steps(to_duration(mapping.step, "--step"), is_live) if mapping.step else None

    def read(self, rows: RawRows, names: Names) -> Parsed | None:
        """None means now, for every row."""
        if self._steps:
            return self._steps.read(rows, names)
        if rows.stamps is not None:
            return self._completed(self._stamped(rows, rows.stamps, names), rows)
        if self._mapping.time:
            return self.written.read(rows, names)
        if rows.arrived is not None:
            return self._completed(Parsed(np.full(len(rows.lines), MISSING)), rows)
        if not self._is_live and not self._mapping.x:
            raise BadRequest("a file needs --x, or --time or --step for a trend against time")
        return None

    def _stamped(self, rows: RawRows, stamps: Ints | pl.Series, names: Names) -> Parsed:
        if not isinstance(stamps, pl.Series):
            is_absent = stamps == MISSING
            if scale := rows.stamp_nanoseconds:
                is_bad = ~is_absent & ((stamps < EARLIEST // scale) | (stamps > LATEST // scale))
                faults = is_bad * np.uint8(Fault.BAD_TIME)
                return Parsed(np.where(is_absent, MISSING, stamps * scale), faults)
            stamps = pl.Series(stamps).set(pl.Series(is_absent), None)
        found = self.written.read(rows._replace(cells=stamps.to_frame(STAMP)), names)
        is_given = stamps.is_not_null().to_numpy()
        return found._replace(faults=None if found.faults is None else found.faults * is_given)

    def _completed(self, times: Parsed, rows: RawRows) -> Parsed:
        """Rows that carry no time get that of their arrival, if that says when they were made."""
        faults = np.zeros(len(rows.lines), np.uint8) if times.faults is None else times.faults
        if not (is_absent := (times.values == MISSING) & (faults == 0)).any():
            return times
        now = time_ns() if self._is_live else MISSING
        values = np.where(is_absent, now if rows.arrived is None else rows.arrived, times.values)
        is_unknown = is_absent & (values == MISSING)
        values[is_unknown] = time_ns()
        if self._is_needed:
            faults[is_unknown] = Fault.QUEUED if self._is_live else Fault.NO_TIME
        return Parsed(values, faults, times.doubt)


class _Steps:
    """Each stream's rows are evenly spaced: from 1970 in a file, and from now in a live source."""

    def __init__(self, step: int, is_live: bool) -> None:
        self._step, self._is_live = step, is_live
        self._next: dict[tuple[Any, ...], int] = {}
        self._first_line = self._gap = math.inf
        self._last: tuple[RawRows, Parsed] | None = None

    def read(self, rows: RawRows, names: Names) -> Parsed:
        if self._last and self._last[0] is rows:  # again, now that a doubt has been settled
            return self._last[1]
        if not self._is_live:
            self._refuse_gaps(rows)
        places, origin = names.places(len(rows.lines)), time_ns() if self._is_live else 0
        starts = [self._next.get(key, origin) for key in names.keys]
        counts = np.bincount(places, minlength=len(starts)).tolist()
        ends = [start + count * self._step for start, count in zip(starts, counts, strict=True)]
        if max(ends, default=0) > LATEST:
            raise BadRequest("with this --step, the rows run past the year 2255")
        self._next.update(zip(names.keys, ends, strict=True))
        earlier = pl.DataFrame({"key": places}).select(pl.int_range(pl.len()).over("key"))
        times = np.array(starts, np.int64)[places] + earlier.to_series().to_numpy() * self._step
        self._last = rows, Parsed(times)
        return self._last[1]

    def _refuse_gaps(self, rows: RawRows) -> None:
        self._first_line = min([self._first_line, *rows.lines[:1].tolist()])
        empty = (line for kind, line in rows.ignored if kind == "empty" and line > self._first_line)
        self._gap = min([self._gap, *empty])
        if rows.lines.max(initial=0) > self._gap:
            raise FeedError(
                f"line {self._gap} is empty, so --step cannot tell whether a reading is missing "
                "there; write NA in it if one is, or remove it"
            )
