"""Digits, through a real daemon and client."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm

from exact import T, digits, exact_fit, worst_digits
from nist import read_nist


def test_the_four_point_example(daemon):
    with daemon.client() as client:
        client.add("line", [0, 1, 2, 3], [-1, 0.7, 0.9, 2.1])
        fit = client.fit("line")
    assert (fit.slope, fit.intercept, fit.mse) == pytest.approx((0.95, -0.75, 0.09375), rel=1e-15)


@pytest.mark.parametrize("keep", [1024, 3])
@pytest.mark.parametrize("manner", ["at once", "singly", "shuffled"])
def test_nist(client, reference_data, manner, keep):
    paths = sorted(reference_data.glob("nist/*.dat"))
    assert paths
    for path in paths:
        data, name = read_nist(path), path.stem
        client.configure(name, degree=data.degree, keep=keep)
        order = np.arange(len(data.y))
        if manner == "at once":
            client.add(name, data.x, data.y)
        else:
            order = np.random.default_rng(1).permutation(order) if manner == "shuffled" else order
            for at in order:
                client.add(name, data.x[at], data.y[at], time=T + int(at))
                client.fit(name)  # so that each sample is summed alone
        fit = client.fit(name, intercept=data.intercept)
        assert worst_digits(fit.coef.values(), data.coef) >= 13, name
        if float(data.sigma) == 0:
            assert max(fit.sigma, *fit.stderr.values()) < 1e-13 * data.y.std(), name
        else:
            certified = [data.sigma, *data.stderr]
            assert worst_digits([fit.sigma, *fit.stderr.values()], certified) >= 12, name


def test_slope_on_unix_time(client):
    x = 1.8e9 + 0.01 * np.arange(2000)
    y = 3 * (x - x[0]) + np.random.default_rng(2).normal(size=len(x))
    client.add("s", x, y)
    assert digits(client.fit("s").slope, exact_fit([x], y).slope) >= 14


@pytest.mark.parametrize("count", [10, 1000, 10_000])
def test_sigma_of_faint_noise(client, count):
    x = np.linspace(0, 1, count)
    y = 2 * x + 1 + 1e-9 * np.random.default_rng(3).normal(size=count)
    client.add("s", x, y)
    assert digits(client.fit("s").sigma, exact_fit([x], y).sigma) >= 10


@pytest.mark.parametrize("step", [1, 10**9 + 7, 10**15 + 1])
@pytest.mark.parametrize("degree", [1, 3])
def test_trends_use_every_nanosecond(client, step, degree):
    nanoseconds = T * 10**9 - 12345 - step * np.arange(40)
    y = np.random.default_rng(4).normal(size=40)
    client.configure("t", degree=degree)
    client.add("t", y=y, time=nanoseconds.astype("datetime64[ns]"))
    truth = exact_fit([[Fraction(int(t), 10**9) for t in nanoseconds]], y, degree=degree)
    fit = client.fit("t", errors="classic")
    assert worst_digits(fit.coef.values(), truth.coef) >= 13
    assert worst_digits(fit.stderr.values(), truth.stderr) >= 12


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("inputs", [1, 4])
def test_inference_agrees_with_statsmodels(client, inputs, weighted, intercept):
    rng = np.random.default_rng(5)
    x = rng.normal(3, 2, (60, inputs))
    y = x @ rng.normal(size=inputs) + 0.3 + rng.normal(size=60)
    weight = rng.uniform(0.1, 5, 60) if weighted else None
    client.add("s", x, y, weight=weight)
    fit = client.fit("s", intercept=intercept, level=0.9)
    design = sm.add_constant(x) if intercept else x
    peer = sm.WLS(y, design, weights=1.0 if weight is None else weight).fit()
    close = {"rel": 1e-9}
    assert list(fit.coef.values()) == pytest.approx(peer.params, **close)
    assert list(fit.stderr.values()) == pytest.approx(peer.bse, **close)
    assert list(fit.pvalue.values()) == pytest.approx(peer.pvalues, abs=0, **close)
    assert np.array(list(fit.interval.values())) == pytest.approx(peer.conf_int(0.1), **close)
    assert (fit.r2, fit.adj_r2, fit.f, fit.sse, fit.sigma) == pytest.approx(
        (peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.ssr, peer.scale**0.5), **close
    )
    predicted = peer.get_prediction(design[:5], weights=1.0)
    points = x[:5] if inputs > 1 else x[:5, 0]
    assert fit.predict(points) == pytest.approx(predicted.predicted_mean, **close)
    for kind, is_sample in (("mean", False), ("sample", True)):
        band = np.transpose(fit.predict_interval(points, kind))
        assert band == pytest.approx(predicted.conf_int(obs=is_sample, alpha=0.1), **close)
