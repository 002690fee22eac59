"""Scores, rolling fits, breaks and limits: how often they are right, and how fast."""

import os
import time
from pathlib import Path

import numpy as np
import ruptures
from statsmodels.regression.rolling import RollingOLS

from change_trials import bias_coverage, drift_warnings, false_breaks, marked_scores, minutes, noise
from exact import T
from harness import chosen, heading, new_level, row, running_daemon, seconds, time_text

CASES = [(kind, rho) for kind in ("trend", "relation", "slow relation") for rho in (0, 0.9)]


def rates(client):
    sizes = (100, 100), (500, 500), (2000, 20), (500, 5000)
    heading("ranges that hold 0", *(f"baseline {a:,}, span {b:,}" for a, b in sizes))
    for kind, rho in CASES:
        held = (bias_coverage(client, *size, rho, kind, count=2000)[0] for size in sizes)
        row(f"{kind}, correlation {rho}", *(f"{share:.1%}" for share in held))
    sizes = 30, 60, 100, 300, 1000, 30_000
    heading("false breaks", *(f"{n:,}" for n in sizes))
    for kind, rho in CASES:
        false = (false_breaks(client, n, rho, kind, count=400) for n in sizes)
        row(f"{kind}, correlation {rho}", *(f"{share:.1%}" for share in false))
    if folder := os.environ.get("LIVEFIT_REFERENCE_DATA"):
        f1, cover = np.mean([each[:2] for each in marked_scores(client, Path(folder)).values()], 0)
        print(f"marked series: F1 {f1:.3f}, cover {cover:.3f}")


def limits(client):
    sizes = (100, 10), (300, 60), (1440, 1), (1440, 12), (1440, 60), (10_080, 60)
    heading("warnings in 1,000 windows", *(f"baseline {a:,}, recent {b}" for a, b in sizes))
    for kind, rho in CASES[:2] + CASES[4:]:
        shares = (drift_warnings(client, *size, rho, kind, 1000, 20) for size in sizes)
        row(f"{kind}, correlation {rho}", *(f"{1000 * share:.2f}" for share in shares))
    for kind in ("trend", "relation"):
        caught = (drift_warnings(client, *size, 0, kind, 1000, 1, shift=2) for size in sizes)
        row(f"{kind}: twice sigma is caught", *(f"{share:.1%}" for share in caught))


def checking(client):
    rng, names = np.random.default_rng(0), [f"tank/{at}" for at in range(10_000)]
    rates, times = rng.uniform(0, 1, len(names)), time.time() - 60 * np.arange(100)[::-1]
    for at, when in enumerate(times):
        client.add(names, y=100 - rates * at + 0.2 * rng.normal(size=len(names)), time=when)
    heading("10,000 streams of 100", "time")
    row(
        "`fits(crossing=)`", time_text(seconds(lambda: client.fits(crossing=10, level=new_level())))
    )
    row("`fits`", time_text(seconds(client.fits)))
    client.configure("*", floor=10, warn_within="2h", crit_within="10m", unit="L")
    row("`check`, floors", time_text(seconds(lambda: client.check(level=new_level()))))
    row(
        "the same, `limit=100`",
        time_text(seconds(lambda: client.check(limit=100, level=new_level()))),
    )
    client.configure("*", baseline=[times[0], times[60]], recent="10m")
    row("floors and baselines", time_text(seconds(lambda: client.check(level=new_level()))))


def speed(client):
    heading("work", "rows", "inputs", "livefit", "peer", "ratio")
    for n, inputs in ((500, 1), (10_000, 0), (10_000, 1), (10_000, 8), (500_000, 1)):
        _time_stream(client, n, inputs)
    names = [f"fleet/{at}" for at in range(10_000)]
    rng = np.random.default_rng(0)
    for when in minutes(200):
        client.add(names, rng.normal(size=10_000), rng.normal(size=10_000), time=when)
    scored = seconds(lambda: client.score("fleet/*", baseline=(T, T + 6000)))
    row("score, 10,000 streams", 200, 1, time_text(scored), "", "")


def _time_stream(client, n, inputs):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, inputs)) if inputs else np.arange(n)[:, None] / n
    y = 10 * x.sum(axis=1) * np.where(np.arange(n) < 0.6 * n, 1, 1.05) + 0.3 * noise(rng, n, 0.9)
    design, given = np.column_stack([np.ones(n), x]), {f"x{at}": v for at, v in enumerate(x.T)}
    client.drop("s")
    client.configure("s", keep="all")
    client.add("s", **({"x": given} if inputs else {}), y=y, time=minutes(n))
    fit, signal = client.fit("s"), np.column_stack([y, design])
    for work, ours, peer in (
        ("score", lambda: client.score("s", fit), None),
        ("rolling", lambda: client.rolling("s", 100), lambda: RollingOLS(y, design, 100).fit().bse),
        (
            "breaks",
            lambda: client.breaks("s"),
            lambda: ruptures.Binseg("linear").fit_predict(signal, n_bkps=1),
        ),
    ):
        taken = seconds(ours, 9 if n <= 10_000 else 3)
        theirs = seconds(peer, 3) if peer and n <= 10_000 else None
        beside = (time_text(theirs), f"{theirs / taken:.0f}×") if theirs else ("", "")
        row(work, f"{n:,}", inputs or "a trend", time_text(taken), *beside)


if __name__ == "__main__":
    for part in chosen([rates, limits, checking, speed]):
        with running_daemon() as (_, client):
            part(client)
