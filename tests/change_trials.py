"""Trials of scores and breaks, on made-up noise and on series in which people marked changes."""

import json

import numpy as np
from scipy.signal import lfilter

from exact import T

MARGIN = 5


def noise(rng, n, correlation=0.0):
    """Of variance 1."""
    gain = np.sqrt(1 - correlation**2)
    return lfilter([gain], [1, -correlation], rng.normal(size=n + 200))[200:]


def minutes(n):
    return T + 60.0 * np.arange(n)


def add_steady(client, stream, rng, n, correlation, kind, shift=0):
    """`kind` is "trend", "relation", or "slow relation" for an input as correlated as the noise."""
    x = None if kind == "trend" else noise(rng, n, correlation * (kind == "slow relation"))
    y = shift + noise(rng, n, correlation) + (0 if x is None else 3 * x)
    client.add(stream, **({} if x is None else {"x": x}), y=y, time=minutes(n))


def steady_fleet(client, count, n, correlation, kind, seed=0):
    client.drop("steady/*")
    rng, names = np.random.default_rng(seed), [f"steady/{at}" for at in range(count)]
    for name in names:
        add_steady(client, name, rng, n, correlation, kind)
    return names


def bias_coverage(client, baseline, span, correlation, kind, count=400):
    """The share of ranges that hold 0, and their median half-width over the ideal one."""
    steady_fleet(client, count, baseline + span, correlation, kind)
    scores = client.score("steady/*", baseline=(T, T + 60 * baseline))
    holds = (scores["bias_low"] <= 0) & (scores["bias_high"] >= 0)
    reach = np.median(scores["bias_high"] - scores["bias"])
    return holds.mean(), reach / np.quantile(np.abs(scores["bias"]), 0.95)


def false_breaks(client, n, correlation, kind, count=200):
    names = steady_fleet(client, count, n, correlation, kind)
    return np.mean([len(client.breaks(name)) > 1 for name in names])


def drift_warnings(client, baseline, recent, correlation, kind, streams=200, windows=50, shift=0):
    """The share of separate windows after a baseline that warn. Lengths are in samples."""
    client.drop("steady/*")
    limits = {"baseline": [T, T + 60 * baseline], "recent": 60 * recent}
    client.configure("steady/*", keep="all", **limits)
    rng, n = np.random.default_rng(1), baseline + windows * recent
    for at in range(streams):
        add_steady(
            client, f"steady/{at}", rng, n, correlation, kind, shift * (np.arange(n) >= baseline)
        )
    ends = T + 60 * (baseline + recent * np.arange(1, windows + 1))
    return np.mean([client.check("steady/*", end=end)["state"] == "warning" for end in ends])


def positions(stretches):
    return np.cumsum(stretches["n"])[:-1].tolist()


def f1(found, marks):
    found, marks = {0, *found}, [{0, *each} for each in marks]

    def matched(marked):
        left = set(found)
        for mark in sorted(marked):
            if near := [at for at in left if abs(at - mark) <= MARGIN]:
                left.remove(min(near, key=lambda at: abs(at - mark)))
        return len(found) - len(left)

    precision = matched(set().union(*marks)) / len(found)
    recall = np.mean([matched(each) / len(each) for each in marks])
    return 2 * precision * recall / (precision + recall)


def cover(found, marks, n):
    def stretches(breaks):
        return [set(range(a, b)) for a, b in zip([0, *breaks], [*breaks, n], strict=True)]

    def best(marked):
        return max(len(marked & each) / len(marked | each) for each in stretches(found))

    return np.mean([sum(len(s) * best(s) for s in stretches(each)) / n for each in marks])


def marked_scores(client, folder):
    """By series: F1, cover and the breaks found."""
    scores = {}
    for name, series in json.loads((folder / "breaks.json").read_text()).items():
        y, marks = np.array(series["values"], float), series["marks"]
        client.add(f"marked/{name}", y=y, time=minutes(len(y)))
        found = positions(client.breaks(f"marked/{name}"))
        scores[name] = f1(found, marks), cover(found, marks, len(y)), found
    return scores
