"""Scores, rolling fits and breaks: how often they are right, and their speed beside peers."""

import os
from pathlib import Path

import numpy as np
import ruptures
from statsmodels.regression.rolling import RollingOLS

from change_trials import bias_coverage, false_breaks, marked_scores, minutes, noise
from exact import T
from harness import chosen, heading, row, running_daemon, seconds, time_text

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


def speed(client):
    heading("work", "rows", "inputs", "livefit", "peer", "ratio")
    for n, inputs in ((500, 1), (10_000, 0), (10_000, 1), (10_000, 8), (500_000, 1)):
        _time_stream(client, n, inputs)
    names = [f"fleet/{at}" for at in range(10_000)]
    rng = np.random.default_rng(0)
    for time in minutes(200):
        client.add(names, rng.normal(size=10_000), rng.normal(size=10_000), time=time)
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
    for part in chosen([rates, speed]):
        with running_daemon() as (_, client):
            part(client)
