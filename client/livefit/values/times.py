"""Times and durations, as int64 nanoseconds. A time with no zone is UTC."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from livefit.errors import BadRequest, shown
from livefit.values.floats import Floats, Ints, is_null, to_float, to_floats

SECOND = 10**9
DAY = 86_400 * SECOND
YEAR = 1461 * DAY // 4
MISSING = -(2**63)  # numpy's NaT
OPEN_START = MISSING + 1  # of a span that has none
EARLIEST = -5_364_662_400 * SECOND  # the year 1800: every age then fits int64
LATEST = 9_000_000_000 * SECOND  # a larger count of seconds is ms, µs or ns by mistake
LONGEST = 100 * YEAR

Time = float | str | date | np.datetime64
Duration = float | str | timedelta | np.timedelta64

_LATEST_SECONDS = LATEST // SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {
    "y": YEAR,
    "w": 7 * DAY,
    "d": DAY,
    "h": 3600 * SECOND,
    "min": 60 * SECOND,
    "ms": 10**6,
    "m": 60 * SECOND,
    "s": SECOND,
    "us": 1000,
    "µs": 1000,
    "ns": 1,
}
_DURATION_PART = rf"(\d{{1,20}}(?:\.\d{{1,20}})?) ?({'|'.join(_UNITS)}) ?"


def to_time(value: object, what: str = "time") -> int:
    """One time. A missing one is `MISSING`."""
    if type(value) is not float and type(value) is not int:
        if isinstance(value, np.datetime64):
            return int(_from_datetime64(np.asarray(value), what))
        if isinstance(value, str):
            return in_range(_from_iso(value, what), what)
        if isinstance(value, date) and not is_null(value):
            return in_range(_from_date(value), what)
        value = int(value) if isinstance(value, np.integer) else to_float(value, what)
    if not abs(value) <= _LATEST_SECONDS:
        if type(value) is float and not math.isfinite(value):
            return MISSING
        raise _not_seconds(value, what)
    whole = math.floor(value)
    return in_range(whole * SECOND + round((value - whole) * 1e9), what)


def to_times(values: Any, what: str = "time") -> int | Ints:
    """One time, or an array of them that may share memory with `values`."""
    if isinstance(values, list | tuple):
        if set(map(type, values)) <= {float, np.float64}:
            return _from_seconds(np.array(values, np.float64), what)
        return np.array([to_time(value, what) for value in values], np.int64)
    if not isinstance(values, range) and not getattr(values, "shape", hasattr(values, "__array__")):
        return to_time(values[()] if isinstance(values, np.ndarray) else values, what)
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray):
        present = ~np.ma.getmaskarray(values)
        times = np.full(values.shape, MISSING)
        times[present] = to_times(values.data[present], what)
        return times
    # A pandas column with a zone would give one object for each time; its base type gives UTC.
    dtype = getattr(values, "dtype", None)
    array = np.asarray(values, dtype.base if dtype is not None and hasattr(dtype, "tz") else None)
    if array.dtype.kind == "M":
        return _from_datetime64(array, what)
    if array.dtype.kind in "OUT":
        return to_times(array.tolist(), what)
    if array.dtype.kind in "iu":
        return _from_seconds(array.astype(np.float64), what)
    return _from_seconds(to_floats(values, what), what)


def checked(nanoseconds: Ints, what: str) -> Ints:
    """These times, unless one lies outside the years that livefit holds."""
    if nanoseconds.size and (nanoseconds.min() < EARLIEST or nanoseconds.max() > LATEST):
        outside = (nanoseconds != MISSING) & ((nanoseconds < EARLIEST) | (nanoseconds > LATEST))
        if outside.any():
            raise _out_of_range(what)
    return nanoseconds


def to_seconds(nanoseconds: Ints) -> Floats:
    """Unix seconds, NaN where missing."""
    nanoseconds = np.ascontiguousarray(nanoseconds)  # which divides several times as fast
    whole = nanoseconds // SECOND
    seconds: Floats = np.add(whole, (nanoseconds - whole * SECOND) / 1e9)
    seconds[nanoseconds == MISSING] = np.nan
    return seconds


def to_duration(value: object, what: str, *, signed: bool = False) -> int:
    """A duration from text such as "15m" or "1h30m", a timedelta, or a number of seconds."""
    if isinstance(value, np.timedelta64):
        value = float(value / np.timedelta64(1, "s"))
    if isinstance(value, timedelta):
        length = value // _MICROSECOND * 1000 + getattr(value, "nanoseconds", 0)
    elif isinstance(value, str):
        if len(value) > 100 or not re.fullmatch(f"[-+]?({_DURATION_PART})+", value):
            raise BadRequest(
                f"{what} must be a duration such as 90s, 15m, 1h30m, 7d or 1y, not {shown(value)}"
            )
        parts = re.findall(_DURATION_PART, value)
        length = round(sum(Decimal(number) * _UNITS[unit] for number, unit in parts))
        length = -length if value.startswith("-") else length
    else:
        seconds = to_float(value, what)
        length = round(seconds * 1e9) if abs(seconds) < 1e18 else LONGEST + 1
    if abs(length) > LONGEST or (length <= 0 and not signed):
        raise BadRequest(f"{what} must be longer than zero and at most 100 years")
    return length


def duration_text(nanoseconds: int) -> str:
    """The exact duration in days, or else the largest unit that holds it, for `to_duration`."""
    units = ("d", "y", "h", "m", "s", "ms", "us", "ns")
    unit = next(each for each in units if nanoseconds % _UNITS[each] == 0)
    return f"{nanoseconds // _UNITS[unit]}{unit}"


def time_text(nanoseconds: int) -> str:
    """The exact time in ISO 8601, as `to_time` reads it."""
    return str(np.datetime64(int(nanoseconds), "ns")).rstrip("0").rstrip(".") + "Z"


def _from_seconds(seconds: Floats, what: str) -> Ints:
    if seconds.size and not np.abs(seconds).max() <= -EARLIEST / SECOND:
        known = np.isfinite(seconds)
        for extreme in (seconds[known].min(initial=0), seconds[known].max(initial=0)):
            to_time(extreme, what)
        return np.where(known, _split_seconds(np.where(known, seconds, 0.0)), MISSING)
    return _split_seconds(seconds)


def _split_seconds(seconds: Floats) -> Ints:
    # Multiplying the whole number by 1e9 would round it to 256 ns.
    whole = np.floor(seconds)
    nanoseconds, fraction = whole.astype(np.int64), np.subtract(seconds, whole, out=whole)
    fraction *= 1e9
    nanoseconds *= SECOND
    nanoseconds += np.rint(fraction, out=fraction).astype(np.int64)
    return nanoseconds


def _from_datetime64(values: Any, what: str) -> Ints:
    if values.dtype != "datetime64[ns]":
        # The cast to nanoseconds wraps around silently.
        checked_years = np.array(["1800", "2255"], "datetime64[Y]")
        if ((values < checked_years[0]) | (values > checked_years[1])).any():
            raise _out_of_range(what)
    return checked(values.astype("datetime64[ns]", copy=False).view(np.int64), what)


def _from_date(value: date) -> int:
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // _MICROSECOND * 1000 + getattr(moment, "nanosecond", 0)


def _from_iso(text: str, what: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise BadRequest(
            f"{what} must be Unix seconds or ISO 8601, such as 2027-01-31T12:00Z, not {shown(text)}"
        ) from None
    below_microseconds = re.search(r"[.,]\d{6}(\d{1,3})", text)
    return _from_date(moment) + (
        int(below_microseconds[1].ljust(3, "0")) if below_microseconds else 0
    )


def in_range(nanoseconds: int, what: str) -> int:
    if not EARLIEST <= nanoseconds <= LATEST:
        raise _out_of_range(what)
    return nanoseconds


def _out_of_range(what: str) -> BadRequest:
    return BadRequest(f"{what} must lie between the years 1800 and 2255")


def _not_seconds(value: Any, what: str) -> BadRequest:
    return BadRequest(
        f"{what} must be Unix seconds, but {shown(value)} looks like ms, µs "
        "or ns: divide it, or pass a datetime64"
    )
