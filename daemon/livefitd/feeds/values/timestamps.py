"""Reads the time of each row, from a count, a date as text, or several columns."""

import re

import numpy as np
import polars as pl

from livefit.errors import BadRequest, shown
from livefit.results.display import counted
from livefit.values.floats import Floats, Ints
from livefit.values.times import DAY, EARLIEST, LATEST, MISSING, SECOND
from livefitd.feeds.mapping import TIME_UNITS, Mapping
from livefitd.feeds.raw import Fault, Names, Parsed, RawRows, mask, trimmed
from livefitd.feeds.values.abbreviations import Abbreviations
from livefitd.feeds.values.dates import COMPACT, Dates, Stamps, nanoseconds, with_format
from livefitd.feeds.values.numbers import NO_READING
from livefitd.feeds.values.time_columns import CLOCK_ALONE, joined, stated_unit
from livefitd.feeds.values.zones import Zone

_COUNT = r"^[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?$"
_EXCEL_EPOCH_DAYS = 25_569
# From 1979 on, the size of a Unix time tells its unit.
_RECOGNISED = 300_000_000 * SECOND
_UNIX_UNITS = ("s", "ms", "us", "ns")
_SAMPLED_ROWS = 1000


class Timestamps:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping, self._name = mapping, " and ".join(map(shown, mapping.time))
        self._dates = Dates()
        self._zone = Zone(mapping.tz) if mapping.tz else None
        self._abbreviations = Abbreviations(self._zone)
        self._units: set[str] = set()
        self._seen_recent = False
        self._seen_local = self._seen_any = False
        if form := mapping.time_format:
            if not re.search("%-?[YyFDGsc+x]", form):
                raise BadRequest(f"--time-format {shown(form)} holds no year, so it gives no date")
            if "%Z" in form and not mapping.tz:
                raise BadRequest("%Z skips a zone's name, which gives no offset; give --tz too")
            with_format(pl.Series([""]), form)

    @property
    def zone(self) -> str | None:
        """What times with no zone were taken as, if there were any."""
        return (self._mapping.tz or "UTC") if self._seen_local else None

    @property
    def notes(self) -> list[str]:
        units = (unit for unit in _UNIX_UNITS if unit in self._units)
        notes = [f"times are counts of {unit} since 1970" for unit in units]
        if self._dates.day_first is not None:
            notes.append(f"dates have the {'day' if self._dates.day_first else 'month'} first")
        notes += self._abbreviations.notes
        if self.zone:
            hint = "" if self._zone else " (--tz changes that)"
            notes.append(f"times with no zone were read as {self.zone}{hint}")
        elif self._zone and self._seen_any and not self._abbreviations.needed_zone:
            notes.append("the times are absolute, so --tz had no effect on them")
        if self._zone and self._zone.placed:
            placed = counted(self._zone.placed, "time")
            notes.append(f"the order of the rows placed {placed} in a repeated hour")
        return notes

    def learn_from(self, other: "Timestamps") -> bool:
        if learnt := self._dates.day_first is None and other._dates.day_first is not None:
            self._dates.day_first = other._dates.day_first
        return learnt

    def read(self, rows: RawRows, names: Names) -> Parsed:
        columns, form = self._mapping.time, self._mapping.time_format or ""
        if len(columns) > 1:
            column = joined([rows.cells[name] for name in columns], as_given=bool(form))
            stamps = self._read(column, None)
        else:
            column = rows.cells[columns[0]]
            stamps = self._read(column, stated_unit(rows.time_heading or columns[0]))
        if self._dates.names_zones or "%Z" in form:
            stamps = self._abbreviations.apply(trimmed(column), stamps)
        values, local, unsure, doubt = stamps
        unread = (values == MISSING) | unsure
        # Among times that can be read, an odd one is damage and not a question for the user.
        self._seen_any |= bool((~unread).sum() > unsure.sum())
        if (local := local & ~unread).any():
            self._seen_local = True
            if self._zone:
                utc = self._zone.to_utc(np.where(local, values, MISSING), names)
                values = np.where(local, utc, values)
        elif not unread.any():
            return Parsed(values)
        faults = np.zeros(len(values), np.uint8)
        faults[values == MISSING] = Fault.CLOCK_CHANGE
        if unread.any():
            texts = trimmed(column.filter(unread)).fill_null("")
            absent = mask(texts.str.contains(NO_READING))
            faults[unread] = np.where(absent, Fault.MISSING, Fault.BAD_TIME)
            if self._seen_any:
                return Parsed(values, faults)
            if (clocks := mask(texts.str.contains(CLOCK_ALONE))).any():
                unsure[unread] |= clocks
                doubt = doubt or (
                    f"{shown(texts[int(clocks.argmax())])} in {self._name} has no date; "
                    "give the date's column as a first --time"
                )
            faults[unsure] = Fault.AMBIGUOUS
        return Parsed(values, faults, doubt)

    def _read(self, column: pl.Series, stated: str | None) -> Stamps:
        """`stated` is the heading's unit, which --time-unit outranks."""
        if not (size := len(column)):
            return Stamps(np.empty(0, np.int64), np.empty(0, np.bool_), np.empty(0, np.bool_))
        if column.dtype == pl.Date:
            column = column.cast(pl.Datetime("ms"))
        if isinstance(column.dtype, pl.Datetime):
            local = np.full(size, column.dtype.time_zone is None)
            return Stamps(nanoseconds(column), local, np.zeros(size, np.bool_))
        if self._mapping.time_format:
            return with_format(trimmed(column), self._mapping.time_format)
        sample = trimmed(column.gather_every(size // _SAMPLED_ROWS + 1))
        counts = sample.str.contains(_COUNT).sum()
        unit = self._mapping.time_unit or stated
        if not unit and 2 * sample.str.contains(COMPACT).sum() > counts:
            return self._dates.read(trimmed(column))
        if column.dtype.is_numeric():
            return self._from_counts(column, unit)
        texts = trimmed(column)
        if not counts and not self._mapping.time_unit:
            return self._dates.read(texts)
        # Sensors that share a topic or a file need not write their times alike.
        is_count = mask(texts.str.contains(_COUNT))
        stamps = self._from_counts(texts.set(pl.Series(~is_count), None), unit)
        if is_count.all():
            return stamps
        return stamps.patched(~is_count, self._dates.read(texts.filter(~is_count)))

    def _from_counts(self, counts: pl.Series, given: str | None) -> Stamps:
        wholes, fractions = _split(counts)
        size = len(counts)
        values, unsure = np.full(size, MISSING), np.zeros(size, np.bool_)
        if given == "excel":
            wholes = np.where(wholes == MISSING, MISSING, wholes - _EXCEL_EPOCH_DAYS)
        smallest, largest = wholes.min(), wholes.max()
        if given and not self._mapping.time_unit and not self._seen_recent:
            # Among Unix times a small count is an unset clock, whatever the heading says.
            self._seen_recent = bool(2 * (wholes > _RECOGNISED // TIME_UNITS[given]).sum() > size)
        earliest = EARLIEST if given and not self._seen_recent else _RECOGNISED
        for unit in [given] if given else _UNIX_UNITS:
            scale = TIME_UNITS[unit]
            low, high = earliest // scale + 1, LATEST // scale - 1
            if largest < low or smallest > high:
                continue
            scaled = wholes * scale
            if fractions is not None:
                # A spreadsheet's days hold no more than milliseconds.
                grain = 10**6 if scale == DAY else 1
                scaled += np.rint(fractions * (scale // grain)).astype(np.int64) * grain
            if low <= smallest and largest <= high:
                values = scaled
            elif (inside := (wholes >= low) & (wholes <= high)).any():
                values[inside] = scaled[inside]
            else:
                continue
            self._units.add(unit)
        doubt = ""
        if not given and (unsure := (values == MISSING) & (wholes != MISSING)).any():
            doubt = (
                f"{shown(str(counts[int(unsure.argmax())]))} in {self._name} is not a recent Unix "
                "time, so its unit is unknown; give --time-unit s, ms, us, ns or excel (days), or "
                "--time-format"
            )
        return Stamps(values, np.full(size, given == "excel"), unsure, doubt)


def _split(counts: pl.Series) -> tuple[Ints, Floats | None]:
    """Whole parts and fractions, kept apart since one float would round to 240 ns."""
    if not counts.dtype.is_float():
        wholes = counts.cast(pl.Int64, strict=False) if not counts.dtype.is_decimal() else None
        if wholes is not None and wholes.null_count() == counts.null_count():
            return wholes.fill_null(MISSING).to_numpy(), None
    text = pl.first().cast(pl.String).str.replace(",", ".", literal=True)
    number = text.cast(pl.Float64, strict=False)
    pieces = text.str.split_exact(".", 1).struct
    exact = ~text.str.contains("[-eE]")
    whole = pl.when(exact).then(pieces[0].cast(pl.Int64, strict=False))
    fraction = pl.when(exact).then(("0." + pieces[1]).cast(pl.Float64, strict=False))
    both = counts.to_frame().select(
        whole=whole.otherwise(number.floor().cast(pl.Int64, strict=False)).fill_null(MISSING),
        fraction=fraction.otherwise(number - number.floor()).fill_nan(0).fill_null(0),
    )
    return both["whole"].to_numpy(), both["fraction"].to_numpy()
