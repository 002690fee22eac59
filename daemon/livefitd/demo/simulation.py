"""The demo's sensors. Their true values are known, so a fit can be judged."""

from dataclasses import dataclass

import numpy as np

from livefit import Client
from livefit.values.floats import Floats

_REFILLED_AT = np.cumsum([0, 0.95, 0.75, 0.55, 0.9, 0.6, 0.8, 0.5])
"""In tankfuls used. Refills on a schedule would be a cycle, and the tank never due to run dry."""


@dataclass(frozen=True)
class Reservoir:
    """Drains at a steady rate, and is refilled at uneven times before it is empty."""

    stream: str
    full: float
    slope: float
    noise: float

    def level(self, elapsed: Floats | float) -> Floats | float:
        used = np.mod(-self.slope * elapsed / self.full, _REFILLED_AT[-1])
        refilled = _REFILLED_AT[np.searchsorted(_REFILLED_AT, used, "right") - 1]
        level: Floats | float = self.full * (1 - used + refilled)
        return level

    def feed(self, client: Client, began: float, elapsed: Floats, rng: np.random.Generator) -> None:
        readings = self.level(elapsed) + rng.normal(0, self.noise, len(elapsed))
        client.add(self.stream, y=readings, time=began + elapsed)


@dataclass(frozen=True)
class Probe:
    """A cheap sensor beside a reference instrument."""

    stream: str
    slope: float
    intercept: float
    noise: float

    def feed(self, client: Client, began: float, elapsed: Floats, rng: np.random.Generator) -> None:
        raw = rng.uniform(10, 40, len(elapsed))
        reference = self.slope * raw + self.intercept + rng.normal(0, self.noise, len(raw))
        client.add(self.stream, {"raw": raw}, reference, time=began + elapsed)


TANK = Reservoir("tank", full=180, slope=-2, noise=2)
PROBE = Probe("probe", slope=1.08, intercept=-2.5, noise=1)
BATTERIES = [Reservoir(f"battery/{n}", full=100, slope=-n / 10, noise=0.1) for n in range(1, 5)]
SENSORS: list[Reservoir | Probe] = [TANK, PROBE, *BATTERIES]

_READINGS_PER_SECOND = 20
_TANK_PAST_SECONDS = 170
_LONGEST_CATCH_UP = 60 * _READINGS_PER_SECOND


class Simulation:
    def __init__(self, client: Client, began: float) -> None:
        self._client, self._began = client, began
        self._rng = np.random.default_rng(1)
        self._readings = 0
        # With earlier runs to learn from, the tank has a forecast from its first readings on.
        past = np.arange(-_TANK_PAST_SECONDS * _READINGS_PER_SECOND, 0) / _READINGS_PER_SECOND
        TANK.feed(client, began, past, self._rng)

    def advance(self, elapsed: float) -> None:
        """Send the readings that are due by now. After a laptop's sleep, only the latest."""
        due = max(int(elapsed * _READINGS_PER_SECOND) + 1, self._readings)
        moments = np.arange(max(self._readings, due - _LONGEST_CATCH_UP), due)
        for sensor in SENSORS:
            sensor.feed(self._client, self._began, moments / _READINGS_PER_SECOND, self._rng)
        self._readings = due
