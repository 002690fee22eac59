"""The units in which a slope is shown to people. Fields stay per second."""

from collections.abc import Iterable
from typing import NamedTuple

from livefit.results.coefficients import Fields, time_place, time_slope
from livefit.results.display import height_text
from livefit.values.times import DAY, SECOND, YEAR, to_duration

_SMALLEST_SHOWN = 0.01
"""A smaller slope is mostly zeros, so it is given per a longer unit, up to a day."""


class Unit(NamedTuple):
    """What a slope is given per. The default is for an input other than time."""

    seconds: float = 1.0
    suffix: str = ""
    name: str = ""

    def scaled(self, slope: float | None) -> float | None:
        return None if slope is None else slope * self.seconds

    def text(self, slope: float | None, digits: int = 6) -> str:
        return height_text(self.scaled(slope), digits) + ("" if slope is None else self.suffix)

    def of(self, y_unit: str | None) -> "Unit":
        """With y's unit in front: "L/h", or "L/unit" for an input, whose unit is not known."""
        return self._replace(suffix=f" {y_unit}{self.suffix or '/unit'}") if y_unit else self


def fitted_unit(result: Fields) -> str | None:
    """The unit of a fit's or a score's figures. Those in log(y) or the like have none."""
    return result.get("unit") if result.get("target", "y") == "y" else None


_NAMED = (
    Unit(1.0, "/s", "second"),
    Unit(60.0, "/min", "minute"),
    Unit(3600.0, "/h", "hour"),
    Unit(DAY / SECOND, "/day", "day"),
    Unit(YEAR / SECOND, "/year", "year"),
)


def unit_per(per: str) -> Unit:
    seconds = to_duration(per, "per") / SECOND
    suffix = next((unit.suffix for unit in _NAMED if unit.seconds == seconds), f"/{per}")
    return Unit(seconds, suffix, per)


def named_unit(unit: Unit) -> Unit:
    """The longest of second, minute, hour, day and year that is no longer than this."""
    return max((each for each in _NAMED if each.seconds <= unit.seconds), default=_NAMED[0])


def unit_for(fits: Iterable[Fields], per: str | None = None) -> Unit:
    """One unit for all of these fits that have the time as a term, so that their slopes compare."""
    timed = (fit for fit in fits if time_place(fit) is not None and fit["start"] != fit["end"])
    return _typical((_suited(fit["end"] - fit["start"], time_slope(fit)) for fit in timed), per)


def row_unit_for(rows: Iterable[Fields], per: str | None = None) -> Unit:
    """`unit_for`, for rows of `fits`."""
    timed = (row for row in rows if is_timed(row) and row["start"] != row["end"])
    slopes = (
        (row["end"] - row["start"], row.get("slope") or row.get("coef.time")) for row in timed
    )
    return _typical((_suited(*each) for each in slopes), per)


def is_timed(row: Fields) -> bool:
    """Whether a row's `slope` or `coef.time` is per second."""
    return bool(row["timed"])


def rate_unit_for(forecasts: Iterable[Fields], per: str | None = None) -> Unit:
    rated = (each for each in forecasts if each["rate"] is not None)
    return _typical((_suited(each["end"] - each["since"], each["rate"]) for each in rated), per)


def _typical(units: Iterable[Unit], per: str | None) -> Unit:
    if per:
        return unit_per(per)
    ordered = sorted(units) or [_NAMED[0]]
    return ordered[len(ordered) // 2]


def _suited(length: float, slope: float | None) -> Unit:
    """The longest unit that the data cover twice, or a longer one if the slope would be tiny."""
    covered = max(unit for unit in _NAMED if length >= 2 * unit.seconds or unit.seconds == 1)
    legible = next(
        unit
        for unit in _NAMED
        if not slope or abs(slope) * unit.seconds >= _SMALLEST_SHOWN or unit.name == "day"
    )
    return max(covered, legible)
