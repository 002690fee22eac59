"""Correct digits, beside statsmodels and river. NIST's sets need LIVEFIT_REFERENCE_DATA."""

import os
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from river import stats, utils

from exact import T, digits, exact_fit, worst_digits
from harness import heading, row, running_daemon
from nist import read_nist


def shown(value):
    return f"{min(max(0, value), 15):.1f}"


def nist(client, folder):
    heading(
        "NIST set", "livefit: coefficients", "errors and sigma", "statsmodels (QR): coefficients"
    )
    for path in sorted(folder.glob("nist/*.dat")):
        data = read_nist(path)
        client.configure(path.stem, degree=data.degree)
        client.add(path.stem, data.x, data.y)
        fit = client.fit(path.stem, intercept=data.intercept)
        design = np.column_stack(
            [np.ones(len(data.y))] * data.intercept + [data.x**k for k in range(1, data.degree + 1)]
        )
        peer = sm.OLS(data.y, design).fit(method="qr").params
        errors = worst_digits([fit.sigma, *fit.stderr.values()], [data.sigma, *data.stderr])
        row(
            path.stem,
            *map(
                shown,
                (worst_digits(fit.coef.values(), data.coef), errors, worst_digits(peer, data.coef)),
            ),
        )
    print()


def river_line(x, y, window=None):
    """The slope and sigma from river's running moments."""
    kinds = stats.Cov, stats.Var, stats.Var
    cov, var_x, var_y = (
        utils.Rolling(kind, window_size=window) if window else kind() for kind in kinds
    )
    for a, b in zip(x.tolist(), y.tolist(), strict=True):
        cov.update(a, b), var_x.update(a), var_y.update(b)
    slope = cov.get() / var_x.get() if var_x.get() else 0.0
    return slope, (max(var_y.get() - slope * cov.get(), 0) * (len(x) - 1) / (len(x) - 2)) ** 0.5


def hard_streams(client):
    heading("against exact arithmetic", "livefit", "river")
    rng = np.random.default_rng(0)
    x = 1.8e9 + 0.01 * np.arange(10_000)
    y = 3 * (x - x[0]) + rng.normal(size=len(x))
    client.add("far", x, y)
    truth = exact_fit([x], y).slope
    row(
        "slope, x near 1.8e9 spaced 0.01",
        *(shown(digits(v, truth)) for v in (client.fit("far").slope, river_line(x, y)[0])),
    )
    x = np.linspace(0, 1, 10_000)
    y = 2 * x + 1 + 1e-9 * rng.normal(size=len(x))
    client.add("faint", x, y)
    truth = exact_fit([x], y).sigma
    row(
        "sigma, noise of 1e-9",
        *(shown(digits(v, truth)) for v in (client.fit("faint").sigma, river_line(x, y)[1])),
    )
    client.configure("faded*", half_life="2s")
    for spike in (1e12, 3.4e38):
        x, y = rng.normal(size=(2, 641))
        x[0] = spike
        for name in ("window", "faded"):
            client.add(f"{name}{spike}", x, y, time=T + np.arange(641))
        truth = exact_fit([x[-100:]], y[-100:]).slope
        slopes = client.fit(f"window{spike}", last=100).slope, river_line(x, y, 100)[0]
        row(
            f"slope, after a spike of {spike:g} has left the window",
            *(shown(digits(v, truth)) for v in slopes),
        )
        truth = exact_fit([x], y, 2.0 ** (-np.arange(641)[::-1] / 2)).slope
        row(
            "slope, 320 half-lives after it",
            shown(digits(client.fit(f"faded{spike}").slope, truth)),
            "",
        )


if __name__ == "__main__":
    with running_daemon() as (_, client):
        if folder := os.environ.get("LIVEFIT_REFERENCE_DATA"):
            nist(client, Path(folder))
        hard_streams(client)
