"""What the clocks of a time zone show, for whole columns of times."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise

import numpy as np

from livefit.errors import BadRequest, shown
from livefit.values.floats import Ints
from livefit.values.times import DAY, EARLIEST, SECOND

_STRETCH = 512 * DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def zone_named(name: object) -> tzinfo:
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo  # slow to import, and seldom needed

    try:
        return ZoneInfo(name)  # type: ignore[arg-type]
    except (KeyError, ValueError, TypeError, OSError):
        raise BadRequest(f"tz must be a zone such as Europe/Berlin, not {shown(name)}") from None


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
        moment = (_EPOCH + timedelta(seconds=seconds)).astimezone(zone)
        return (moment.utcoffset() or timedelta()) // timedelta(seconds=1) * SECOND

    start = stretch * _STRETCH // SECOND
    days = [(at, offset(at)) for at in range(start, start + _STRETCH // SECOND + 1, DAY // SECOND)]
    changes = [(start * SECOND, days[0][1])]
    for (before, old), (after, new) in pairwise(days):
        while old != new and after - before > 1:
            middle = (before + after) // 2
            before, after = (middle, after) if offset(middle) == old else (before, middle)
        changes += [(after * SECOND, new)] * (old != new)
    return changes
