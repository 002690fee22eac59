"""The limits that `check` holds a stream to, and its unit. They are settings that touch no sum."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from livefit.errors import BadRequest, shown
from livefit.terms.zones import is_local, to_time_in
from livefit.values.floats import to_float
from livefit.values.times import (
    MISSING,
    OPEN_START,
    SECOND,
    duration_text,
    time_text,
    to_duration,
    to_time,
)

_UNIT_CHARACTERS = 32


class Limits(NamedTuple):
    """Durations and times are nanoseconds."""

    floor: float | None = None
    ceiling: float | None = None
    warn_within: int | None = None
    crit_within: int | None = None
    stale: int | None = None
    baseline: tuple[int, int] | None = None
    recent: int = 3600 * SECOND
    tolerance: float | None = None
    unit: str | None = None

    def is_any(self) -> bool:
        return (self.floor, self.ceiling, self.stale, self.baseline) != (None,) * 4

    def contradiction(self) -> str | None:
        if self.floor is not None and self.ceiling is not None and self.floor >= self.ceiling:
            return f"floor={self.floor:.15g} is not below ceiling={self.ceiling:.15g}"
        if self.warn_within and self.crit_within and self.crit_within > self.warn_within:
            warn, crit = duration_text(self.warn_within), duration_text(self.crit_within)
            return f"crit_within={crit} is longer than warn_within={warn}, so it would never warn"
        return None

    def to_wire(self) -> dict[str, Any]:
        """In the form that `configure` takes."""
        values = self._asdict()
        for name in ("warn_within", "crit_within", "stale", "recent"):
            values[name] = values[name] and duration_text(values[name])
        if self.baseline:
            values["baseline"] = [
                None if at == OPEN_START else time_text(at) for at in self.baseline
            ]
        return values


def _level(value: Any, name: str) -> float:
    if type(value) is bool or not math.isfinite(level := to_float(value, name)):
        raise BadRequest(f"{name} must be a finite number, not {shown(value)}")
    return level


def _tolerance(value: Any, name: str) -> float:
    if (size := _level(value, name)) <= 0:
        raise BadRequest(f"tolerance must be above 0, not {shown(value)}")
    return size


def _baseline(value: Any, name: str) -> tuple[int | str, int | str]:
    """An edge with no zone stays text, since one pattern may match streams of several zones."""
    if not isinstance(value, list | tuple) or len(value) != 2 or value[1] is None:
        raise BadRequest(f"baseline must be [start, end], not {shown(value)}")
    start = OPEN_START if value[0] is None else to_time(value[0], "the baseline's start")
    if not MISSING < start < (end := to_time(value[1], "the baseline's end")):
        raise BadRequest("a baseline must start before it ends")
    return _edge(start, value[0]), _edge(end, value[1])


def _edge(time: int, written: Any) -> int | str:
    return time_text(time).removesuffix("Z") if is_local(written) else time


def with_baseline_in(zone: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Parsed settings, with the edges of any baseline as nanoseconds."""
    if not (edges := settings.get("baseline")):
        return settings
    start, end = (to_time_in(zone, edge) if isinstance(edge, str) else edge for edge in edges)
    return settings | {"baseline": (min(start, end), end)}


def _unit(value: Any, name: str) -> str:
    is_text = isinstance(value, str) and "".join(value.split(" ")).isprintable()
    if not is_text or not 0 < len(value.strip()) <= _UNIT_CHARACTERS:
        raise BadRequest(f"unit must be 1 to {_UNIT_CHARACTERS} printable characters, such as kWh")
    return str(value.strip())


LIMIT_PARSERS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(("floor", "ceiling"), _level),
    **dict.fromkeys(("warn_within", "crit_within", "stale", "recent"), to_duration),
    "baseline": _baseline,
    "tolerance": _tolerance,
    "unit": _unit,
}
NO_LIMITS = Limits()
