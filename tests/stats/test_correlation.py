"""The default errors of fits that are not series in time."""

import numpy as np
import pandas as pd
import pytest

import fit_trials as trials
from exact import T
from fit_trials import noise


@pytest.mark.parametrize(
    ("runs", "count", "options"),
    [
        (1000, 50, {}),
        (500, 1000, {}),
        (500, 400, {"inputs": 3}),
        (500, 1000, {"keep": 0}),
        (500, 1000, {"half_life": "100s"}),
        (300, 20_000, {"keep": 1000, "step": 0}),  # one bucket holds nearly all
    ],
)
@pytest.mark.slow
def test_ranges_hold_on_correlated_noise(client, runs, count, options):
    assert trials.relation_coverage(client, runs, count, 0.9, **options)[0] >= 0.91


@pytest.mark.parametrize(("count", "options"), [(40, {}), (3000, {}), (1000, {"keep": 0})])
@pytest.mark.slow
def test_independent_noise_keeps_classic_errors(client, count, options):
    assert trials.relation_coverage(client, 800, count, 0, **options)[1] >= 0.98


def test_spikes_and_changing_loudness_are_not_correlation(client):
    rng = np.random.default_rng(0)
    for at in range(800):
        x, loudness = rng.normal(size=500), np.linspace(0.2, 1, 500)
        client.add(
            f"s/{at}", x, x + (rng.standard_t(2, 500) if at % 2 else loudness * noise(rng, 500, 0))
        )
    assert (client.fits()["errors"] == "classic").mean() >= 0.98


def test_a_slow_wander_under_fresh_noise_gets_blocks(client):
    x, fresh = np.random.default_rng(1).normal(size=(2, 10_000))
    client.add("s", x, x + fresh + 0.3 * np.sin(np.arange(10_000) / 500))
    fit = client.fit("s")
    assert (fit.errors, fit.autocorrelation < 0.08) == ("blocks", True)


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize(("correlation", "errors"), [(0, "classic"), (0.9, "blocks")])
def test_a_span_of_buckets_alone(client, degree, correlation, errors):
    rng = np.random.default_rng(2)
    x = 5 + noise(rng, 30_000, correlation)
    client.configure("s", degree=degree)
    client.add("s", x, x**degree + noise(rng, 30_000, correlation), time=T + np.arange(30_000))
    fit = client.fit("s", end=T + 15_000)
    assert (fit.errors, fit.autocorrelation) == (errors, None)


@pytest.mark.parametrize("is_trend", [False, True])
def test_the_autocorrelation_is_that_of_the_weighted_residuals(client, is_trend):
    rng, x = np.random.default_rng(3), np.arange(3000.0)
    weight = rng.uniform(1, 9, 3000)
    y = x + noise(rng, 3000, 0.6) / weight**0.5
    client.add("s", **({} if is_trend else {"x": x}), y=y, weight=weight, time=T + x)
    left = (y - np.polyval(np.polyfit(x, y, 1, w=weight**0.5), x)) * weight**0.5
    expected = pytest.approx(left[1:] @ left[:-1] / (left @ left))
    assert client.fit("s").autocorrelation == client.fits()["autocorrelation"][0] == expected


def test_a_sweep_along_a_slight_curve_gets_the_errors_of_a_trend(client):
    x = np.arange(60.0)
    y = x + 0.002 * x**2 + np.random.default_rng(4).normal(0, 0.1, 60)
    client.add("sweep", x, y)
    client.add("trend", y=y, time=T + x)
    assert client.fit("sweep").interval["x"] == pytest.approx(client.fit("trend").interval["time"])


def test_an_exact_fit_and_a_choice_stay_classic(client):
    x = np.linspace(0, 1, 500)
    client.add("exact", x, 0.1 * x + 0.7)
    client.add("wavy", x, np.sin(20 * x))
    assert client.fits()["errors"].tolist() == ["classic", "blocks"]
    assert client.fit("exact").autocorrelation is None
    assert client.fit("wavy", errors="classic").errors == "classic"


@pytest.mark.parametrize("method", [{"robust": True}, {"quantile": 0.5}])
def test_an_outlier_does_not_hide_correlation_from_a_fit_that_resists_it(client, method):
    rng = np.random.default_rng(5)
    x, y = noise(rng, 1000, 0.9), noise(rng, 1000, 0.9)
    client.add("s", x, np.where(np.arange(1000) == 7, 1e9, y))
    assert client.fit("s", **method).errors == "blocks"


def test_earlier_queries_do_not_change_the_errors(client):
    rng = np.random.default_rng(6)
    x, y, time = noise(rng, 9000, 0.9), noise(rng, 9000, 0.9), T + 7.0 * np.arange(9000)
    client.configure("*", keep=100)
    for some in np.split(np.arange(9000), 30):
        for name in ("asked", "left"):
            client.add(name, x[some], y[some], time=time[some])
        client.history("asked")
    assert client.fit("left").stderr == pytest.approx(client.fit("asked").stderr, rel=1e-9)


def test_real_sensors(client, reference_data):
    air = pd.read_csv(reference_data / "sensors/AirQualityUCI.csv", sep=";", decimal=",")
    air = air[["CO(GT)", "PT08.S1(CO)", "T", "RH"]].replace(-200, np.nan).dropna()
    client.add("air", air.iloc[:, 1:], air["CO(GT)"])
    assert 0.03 < client.fit("air").pvalue["T"] < 0.3
    shuffled = pd.read_csv(reference_data / "sensors/ccpp_Folds5x2_pp.csv")
    client.add("plant", shuffled.iloc[:, :4], shuffled.iloc[:, 4])
    assert client.fit("plant").errors == "classic"
