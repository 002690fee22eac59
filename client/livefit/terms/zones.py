"""What the clocks of a time zone show, for whole columns of times."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import pairwise

import numpy as np

from livefit.errors import BadRequest, shown
from livefit.values.floats import Ints
from livefit.values.times import DAY, EARLIEST, LATEST, SECOND, to_time

OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?")
_STRETCH = 512 * DAY
"""A zone's changes of offset are searched for, and remembered, for this much time at once."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def zone_named(name: object) -> tzinfo:
    if name == "UTC":
        return UTC
    if isinstance(name, str) and (found := OFFSET.fullmatch(name)):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    from zoneinfo import ZoneInfo  # slow to import, and seldom needed

    try:
        return ZoneInfo(name)  # type: ignore[arg-type]
    except (KeyError, ValueError, TypeError, OSError):
        wanted = "a zone such as Europe/Berlin or an offset such as +01:00"
        raise BadRequest(f"tz must be {wanted}, not {shown(name)}") from None


def utc_offset(moment: datetime) -> int:
    """In nanoseconds."""
    return (moment.utcoffset() or timedelta()) // timedelta(seconds=1) * SECOND


def is_local(value: object) -> bool:
    """Whether this is a date, or ISO 8601 text with no zone, whose moment depends on a zone."""
    try:
        if isinstance(value, str):
            return datetime.fromisoformat(value).tzinfo is None
    except ValueError:
        return False
    return type(value) is date


def from_local(shown_time: int, zone: str) -> int:
    """When the zone's clocks first showed a time. One that they skipped keeps the old offset."""
    if zone == "UTC":
        return shown_time
    clock = (_EPOCH + timedelta(seconds=shown_time // SECOND)).replace(tzinfo=zone_named(zone))
    return min(max(shown_time - utc_offset(clock), EARLIEST), LATEST)


def to_time_in(zone: str, value: object, what: str = "time") -> int:
    """As `to_time`, but a date, or text with no zone, is read on the clocks of this one."""
    time = to_time(value, what)
    return from_local(time, zone) if is_local(value) else time


def local_times(times: Ints, zone: str) -> Ints:
    """The readings of the zone's clocks, as if they were UTC."""
    if zone == "UTC" or not times.size:
        return times
    last = max(int(times.max()), EARLIEST)
    first = int(times.min(initial=last, where=times >= EARLIEST))
    starts, offsets = offsets_between(first, last, zone)
    return times + offsets[np.searchsorted(starts, times, "right") - 1]


def offsets_between(first: int, last: int, zone: str) -> tuple[Ints, Ints]:
    """From when on each offset from UTC holds. The first starts no later than `first`."""
    stretches = range(first // _STRETCH, last // _STRETCH + 1)
    starts, offsets = np.array([each for at in stretches for each in _changes(zone, at)]).T
    return starts, offsets


@lru_cache(maxsize=4096)
def _changes(name: str, stretch: int) -> list[tuple[int, int]]:
    zone = zone_named(name)

    def offset(seconds: int) -> int:
        return utc_offset((_EPOCH + timedelta(seconds=seconds)).astimezone(zone))

    start = stretch * _STRETCH // SECOND
    days = [(at, offset(at)) for at in range(start, start + _STRETCH // SECOND + 1, DAY // SECOND)]
    changes = [(start * SECOND, days[0][1])]
    for (before, old), (after, new) in pairwise(days):
        while old != new and after - before > 1:
            middle = (before + after) // 2
            before, after = (middle, after) if offset(middle) == old else (before, middle)
        changes += [(after * SECOND, new)] * (old != new)
    return changes
