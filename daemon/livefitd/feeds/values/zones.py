"""Turns the readings of a wall clock into UTC."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefit.errors import BadRequest, shown
from livefit.terms.zones import zone_named
from livefit.values.floats import Ints
from livefit.values.times import DAY, MISSING, SECOND
from livefitd.feeds.naming import Names

OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?")
_RECENT_ROWS = 64
_WINTER_AND_SUMMER = np.array(["2024-01-15", "2024-07-15"], "datetime64[ms]")


class _Progress(NamedTuple):
    """How far a stream has come through a repeated hour."""

    time: int
    turned: bool


class Zone:
    """A time in the hour that autumn repeats is placed by the order of its stream's rows."""

    def __init__(self, name: str) -> None:
        self.placed = 0
        self._name, self._offset = name, None
        self._recent = np.empty(0, np.int64)
        self._progress: dict[tuple[object, ...], _Progress] = {}
        if found := OFFSET.fullmatch(name):
            minutes = int(found[2]) * 60 + int(found[3] or 0)
            self._offset = int(f"{found[1]}{minutes}") * 60 * SECOND
            return
        try:
            self._convert(np.zeros(1, np.int64), "earliest")
        except pl.exceptions.PolarsError:
            raise BadRequest(
                f"--tz must be a zone such as Europe/Berlin or an offset such as +01:00, "
                f"not {shown(name)}"
            ) from None

    @property
    def is_fixed(self) -> bool:
        return self._offset is not None

    def seasons(self) -> dict[str, int]:
        """The offset for each abbreviation, if the zone has one for winter and one for summer."""
        if self.is_fixed:
            return {}
        utc = pl.Series(_WINTER_AND_SUMMER).dt.replace_time_zone("UTC")
        local = utc.dt.convert_time_zone(self._name).dt
        offsets = (local.base_utc_offset() + local.dst_offset()).dt.total_nanoseconds()
        found = dict(zip(local.strftime("%Z"), offsets, strict=True))
        return found if len(found) > 1 else {}

    def to_utc(self, local: Ints, names: Names) -> Ints:
        """`MISSING` where the clock never showed that time, or the order does not tell when."""
        if self._offset is not None:
            return np.where(local == MISSING, MISSING, local - self._offset)
        early, late = self._convert(local, "earliest"), self._convert(local, "latest")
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
        runs = pl.DataFrame({"row": twice, "key": index[twice], "day": local[twice] // DAY})
        for key, _, members in runs.group_by("key", "day", maintain_order=True).agg("row").rows():
            rows = np.array(members)
            sparse = bool(spacing >= late[rows[0]] - early[rows[0]])
            ended = bool(last_row[key] > rows[-1])
            turned = self._turned(names.keys[key], direction * early[rows], sparse, ended)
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

    def _convert(self, local: Ints, ambiguous: str) -> Ints:
        moments = pl.Series(local.view("datetime64[ns]"))
        zoned = moments.dt.replace_time_zone(
            self._name, ambiguous=pl.Series([ambiguous]), non_existent="null"
        )
        return zoned.to_physical().fill_null(MISSING).to_numpy(writable=True)


def zone_setting(name: str) -> str | None:
    """--tz as a stream's `tz`, which is a name. Only offsets of whole hours have one."""
    if not (found := OFFSET.fullmatch(name)):
        zone_named(name)
        return name
    hours = int(found[1] + found[2])
    if int(found[3] or 0) or hours < -12:
        return None
    return f"Etc/GMT{-hours:+}" if hours else "UTC"  # these names have the opposite sign
