"""Seeded simulations of fits and runs. The tests run few trials, and the benchmark many."""

import numpy as np
from scipy.signal import lfilter

from exact import T
from livefitd.engine.settings import Settings


def noise(rng, count, correlation):
    """Stationary AR(1) noise with a standard deviation of 1."""
    shocks = rng.normal(size=count)
    shocks[1:] *= (1 - correlation**2) ** 0.5
    return lfilter([1], [1, -correlation], shocks)


def _trials(client, series, **options):
    """Feed each series as a trend with one sample a second, and fit them all."""
    client.drop("trial/*")
    for at, y in enumerate(series):
        client.add(f"trial/{at:06}", y=y, time=T + np.arange(len(y)))
    return client.fits("trial/*", **options)


def coverage(client, trials, count, correlation, **options):
    """How often the 95% ranges hold the true slope and crossing, and the slope range's width."""
    rng, slope = np.random.default_rng(1), -20 / count
    line = 40 + slope * np.arange(count)
    series = (line + noise(rng, count, correlation) for _ in range(trials))
    fits = _trials(client, series, **options)
    crossings = [fit.crossing(0) for fit in client.changes("trial/*", **options).fits]
    low, high = (
        np.array([getattr(each, side) for each in crossings], float) for side in ("low", "high")
    )
    empty = T + 2 * count
    holds_slope = (fits["low"] <= slope) & (slope <= fits["high"])
    holds_time = ~(low > empty) & ~(high < empty)
    return holds_slope.mean(), holds_time.mean(), (fits["high"] - fits["low"]).mean()


def relation_coverage(
    client, trials, count, correlation, *, inputs=1, step=1, quantile=None, deming=None, **settings
):
    """How often the default range holds the first slope, and how often the errors are classic.

    The inputs and the noise share one correlation. `step` is the seconds between samples.
    """
    rng = np.random.default_rng(6)
    client.drop("related/*")
    client.configure("related/*", **{"keep": None, "half_life": None} | settings)
    for at in range(trials):
        x = {f"x{each}": noise(rng, count, correlation) for each in range(inputs)}
        y = 2 * sum(x.values()) + noise(rng, count, correlation)
        if deming:
            x["x0"] += noise(rng, count, correlation) / deming**0.5
        client.add(f"related/{at}", x, y, time=T + step * np.arange(count))
    fits = client.changes("related/*", quantile=quantile, deming=deming).fits
    ranges = np.reshape([fit.interval["x0"] for fit in fits if fit.errors], (-1, 2))
    holds = (ranges[:, 0] <= 2) & (ranges[:, 1] >= 2)
    return holds.sum() / trials, np.mean([fit.errors == "classic" for fit in fits])


def forgetting_coverage(client, trials, half_life):
    """The same for a stream of random x that forgets."""
    rng, count = np.random.default_rng(2), 20 * half_life
    client.drop("faded/*")
    client.configure("faded/*", half_life=half_life)
    for at in range(trials):
        x = rng.normal(size=count)
        client.add(f"faded/{at}", x, 2 * x + rng.normal(size=count), time=T + np.arange(count))
    fits = client.fits("faded/*")
    return ((fits["low"] <= 2) & (fits["high"] >= 2)).mean()


def refills_found(client, trials, shortest, longest, correlation=0.0, jump=10):
    """How often the run starts within 3 samples, or one bucket, of the last refill."""
    rng, series, refills = np.random.default_rng(3), [], []
    for _ in range(trials):
        period = int(rng.integers(shortest, longest))
        refills.append(period * int(rng.integers(1, 4)))
        count = refills[-1] + int(rng.integers(max(period // 10, 4), period))
        series.append(
            50 - jump * (np.arange(count) % period) / period + noise(rng, count, correlation)
        )
    starts = _trials(client, series, last="run")["start"] - T
    ages = np.array([len(y) for y in series]) - refills
    found = np.abs(starts - refills) <= 3
    for at in np.flatnonzero(~found & (ages > Settings().keep)):
        buckets = client.history(f"trial/{at:06}")
        holder = np.searchsorted(buckets["end"], T + refills[at])
        found[at] = abs(starts[at] - refills[at]) <= buckets["n"][holder - 1 : holder + 1].max()
    return found.mean()


def false_jumps(client, trials, count):
    """How often a line with correlated noise and single spikes is taken to have jumped."""
    rng, series = np.random.default_rng(4), []
    for _ in range(trials):
        y = rng.normal(0, 20 / count) * np.arange(count) + noise(rng, count, 0.9)
        spikes = rng.choice(count // 2, 1 + count // 300, replace=False) * 2
        y[spikes] += rng.choice([-1, 1], len(spikes)) * 10 ** rng.uniform(1, 3, len(spikes))
        series.append(y)
    return (_trials(client, series, last="run")["n"] < count).mean()


def robust_shifts(client, trials, count):
    """How far 5% of gross errors move the robust slope, in standard errors of the clean fit."""
    rng = np.random.default_rng(5)
    clean = [0.01 * np.arange(count) + rng.normal(size=count) for _ in range(trials)]
    dirty = [y.copy() for y in clean]
    for y in dirty:
        y[rng.choice(count, count // 20, replace=False)] = 10 ** rng.uniform(2, 6, count // 20)
    reference = _trials(client, clean, errors="classic")
    return (
        np.abs(_trials(client, dirty, robust=True)["slope"] - reference["slope"])
        / reference["stderr"]
    )
