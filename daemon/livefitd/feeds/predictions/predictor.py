"""Gives each row its prediction, or the reason why it has none."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from livefit import BadRequest, Fit
from livefit.errors import shown
from livefit.values.times import MISSING
from livefitd.feeds import naming
from livefitd.feeds.feeder import count_faults
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.predictions.columns import Added
from livefitd.feeds.predictions.drift import drift_warning
from livefitd.feeds.predictions.inputs import TIME, columns_for, needs_of, needs_time, numbers_of
from livefitd.feeds.raw import Fault, Faults, Parsed
from livefitd.feeds.samples import Converter, Output, Samples, first_faults
from livefitd.feeds.tally import Tally

NOW = "now"
"""As --time: each row's time of arrival."""


class Predictor:
    """`flags` are the fields of a `Mapping` as the user gave them; the fits supply the rest."""

    def __init__(self, fits: Callable[[], dict[str, Fit]], flags: dict[str, Any]) -> None:
        self._latest, self._flags = fits, flags
        self._fits = fits()
        self._columns: dict[str, str] = {}
        """The column of each input."""
        self._needs, self._has_warned = needs_of(self._fits.values()), False
        self.converter = Converter(self._mapping())

    def refresh(self) -> None:
        """Take up the newest fits, and with messages any inputs that they newly need."""
        if (fits := self._latest()) is self._fits:
            return
        self._fits = fits
        if self._flags["has_topics"] and (needs := needs_of(fits.values())) != self._needs:
            self._needs = needs
            self.converter.remap(self._mapping())
        elif not self._columns and self._flags["x"] and fits:
            self._columns = columns_for(needs_of(fits.values()).numbers, self._flags["x"])

    def _mapping(self) -> Mapping:
        flags, needs = self._flags, self._needs
        self._columns = columns_for(needs.numbers, flags["x"]) if self._fits else {}
        named = (flag.partition("=")[2] or flag for flag in flags["x"])
        x = tuple(dict.fromkeys(self._columns.values() if self._fits else named))
        if not x and not needs.time and not flags["has_topics"] and not flags["time"]:
            raise BadRequest("until there is a stream, --x or --time must name the columns to read")
        times = () if flags["time"] == (NOW,) else flags["time"] or (TIME,) * needs.time
        if not x and not times and not flags["has_topics"]:
            raise BadRequest("a trend needs each row's --time")
        settled: dict[str, Any] = {"x": x, "time": times, "whole": True}
        settled["tz"] = flags["tz"] or needs.zone
        if not self._fits and not x:  # rules can name no column yet
            settled |= {"missing": (), "valid": {}}
        if not times:
            settled |= {"time_format": None, "time_unit": None}
        return Mapping(**flags | settled)

    @property
    def notes(self) -> list[str]:
        renamed = ((name, column) for name, column in self._columns.items() if name != column)
        inputs = [f"the input {shown(name)} is read from {shown(col)}" for name, col in renamed]
        return inputs + self.converter.notes

    def apply(self, samples: Samples, tally: Tally) -> Added:
        mapping, rows = self.converter.mapping, samples.rows
        size = len(rows.lines)
        values = {column: _known(parsed) for column, parsed in samples.numbers.items()}
        times, time_faults = self._times(samples)
        # A retained message is a reading like any other, unless its age matters.
        damage = None if rows.faults is None else rows.faults * (rows.faults != Fault.RETAINED)
        results, faults = np.full((4, size), np.nan), np.zeros(size, np.uint8)
        for stream, part in _groups(samples, mapping):
            fit = self._fits.get(stream)
            inputs = {name: self._columns.get(name, "") for name in numbers_of(fit)} if fit else {}
            if not fit or not fit.model or not all(column in values for column in inputs.values()):
                faults[part] = Fault.NO_FIT if stream else Fault.BAD_NAME
                continue
            x = {name: values[column][part] for name, column in inputs.items()}
            causes = [samples.numbers[column].faults for column in inputs.values()]
            if needs_time(fit):
                x[TIME], causes = times[part], [time_faults, *causes]
                if not self._has_warned and (warning := drift_warning(fit, x[TIME])):
                    self._has_warned = True
                    tally.note([warning])
            with np.errstate(all="ignore"):
                results[0, part] = fit.predict(x)
                results[1, part], results[2, part] = fit.predict_interval(x) or (np.nan, np.nan)
                if mapping.y:
                    results[3, part] = fit.screened(values[mapping.y[0]][part]) - results[0, part]
            cause = first_faults(*(None if each is None else each[part] for each in causes))
            undefined = ~np.isfinite(results[0, part]) * np.uint8(Fault.UNDEFINED)
            faults[part] = undefined if cause is None else np.where(cause, cause, undefined)
        if (failed := first_faults(damage, faults)) is not None:
            results[:, failed != 0] = np.nan
        _count(tally, samples, failed, mapping)
        names = ("predicted", "low", "high", *["residual"] * bool(mapping.y))
        return {
            name: pl.Series(each).set(pl.Series(~np.isfinite(each)), None)
            for name, each in zip(names, results, strict=False)
        }

    def _times(self, samples: Samples) -> tuple[Any, Faults]:
        size = len(samples.rows.lines)
        parsed = None if self._flags["time"] == (NOW,) else samples.time
        times, faults = np.full(size, time.time_ns()), np.zeros(size, np.uint8)
        arrived = np.full(size, parsed is None and self._flags["time"] in ((), (NOW,)))
        if parsed:
            if (
                self._flags["has_topics"]
                and not self._flags["time"]
                and samples.rows.stamps is None
            ):
                arrived = samples.rows.cells[TIME].is_null().to_numpy()
            times = np.where(arrived, times, parsed.values).astype(np.int64, copy=False)
            faults = faults if parsed.faults is None else parsed.faults * ~arrived
        elif not self._flags["time"] and not self._flags["has_topics"]:
            faults[:] = Fault.MISSING  # the fit came to need a time after the header was read
        if samples.rows.faults is not None:
            faults[arrived & (samples.rows.faults == Fault.RETAINED)] = Fault.RETAINED
        return np.where(faults, MISSING, times).view("M8[ns]"), faults


def _known(parsed: Parsed) -> Any:
    return (
        parsed.values if parsed.faults is None else np.where(parsed.faults, np.nan, parsed.values)
    )


def _groups(samples: Samples, mapping: Mapping) -> Iterator[tuple[str, Any]]:
    """Each stream, with the places of its rows."""
    streams = map(naming.StreamNames(mapping, "".join(mapping.y)).__getitem__, samples.names.keys)
    if (keys := samples.names.of_row) is None:
        return iter([(next(streams), slice(None))])
    ends = np.cumsum(np.bincount(keys, minlength=len(samples.names.keys)))
    return zip(streams, np.split(np.argsort(keys, kind="stable"), ends[:-1]), strict=True)


def _count(tally: Tally, samples: Samples, faults: Faults | None, mapping: Mapping) -> None:
    rows = samples.rows
    tally.read += len(rows.lines)
    tally.notes.update(dict.fromkeys(rows.notes))
    for kind, line in rows.ignored:
        tally.ignore(kind, line)
    count_faults(tally, samples, Output("", [], faults), mapping, slice(0, None))
