"""Turns the readings of a wall clock into UTC."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefit.errors import BadRequest
from livefit.terms.zones import OFFSET, offsets_between, utc_offset, zone_named
from livefit.values.floats import Ints
from livefit.values.times import DAY, MISSING
from livefitd.feeds.raw import Names

_RECENT_ROWS = 64
_ALONE_HOURS = 3
"""With no other row within so many repeated hours, either reading of a time suits the series."""
_WINTER_AND_SUMMER = (datetime(2024, 1, 15, tzinfo=UTC), datetime(2024, 7, 15, tzinfo=UTC))


class _Progress(NamedTuple):
    """How far a stream has come through a repeated hour."""

    time: int
    turned: bool


class Zone:
    """A time in the hour that autumn repeats is placed by the order of its stream's rows.

    One that stands alone, as in daily data, is the first of the two.
    """

    def __init__(self, name: str) -> None:
        self.placed = 0
        self._name, self._offset = name, None
        self._recent = np.empty(0, np.int64)
        self._progress: dict[tuple[object, ...], _Progress] = {}
        try:
            zone = zone_named(name)
        except BadRequest as error:
            raise BadRequest(f"--{error}") from None
        if OFFSET.fullmatch(name):
            self._offset = utc_offset(datetime.now(zone))

    @property
    def is_fixed(self) -> bool:
        return self._offset is not None

    def seasons(self) -> dict[str, int]:
        """The offset for each abbreviation, if the zone has one for winter and one for summer."""
        if self.is_fixed:
            return {}
        moments = (each.astimezone(zone_named(self._name)) for each in _WINTER_AND_SUMMER)
        found = {str(moment.tzname()): utc_offset(moment) for moment in moments}
        return found if len(found) > 1 else {}

    def to_utc(self, local: Ints, names: Names) -> Ints:
        """`MISSING` where the clock never showed that time, or the order does not tell when."""
        if self._offset is not None:
            return np.where(local == MISSING, MISSING, local - self._offset)
        early, late = self._convert(local)
        recent = np.concatenate([self._recent, local[local != MISSING]])
        self._recent = recent[-_RECENT_ROWS:].copy()
        if not len(twice := np.flatnonzero(early != late)):
            return early
        steps = np.diff(recent)
        direction = -1 if np.sign(steps).sum() < 0 else 1
        spacing = np.median(np.abs(steps[steps != 0])) if steps.any() else 0
        index = names.places(len(local))
        last_row = np.zeros(len(names.keys), np.int64)
        np.maximum.at(last_row, index, np.arange(len(local)))
        gaps = _gaps(local, index)
        runs = pl.DataFrame({"row": twice, "key": index[twice], "day": local[twice] // DAY})
        for key, _, members in runs.group_by("key", "day", maintain_order=True).agg("row").rows():
            rows = np.array(members)
            repeated = late[rows[0]] - early[rows[0]]
            sparse, ended = bool(spacing >= repeated), bool(last_row[key] > rows[-1])
            turned = self._turned(names.keys[key], direction * early[rows], sparse, ended)
            is_alone = ended and len(rows) == 1 and gaps[rows[0]] >= _ALONE_HOURS * repeated
            if turned is None and is_alone:
                continue
            if turned is None:
                early[rows] = MISSING
            else:
                early[rows] = np.where(turned == (direction > 0), late[rows], early[rows])
                self.placed += len(rows)
        return early

    def _turned(
        self, key: tuple[object, ...], times: Ints, sparse: bool, ended: bool
    ) -> NDArray[np.bool_] | None:
        """Which rows of one repeated hour come after the clock was put back, if that shows."""
        before = self._progress.get(key)
        if before is None or abs(before.time - int(times[0])) > DAY:
            before = _Progress(int(times[0]) - 1, False)
        steps = np.diff(times, prepend=before.time)
        # An hourly log shows the change as the same time twice.
        turns = np.cumsum((steps < 0) | ((steps == 0) & sparse)) + before.turned
        self._progress[key] = _Progress(int(times[-1]), bool(turns[-1]))
        return None if turns[-1] > 1 or (ended and not turns[-1]) else turns > 0

    def _convert(self, local: Ints) -> tuple[Ints, Ints]:
        """The first and the last moment at which the clock showed each time.

        Polars could do this, but the rules that are compiled into it lag those of `zoneinfo`.
        """
        known = local != MISSING
        if not known.any():
            return local.copy(), local
        first, last = int(local[known].min()), int(local.max())
        starts, offsets = offsets_between(first - DAY, last + DAY, self._name)
        # Each offset holds for a span of the clock's readings. Spans overlap or leave a gap.
        earliest = np.searchsorted(starts[1:] + offsets[:-1], local, "right")
        latest = np.searchsorted(starts[1:] + offsets[1:], local, "right")
        known &= earliest <= latest
        early, late = (np.where(known, local - offsets[at], MISSING) for at in (earliest, latest))
        return early, late


def _gaps(local: Ints, streams: NDArray[np.integer]) -> Ints:
    """How far each time is from the nearer of its neighbours in its stream, if it has any here."""
    known = np.flatnonzero(local != MISSING)
    rows = known[np.argsort(streams[known], kind="stable")]
    steps = np.where(np.diff(streams[rows]), DAY, np.abs(np.diff(local[rows])))
    gaps = np.zeros_like(local)
    gaps[rows] = np.minimum(np.r_[DAY, steps], np.r_[steps, DAY])
    return gaps
