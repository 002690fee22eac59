"""Seeded simulations of forecasts. The tests run few trials, and the benchmark many."""

import numpy as np

from exact import T
from fit_trials import noise

HOUR, DAY = 3600, 86_400


def _line(correlation):
    def make(rng):
        """Half-way down after 1,000 readings ten minutes apart, with noise of 1% of full."""
        truth = 100 - np.arange(2010) / 20
        return 600 * np.arange(2010), truth, truth + noise(rng, 2010, correlation), 1000, 0

    return make


def _use(daily):
    def make(rng):
        """Hourly readings for 10 to 60 days, and a level that is 0.3 to 1.5 times as far again."""
        truth, days = -np.cumsum(np.repeat(daily(rng, 700) / 24, 24)), int(rng.integers(10, 60))
        level = truth[24 * days] - rng.uniform(0.3, 1.5) * days
        return HOUR * np.arange(len(truth)), truth, rng.normal(truth, 0.1), 24 * days, level

    return make


def _weekdays(rng, days):
    week = np.roll([1.3] * 5 + [0.25] * 2, rng.integers(7))
    return np.resize(week, days) * rng.gamma(25, 1 / 25, days)


KINDS = {
    "a line with white noise": _line(0),
    "a line with noise of correlation 0.9": _line(0.9),
    "random daily use": _use(lambda rng, days: rng.gamma(2, 0.5, days)),
    "use that drifts with the weather": _use(lambda rng, days: np.exp(0.4 * noise(rng, days, 0.9))),
    "use that drifts with the season": _use(lambda rng, days: np.exp(0.4 * noise(rng, days, 0.97))),
    "a weekly cycle": _use(_weekdays),
}


def coverage(client, kind, trials):
    """How often the range holds the true time, and its median half-width over the time left."""
    rng, left = np.random.default_rng(7), np.empty(trials)
    client.drop("trial/*")
    for at in range(trials):
        time, truth, y, count, level = KINDS[kind](rng)
        left[at] = np.interp(-level, -truth, time) - time[count - 1]
        client.add(f"trial/{at:06}", y=y[:count] - level, time=T + time[:count] - time[count - 1])
    fits = client.fits("trial/*", crossing=0, side="floor")
    low, high = (fits[f"crossing_{side}"] - T for side in ("low", "high"))
    high[np.isnan(high)] = np.inf
    return ((low <= left) & (left <= high)).mean(), np.median((high - low) / left) / 2


def level_series(rng):
    """A level of 50 to 90 with noise, cycles, spikes, gaps and readings that drop to 0."""
    count, spacing = int(rng.choice([300, 1000, 3000])), int(rng.choice([60, 600, HOUR]))
    time = spacing * np.arange(count)
    y = rng.uniform(50, 90) + rng.uniform(0.1, 2) * noise(rng, count, rng.choice([0, 0.5, 0.9]))
    for period, largest in ((DAY, 5), (7 * DAY, 3), (rng.uniform(0.5, 8) * HOUR, 2)):
        swing = rng.uniform(0, largest) * (rng.random() < 0.6)
        y += swing * np.sin(2 * np.pi * (time / period + rng.random()))
    spikes = rng.random(count) < 0.004
    y[spikes] += rng.normal(0, 60, spikes.sum())
    y[rng.random(count) < 0.002] = 0
    present = np.ones(count, bool)
    for start in rng.integers(count, size=3):
        present[start : start + rng.integers(count // 15)] = False
    return time[present], y[present]


def false_alarms(client, trials, looks=50):
    """The share of level series that ever seem to be within two days of a floor of 10."""
    rng, alarmed = np.random.default_rng(8), np.zeros(trials, bool)
    client.drop("trial/*")
    pieces = [np.array_split(np.column_stack(level_series(rng)), looks) for _ in range(trials)]
    for look in range(looks):
        for at, series in enumerate(pieces):
            client.add(f"trial/{at:06}", y=series[look][:, 1], time=T + series[look][:, 0])
        fits = client.fits("trial/*", crossing=10, side="floor", end="latest")
        alarmed |= (fits["state"] != "unknown") & (fits["remaining"] < 2 * DAY)
    return alarmed.mean()
