"""What a trend will do. It holds plain values only, so it works without a daemon."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from livefit.errors import BadRequest, shown
from livefit.results import printouts
from livefit.results.crossing import Crossing, to_level
from livefit.results.frozen import Frozen, seconds_after, unwrapped
from livefit.results.outlook import STATES, Outlook, Side, cycle_at, judge
from livefit.values.floats import Floats


@dataclass(frozen=True, repr=False)
class Forecast(Frozen):
    """Times are Unix seconds. What the data do not determine is None."""

    stream: str
    value: float | None
    """The level at `end`, without the noise of one reading."""
    rate: float | None
    """Per second at `end`, without the daily or weekly cycle."""
    heading: Literal["falling", "steady", "rising"] | None
    """None while there are too few readings to tell."""
    reading: float | None
    """The newest reading that is not wild."""
    doubted: float | None
    """The newest reading of all, if it leapt so far that it awaits confirmation."""
    since: float | None
    """The start of the run."""
    end: float | None
    """The time of the newest sample in the span."""
    n: int
    """The samples in the run."""
    period: float | None
    """In seconds, of a cycle or of resets on a fixed schedule."""
    level: float
    queried: float
    """The forecast's "now": the end of the span if one was given, or the daemon's clock."""
    model: dict[str, Any] | None
    """The paths that predictions use; see docs/protocol.md."""
    unit: str | None = None
    """Of y, if the stream has that setting."""

    @property
    def age(self) -> float | None:
        """Seconds from the newest sample to `queried`."""
        return None if self.end is None else self.queried - self.end

    def predict(self, times: Any) -> Any:
        """The expected level: a float for one time, an array for many, None with no samples."""
        return None if self.model is None else unwrapped(self._paths_at(times, self.model)[1])

    def predict_interval(self, times: Any) -> Any:
        """(low, high) at `level` for a reading at each time. None with too few readings."""
        if self.model is None or self.heading is None:
            return None
        low, middle, high = self._paths_at(times, self.model)
        below, above = (np.hypot(edge - middle, self.model["scatter"]) for edge in (low, high))
        return unwrapped(middle - below), unwrapped(middle + above)

    def crossing(self, y: float, side: Side | None = None) -> Crossing:
        """Whether and when the trend gets to `y`, which `side` may call a floor or a ceiling."""
        return crossings_of([self], y, side)[0]

    def __repr__(self) -> str:
        return printouts.forecast_text(self.to_dict())

    def _repr_html_(self) -> str:
        return printouts.forecast_html(self.to_dict())

    def _paths_at(self, times: Any, model: dict[str, Any]) -> list[Floats]:
        ahead = seconds_after(times, self.end or 0)
        past = np.minimum(ahead, 0) * (self.rate or 0)
        paths = [np.interp(ahead, model["ahead"], path) for path in model["paths"]]
        added = cycle_at(_outlook_of([self]), ahead[None])[0] if self.period else 0
        return [path + past + added for path in paths]


def crossings_of(forecasts: Sequence[Forecast], y: float, side: Side | None) -> list[Crossing]:
    """`Forecast.crossing` of many at once."""
    level = to_level(y)
    if side not in ("floor", "ceiling", None):
        raise BadRequest(f'side must be "floor", "ceiling" or None, not {shown(side)}')
    found = [Crossing(None, None, None, "unknown")] * len(forecasts)
    if modelled := {at: each for at, each in enumerate(forecasts) if each.model}:
        now = np.array([each.queried for each in modelled.values()])
        verdicts = judge(_outlook_of(list(modelled.values())), level, side, now)
        for at, code, *times in zip(modelled, *(each.tolist() for each in verdicts), strict=True):
            when, low, high, remaining = (each if math.isfinite(each) else None for each in times)
            state: Any = STATES[code]
            found[at] = Crossing(when, low, high, state, remaining)
    return found


def _outlook_of(forecasts: list[Forecast]) -> Outlook:
    """They must all have a model."""
    rows = [{**vars(each), **(each.model or {}), "period": each.period or 0} for each in forecasts]
    cycles = np.zeros((len(rows), max(len(row["cycle"] or [0]) for row in rows)))
    for cycle, row in zip(cycles, rows, strict=True):
        cycle[:] = row["cycle"] or 0
    names = (name for name in Outlook._fields if name != "cycle")
    return Outlook(
        cycle=cycles, **{name: np.array([row[name] for row in rows], float) for name in names}
    )
