"""Quantile, Deming and lasso fits, against their definitions."""

from decimal import Decimal

import numpy as np
import pytest
from scipy.optimize import linprog

import fit_trials as trials
import livefit
import livefitd
from exact import T


def check_loss(residuals, quantile, weight=1.0):
    return np.sum(weight * residuals * (quantile - (residuals < 0)))


def least_loss(design, y, quantile, weight=1.0):
    """By the dual linear programme."""
    bounds = np.outer(weight * np.ones(len(y)), [quantile - 1, quantile])
    return -linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=bounds).fun


def awkward(kind, rng, count, inputs):
    x = rng.normal(size=(count, inputs))
    if kind == "ties":
        return rng.integers(0, 3, x.shape) * 1.0, rng.integers(0, 3, count) * 1.0
    if kind == "mostly exact":
        return x.round(1), x.round(1).sum(axis=1) + (rng.random(count) < 0.2) * rng.normal(
            size=count
        )
    if kind == "collinear":
        x[:, -1] = 2 * x[:, 0]
    return x, x.sum(axis=1) + rng.standard_t(2, count)


@pytest.mark.parametrize("kind", ["plain", "ties", "mostly exact", "collinear"])
def test_quantiles_reach_the_least_loss(client, kind):
    rng = np.random.default_rng(0)
    for at in range(40):
        count, inputs, intercept = rng.choice([12, 60, 700]), rng.integers(1, 6), at % 4 > 0
        quantile = rng.choice([1e-4, 0.1, 0.5, 0.5, 0.75, 0.999])
        x, y = awkward(kind, rng, count, inputs)
        weight = rng.uniform(0.1, 5, count) if at % 3 == 0 else np.ones(count)
        client.add(f"s{at}", x, y, weight=weight)
        fit = client.fit(f"s{at}", quantile=quantile, intercept=intercept)
        loss = check_loss(y - fit.predict(x if inputs > 1 else x[:, 0]), quantile, weight)
        design = np.c_[np.ones((count, int(intercept))), x]
        assert loss == pytest.approx(least_loss(design, y, quantile, weight), rel=1e-9, abs=1e-11)


def test_a_quantile_of_a_curved_trend_that_fades(client):
    seconds = np.arange(400.0)
    y = 1e-4 * seconds**2 + np.random.default_rng(1).normal(size=400)
    client.configure("s", degree=2, half_life="100s")
    client.add("s", y=y, time=T + seconds)
    fit, weight = client.fit("s", quantile=0.8), 2 ** ((seconds - 399) / 100)
    left = y - fit.predict(T + seconds)
    least = least_loss(np.vander(seconds / 400, 3), y, 0.8, weight)
    assert check_loss(left, 0.8, weight) == pytest.approx(least, rel=1e-9)
    assert (fit.sse, fit.errors) == (pytest.approx(weight @ left**2), "blocks")


@pytest.mark.parametrize("wild", [0, 1e6, 1e100])
def test_the_median_line_ignores_a_wild_reading(client, wild):
    x = 1e9 + np.arange(50)
    client.add("s", x, np.where(np.arange(50) == 7, wild, 2 * x))
    fit = client.fit("s", quantile=0.5)
    assert (fit.slope, fit.errors, fit.stderr["x"]) == (pytest.approx(2, rel=1e-14), None, None)


def test_a_quantile_fit_claims_only_what_it_knows(client):
    x, y = np.random.default_rng(2).normal(size=(2, 200))
    client.add("s", x, np.exp(x + y))
    fit = client.fit("s", quantile=0.75, target="log(y)")
    assert (fit.method, fit.quantile, fit.errors) == ("quantile", 0.75, "classic")
    assert (np.exp(x + y) < fit.predict(x)).mean() == pytest.approx(0.75, abs=0.011)
    assert {fit.r, fit.r2, fit.adj_r2, fit.f, fit.sigma, fit.predict_interval(0)} == {None}
    low, high = fit.predict_interval(0, "mean")
    assert low < fit.predict(0) < high
    assert client.fit("s", quantile=0.99).errors is None  # two samples lie beyond it
    client.configure("s", keep=100, force=True)
    with pytest.raises(livefit.Refused, match="quantile needs every sample as a row"):
        client.fit("s", quantile=0.5)


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("method", [{"quantile": 0.5}, {"quantile": 0.9}, {"deming": 2.0}])
@pytest.mark.slow
def test_their_ranges_hold(client, method, correlation):
    assert 0.91 <= trials.relation_coverage(client, 500, 1000, correlation, **method)[0] <= 0.98


def test_a_quantiles_range_holds_where_the_noise_grows_with_x(client):
    rng = np.random.default_rng(3)
    for at in range(500):
        x = rng.normal(size=500)
        client.add(f"s/{at}", x, 2 * x + (0.2 + abs(x)) * rng.normal(size=500))
    fits = client.fits(quantile=0.5)
    assert ((fits["low"] <= 2) & (fits["high"] >= 2)).mean() >= 0.9


def deming_line(x, y, ratio, weight, intercept=True):
    x, y, w = (np.array([Decimal(float(each)) for each in column]) for column in (x, y, weight))
    x_mean, y_mean = (intercept * (w @ column) / w.sum() for column in (x, y))
    x, y, ratio = x - x_mean, y - y_mean, Decimal(ratio)
    excess, xy = w @ (y * y) - ratio * (w @ (x * x)), w @ (x * y)
    slope = (excess + (excess**2 + 4 * ratio * xy**2).sqrt()) / (2 * xy)
    return float(slope), float(y_mean - slope * x_mean)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ratio", [1e-9, 0.3, 1.0, 1e9])
def test_deming_is_the_closed_form_from_buckets_and_summaries(client, ratio, intercept):
    rng = np.random.default_rng(4)
    truth, weight = rng.normal(100, 3, 500), rng.uniform(1, 3, 500)
    x, y = truth + rng.normal(size=500), 7 - 2 * truth + rng.normal(size=500)
    client.configure("s", keep=0)
    summary = livefitd.Summary()
    client.add("s", x, y, weight=weight, time=T + np.arange(500))
    summary.add(x, y, weight)
    options = {"deming": ratio, "intercept": intercept}
    for fit in (client.fit("s", **options), summary.fit(**options)):
        expected = deming_line(x, y, ratio, weight, intercept)
        assert (fit.slope, fit.intercept or 0) == pytest.approx(expected, rel=1e-12)
        assert fit.sse == pytest.approx(weight @ (y - fit.predict(x)) ** 2)
        assert (fit.method, fit.errors, fit.f) == ("deming", "classic", None)


def test_deming_on_a_trend_takes_the_times_error_in_seconds(client):
    seconds = np.arange(20.0)
    y = seconds + np.random.default_rng(5).normal(0, 4, 20)
    client.add("s", y=y, time=T + seconds)
    expected = deming_line(seconds, y, 1.0, np.ones(20))[0]
    assert client.fit("s", deming=1.0).slope == pytest.approx(expected, rel=1e-12)


def test_deming_has_no_vertical_line_and_takes_one_input(client):
    client.add("cross", [-1, 1, 0, 0], [0, 0, -5, 5])
    assert client.fit("cross", deming=1.0).status == "no_variation"
    assert client.fit("cross", deming=100.0).slope == 0
    client.add("two", {"a": [0, 1, 2], "b": [1, 0, 4]}, [1, 3, 5])
    with pytest.raises(livefit.Refused, match="deming fits a straight line of one input"):
        client.fit("two", deming=1.0)
    assert client.fit("two", deming=1.0, inputs=["a"]).slope == 2


def assert_is_lasso(fit, design, y, penalty, weight):
    """The conditions of Karush, Kuhn and Tucker, which only a minimum meets."""
    coef = np.array([value for name, value in fit.coef.items() if name != "intercept"])
    left = y - design @ coef
    if fit.intercept is not None:
        left, design = left - np.average(left, weights=weight), design - design.mean(axis=0)
    pulls = (weight * left) @ design / weight.sum() / penalty
    assert pulls[coef != 0] == pytest.approx(np.sign(coef[coef != 0]), rel=1e-8)
    assert (abs(pulls) <= 1 + 1e-8).all()
    assert fit.sse == pytest.approx(weight @ left**2, rel=1e-8)


@pytest.mark.parametrize("kind", ["plain", "ties", "collinear", "twins"])
def test_the_lasso_is_a_minimum(client, kind):
    rng = np.random.default_rng(6)
    client.configure("*", keep=3)
    for at in range(60):
        count, inputs = rng.choice([6, 40, 300]), rng.integers(2, 12)
        x, y = awkward(kind, rng, count, inputs)
        x = x + 2 * x[:, :1] * (at % 2)
        x[:, 1] = x[:, 0] if kind == "twins" else x[:, 1]
        weight = rng.uniform(0.1, 5, count) if at % 3 == 0 else np.ones(count)
        penalty, intercept = 10 ** rng.uniform(-3, 1), at % 5 > 0
        client.add(f"s{at}", x, y, weight=weight, time=T + np.arange(count))
        fit = client.fit(f"s{at}", lasso=penalty, intercept=intercept)
        assert_is_lasso(fit, x, y, penalty, weight)
        if intercept:
            assert weight @ (y - fit.predict(x)) == pytest.approx(0, abs=1e-9)


def test_the_lasso_penalises_powers_and_time_in_the_users_units(client):
    seconds = np.arange(-10.0, 30)
    y = seconds + 0.1 * seconds**2 + np.random.default_rng(7).normal(size=40)
    summary = livefitd.Summary(degree=2)
    summary.add(y=y, time=seconds)
    fit = summary.fit(lasso=2.0)
    assert_is_lasso(fit, np.c_[seconds, seconds**2], y, 2.0, np.ones(40))
    assert (fit.method, fit.errors, fit.predict_interval(0)) == ("lasso", None, None)
    assert {*fit.stderr.values(), *fit.pvalue.values(), fit.f} == {None}
    flat = summary.fit(lasso=1e250)
    assert (flat.intercept, flat.coef["time"], flat.r2) == (pytest.approx(y.mean()), 0, 0)


@pytest.mark.parametrize("method", [{"quantile": 0.3}, {"deming": 1.0}, {"lasso": 0.1}])
def test_every_query_takes_them(client, method):
    x, y = np.random.default_rng(8).normal(size=(2, 120))
    time = 60.0 * (T // 60 + np.arange(120))
    client.add("pair", x, x + y, time=time)
    client.add("x", y=x, time=time)
    client.add("y", y=x + y, time=time)
    fit, [row] = client.fit("pair", **method), client.fits("pair", **method)
    assert fit.slope != client.fit("pair").slope
    assert (row["slope"], row["stderr"], row["errors"]) == (fit.slope, fit.stderr["x"], fit.errors)
    assert client.changes("pair", **method).fits[0].coef == fit.coef
    assert client.relate("y", "x", every="1m", **method).slope == pytest.approx(fit.slope)


@pytest.mark.parametrize(
    "options",
    [
        {"robust": True, "quantile": 0.5},
        {"quantile": 0.5, "deming": 1.0},
        {"deming": 1.0, "lasso": 0.1},
        {"ridge": 1.0, "lasso": 0.1},
    ],
)
def test_two_methods_are_refused_by_name(client, options):
    client.add("s", [0, 1, 2], [1, 3, 4])
    with pytest.raises(livefit.BadRequest, match=" and ".join(options)):
        client.fit("s", **options)
