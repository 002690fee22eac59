"""A crossing in words, the same from a `Forecast`, a `Fit`, a row of `fits` or a check."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

from livefit.results.crossing import Crossing
from livefit.results.display import (
    cell,
    date_text,
    percent_text,
    quantity_text,
    span_text,
    with_unit,
)
from livefit.results.forecast import Forecast, crossings_of
from livefit.results.outlook import Side

_MOST_DIGITS = 15


class Words(NamedTuple):
    answer: str
    """For a cell under the heading "reaches Y"."""
    claim: str
    """The answer as a clause that names the level."""
    remark: str = ""
    """Where the series is now, and whatever qualifies the answer."""

    @property
    def sentence(self) -> str:
        return "; ".join(filter(None, [self.claim, self.remark]))


@dataclass(slots=True)
class Prospect:
    """What a stream will do about a level. Only a trend's crossing has a state."""

    COLUMNS: ClassVar = (
        *("state", "crossing", "crossing_low", "crossing_high", "remaining"),
        *("reading", "heading", "age", "end", "doubted"),
    )
    """What `of_row` reads."""

    level: float
    crossing: Crossing | None
    confidence: float = 0.95
    reading: float | None = None
    heading: str | None = None
    age: float | None = None
    doubted: float | None = None
    input: str = "x"
    obstacle: str = "there is no straight line that gets there"
    """Why there is no crossing."""
    unit: str | None = None
    name: str = ""
    """What comes before the level, such as "its floor of "."""

    @classmethod
    def of_forecast(cls, forecast: Forecast, level: float, side: Side | None) -> Self:
        return cls.of_forecasts([forecast], level, side)[0]

    @classmethod
    def of_forecasts(cls, forecasts: list[Forecast], level: float, side: Side | None) -> list[Self]:
        return [
            cls(level, found, f.level, f.reading, f.heading, f.age, f.doubted, unit=f.unit)
            for f, found in zip(forecasts, crossings_of(forecasts, level, side), strict=True)
        ]

    @classmethod
    def of_row(cls, row: Mapping[str, Any], level: float) -> Self:
        at, remaining, age = row["crossing"], row["remaining"], row["age"]
        if at is None and row["state"] is None:
            return cls(level, None)
        if None not in (at, remaining, row["end"]) and remaining < 0:
            age = at - remaining - row["end"]  # by the forecast's "now", which may be a span's end
        found = Crossing(at, row["crossing_low"], row["crossing_high"], row["state"], remaining)
        return cls(
            level,
            found,
            reading=row["reading"],
            heading=row["heading"],
            age=age,
            doubted=row["doubted"],
            unit=row.get("unit"),
        )

    @property
    def position(self) -> str:
        """Such as "6, below 10 and falling"."""
        if self.reading is None:
            return ""
        gap = self.reading - self.level
        side = "above" if gap > 0 else "below" if gap < 0 else "at"
        # Enough digits to tell the reading from the level.
        ratio = min(max(abs(self.reading / gap) if gap else 1, 1), 10 ** (_MOST_DIGITS - 2))
        digits = max(math.ceil(math.log10(ratio)) + 2, 4)
        course = f" and {self.heading}" if self.heading else ""
        if self.doubted is not None:
            doubted = quantity_text(self.doubted, self.unit, digits)
            course += f", but for an unconfirmed reading of {doubted}"
        reading = quantity_text(self.reading, self.unit, digits)
        return f"{reading}, {side} {level_text(self.level)}{course}"

    def words(self) -> Words:
        level, found = self.name + with_unit(level_text(self.level), self.unit), self.crossing
        if found is None:
            return Words(cell(None), f"no crossing of {level}", self.obstacle)
        position = self.position
        now = position and f"now {position}"
        silence = f"the newest reading is {span_text(self.age)} old: {position}"
        when = wait_text(found.remaining)
        match found.state:
            case "reached":
                return Words("reached", f"has reached {level}", now)
            case "overdue":
                return Words(f"overdue, due {when}", f"overdue, due at {level} {when}", silence)
            case "approaching":
                return Words(when, f"reaches {level} {when}", now)
            case "receding":
                return Words("not heading there", f"not heading for {level}", now)
            case "unknown":
                why = "too short a run" if self.heading else "too few readings"
                why = "no readings" if self.reading is None else why
                remark = now if found.at is None else f"{now}; a guess is {when}"
                if (found.remaining or 0) < 0:
                    remark = f"{silence}; a guess is that it got there {when}"
                return Words(f"unknown, {why}", f"no forecast for {level} ({why})", remark)
        place = f"at {self.input} = {cell(found.at, 8)}"
        return Words(place, f"reaches {level} {place}")

    def detail(self) -> str:
        """The expected time and the range, where there are any."""
        found, reach = self.crossing, f"{percent_text(self.confidence)} range"
        if found is None or found.state in ("reached", "unknown"):
            return ""
        if found.state is None:
            low, high = ("unbounded" if x is None else cell(x, 8) for x in (found.low, found.high))
            return f"{reach} {low} to {high}"
        if found.state == "receding" and found.low is None:
            return f"the whole {reach} is not heading there"
        if found.state == "receding":
            return f"the {reach} allows it from {date_text(found.low)}"
        high = "never" if found.high is None else date_text(found.high)
        return f"expected at {date_text(found.at)}; {reach} {date_text(found.low)} to {high}"

    def lines(self) -> list[str]:
        return list(filter(None, [self.words().sentence, self.detail()]))

    def fields(self) -> dict[str, Any] | None:
        """The `crossing` of a command's JSON."""
        return vars(self.crossing) if self.crossing else None


@lru_cache(maxsize=256)
def level_text(level: float) -> str:
    return cell(float(level), _MOST_DIGITS)


def wait_text(seconds: float | None) -> str:
    if seconds is None:
        return cell(None)
    return f"in {span_text(seconds)}" if seconds >= 0 else f"{span_text(-seconds)} ago"
