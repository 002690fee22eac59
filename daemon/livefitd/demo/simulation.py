"""The demo's sensors. Their true values are known, so a fit can be judged."""

from dataclasses import dataclass, replace

import numpy as np

from livefit import Client
from livefit.values.floats import Floats

LEAK_AT, DRIFT_AT = 5, 10
"""In seconds from the start."""
_DRIFTING_SECONDS = 60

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
    drift: float = 0.0
    """Per second, from `DRIFT_AT` on."""

    def feed(self, client: Client, began: float, elapsed: Floats, rng: np.random.Generator) -> None:
        raw = rng.uniform(10, 40, len(elapsed))
        reference = self.slope * raw + self.intercept + rng.normal(0, self.noise, len(raw))
        raw += self.drift * np.clip(elapsed - DRIFT_AT, 0, _DRIFTING_SECONDS)
        client.add(self.stream, {"raw": raw}, reference, time=began + elapsed)


@dataclass(frozen=True)
class Cistern:
    """Holds its level until `LEAK_AT`, and then runs empty."""

    stream: str
    full: float
    leak: float
    """Per second."""
    noise: float

    def feed(self, client: Client, began: float, elapsed: Floats, rng: np.random.Generator) -> None:
        level = np.clip(self.full - self.leak * (elapsed - LEAK_AT), 0, self.full)
        readings = np.abs(level + rng.normal(0, self.noise, len(elapsed)))
        client.add(self.stream, y=readings, time=began + elapsed)


TANK = Reservoir("tank", full=180, slope=-2, noise=2)
PROBE = Probe("probe", slope=1.08, intercept=-2.5, noise=1)
BATTERIES = [Reservoir(f"battery/{n}", full=100, slope=-n / 10, noise=0.1) for n in range(1, 5)]
SENSORS: list[Reservoir | Probe] = [TANK, PROBE, *BATTERIES]
"""Those that stay sound."""
CISTERN = Cistern("cistern", full=500, leak=8, noise=1)
OLD_PROBE = replace(PROBE, stream="old-probe", drift=0.3)
FAULTY: list[Cistern | Probe] = [CISTERN, OLD_PROBE]

_READINGS_PER_SECOND = 20
_PAST_SECONDS = 170
_LONGEST_CATCH_UP = 60 * _READINGS_PER_SECOND


class Simulation:
    def __init__(self, client: Client, began: float) -> None:
        self._client, self._began = client, began
        self._rng = np.random.default_rng(1)
        self._readings = 0
        _store_limits(client, began)
        # A past gives the tank earlier runs to learn from, and the probes a baseline.
        past = np.arange(-_PAST_SECONDS * _READINGS_PER_SECOND, 0) / _READINGS_PER_SECOND
        for each in (TANK, PROBE, *FAULTY):
            each.feed(client, began, past, self._rng)

    def advance(self, elapsed: float) -> None:
        """Send the readings that are due by now. After a laptop's sleep, only the latest."""
        due = max(int(elapsed * _READINGS_PER_SECOND) + 1, self._readings)
        moments = np.arange(max(self._readings, due - _LONGEST_CATCH_UP), due)
        for sensor in (*SENSORS, *FAULTY):
            sensor.feed(self._client, self._began, moments / _READINGS_PER_SECOND, self._rng)
        self._readings = due


def _store_limits(client: Client, began: float) -> None:
    client.configure(TANK.stream, unit="L", floor=0)
    client.configure("battery/*", unit="%", floor=2)
    client.configure(CISTERN.stream, unit="L", floor=100, warn_within="90s", crit_within="35s")
    client.configure("*probe", unit="°C", baseline=[None, began], recent="5s", tolerance=1)
    client.configure("*probe", resolution="1m")  # so that history still holds so short a baseline
