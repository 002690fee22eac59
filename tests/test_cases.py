"""Small inputs that break other tools, through a real daemon."""

import time

import numpy as np
import pytest

from daemons import Wire
from exact import T


def fit_of(client, points, **options):
    for x, y in points:
        client.add("s", x, y)
    return client.fit("s", **options)


def test_sums_do_not_cancel_on_timestamps(client):
    assert fit_of(client, [(1_800_000_000 + at, 10 + 2 * at) for at in range(3)]).slope == 2


def test_a_flat_series_has_no_slope_and_no_crossing(client):
    fit = fit_of(client, [(0, 0.7), (1, 0.7), (4, 0.7)])
    assert (fit.slope, fit.intercept, fit.r2, fit.crossing(1)) == (0, 0.7, None, None)


def test_constant_x(client):
    fit = fit_of(client, [(0.1, 1), (0.1, 2), (0.1, 4)])
    assert (fit.status, fit.slope, fit.intercept, fit.predict(1)) == (
        "no_variation",
        None,
        None,
        None,
    )


def test_one_sample(client):
    fit = fit_of(client, [(0, 5)])
    assert (fit.status, fit.n, fit.slope, fit.crossing(0)) == ("too_few", 1, None, None)


def test_two_points_have_no_errors(client):
    fit = fit_of(client, [(0, 1), (1, 3)])
    assert (fit.slope, fit.sigma, fit.predict_interval(0)) == (2, None, None)
    assert fit.stderr == fit.pvalue == fit.interval == {"intercept": None, "x": None}


def test_sse_is_never_negative(client):
    assert 0 <= fit_of(client, [(1, 0.7), (2, 1.4), (3, 2.1)]).sse < 1e-30


def test_r2_through_the_origin(client):
    fit = fit_of(client, [(1, 11), (2, 12), (3, 13)], intercept=False)
    assert (fit.slope, round(fit.r2, 4), fit.intercept) == (37 / 7, 0.9013, None)


@pytest.mark.parametrize("second", [lambda x: 2 * x, lambda x: 0.1 * x + 32])
@pytest.mark.parametrize("count", [3, 7, 5000])
def test_collinear_inputs(client, second, count):
    x = np.random.default_rng(count).uniform(0, 40, count)
    client.add("s", np.column_stack([x, second(x)]), 1 + 3 * x)
    fit = client.fit("s")
    assert (fit.status, fit.coef["x2"], fit.stderr["x2"]) == ("collinear", None, None)
    assert fit.coef["x1"] == pytest.approx(3, rel=1e-14)
    assert fit.predict([10, second(10)]) == pytest.approx(31)


def test_a_nan_is_skipped(client):
    fit = fit_of(client, [(0, 1), (1, float("nan")), (2, 5), (3, 7)])
    assert (fit.slope, fit.n, fit.skipped) == (2, 3, 1)


@pytest.mark.parametrize("bad", [(10, None), (None, 10)])
def test_no_half_of_a_bad_row_is_counted(client, bad):
    fit = fit_of(client, [(0, 0), (1, 2), (2, 4), bad])
    assert (fit.slope, fit.n, fit.skipped) == (2, 3, 1)


def test_an_error_code_is_not_a_reading(client):
    client.configure("s", missing=[85])
    fit = fit_of(client, enumerate([20, 20, 20, 20, 85]))
    assert (fit.slope, fit.skipped) == (0, 1)


def test_a_spike_does_not_outlive_its_window(client):
    fit = fit_of(client, enumerate([1e18, 1, 2, 3]), last=3)
    assert (fit.slope, fit.intercept) == (1, 0)


def test_forgetting_survives_idle_input(client):
    client.configure("s", half_life="69s")
    x = np.r_[np.zeros(100_000), 1, 2]
    client.add("s", x, 2 * x, time=T + np.arange(len(x)))
    assert client.fit("s").slope == 2


def test_forgetting_does_not_underflow_into_a_slope(client):
    client.configure("s", half_life="69s")
    x, y = (
        np.r_[np.arange(100.0), np.full(80_000, 0.1)],
        np.r_[np.arange(100.0), np.full(80_000, 0.7)],
    )
    for at in range(0, len(x), 1000):
        client.add(
            "s", x[at : at + 1000], y[at : at + 1000], time=T + np.arange(len(x))[at : at + 1000]
        )
        assert at < 10_000 or client.fit("s").status == "no_variation"


def test_a_silent_sensors_window_empties(client):
    client.add("s", y=[1, 2, 3], time=time.time() - np.array([602, 601, 600]))
    fit = client.fit("s", last="1m")
    assert (fit.status, fit.n) == ("empty", 0)
    assert fit.age >= 600 and "the newest sample is 10 min old" in str(fit)


def test_a_future_timestamp_does_not_make_good_rows_late(client):
    client.add("s", y=[0, 9, 1, 2], time=time.time() + np.array([0, 86_400, 1, 2]))
    assert client.flush().reasons == {"future": 1}
    assert (client.fit("s").n, client.fit("s").skipped) == (3, 1)


def test_equal_timestamps_all_count(client):
    client.add("s", y=[0, 1, 3, 4], time=[0, 1, 1, 2])
    assert (client.fit("s").n, client.fit("s").slope) == (4, 2)


def test_a_resend_counts_once(client):
    with Wire(client.endpoint) as wire:
        add = {"op": "add", "stream": "s", "producer": wire.ask({"op": "hello"})["producer"]}
        wire.ask({**add, "seq": 1, "x": [0, 1], "y": [0, 1]})
        replies = [wire.ask({**add, "seq": 2, "x": 2, "y": 5}) for _ in range(2)]
    assert replies[0] == replies[1]
    assert (client.fit("s").n, client.fit("s").slope) == (3, 2.5)


def test_a_forecast_does_not_span_a_recharge(client):
    client.add("s", y=[30, 20, 10, 100, 90, 80], time=T + 3600 * np.arange(6))
    fit = client.fit("s", last="run")
    assert (fit.n, fit.slope * 3600) == (3, pytest.approx(-10))
    assert fit.crossing(0).at - fit.end == pytest.approx(8 * 3600)


def test_numpy_scalars_are_accepted(client):
    assert (
        fit_of(client, [(np.int64(1), np.float32(2.5)), (np.uint8(2), np.float64(3))]).slope == 0.5
    )
