import numpy as np
import pytest
import statsmodels.api as sm

import fit_trials as trials
import livefit
from exact import T


@pytest.mark.parametrize(("correlation", "least"), [(0, 0.93), (0.9, 0.93), (0.99, 0.87)])
@pytest.mark.slow
def test_ranges_hold_on_correlated_noise(client, correlation, least):
    assert min(trials.coverage(client, 3000, 1000, correlation)[:2]) >= least


@pytest.mark.slow
def test_ranges_hold_when_most_samples_lie_in_buckets(client):
    assert min(trials.coverage(client, 300, 100_000, 0.99)[:2]) >= 0.87


def test_classic_ranges_fail_on_correlated_noise(client):
    assert trials.coverage(client, 300, 1000, 0.9, errors="classic")[0] < 0.5


@pytest.mark.slow
def test_ranges_hold_on_a_stream_that_forgets(client):
    assert 0.93 <= trials.forgetting_coverage(client, 2000, 20) <= 0.97
    client.configure("trial/*", half_life="200s")
    assert trials.coverage(client, 1000, 2000, 0.9)[0] >= 0.9


def test_block_errors_are_the_jackknife_of_six_blocks(client):
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    client.add("s", x, y)
    refits = [
        np.polyfit(*(np.delete(v, np.s_[at : at + 10]) for v in (x, y)), 1)
        for at in range(0, 60, 10)
    ]
    fit = client.fit("s", errors="blocks")
    assert [fit.stderr["x"], fit.stderr["intercept"]] == pytest.approx(
        np.std(refits, axis=0) * 5**0.5
    )
    assert fit.interval["x"][1] - fit.slope == pytest.approx(2.570581836 * fit.stderr["x"])


def test_blocks_are_the_default_for_trends_with_enough_samples(client):
    for name, count in (("short", 29), ("long", 30)):
        client.add(name, y=np.sin(np.arange(count)), time=T + np.arange(count))
    client.add("xy", np.arange(99), np.random.default_rng(0).normal(size=99))
    assert client.fits()["errors"].tolist() == ["blocks", "classic", "classic"]


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("periods", [(40, 400), (1100, 2000), (2000, 20_000)])
@pytest.mark.slow
def test_the_run_starts_at_the_last_refill(client, periods, correlation):
    assert trials.refills_found(client, 400, *periods, correlation) >= 0.99


@pytest.mark.parametrize("count", [100, 1000, 20_000])
def test_correlated_noise_and_spikes_are_not_jumps(client, count):
    assert trials.false_jumps(client, 400, count) < 0.01


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([9, 8, 7, 6, 5, 4, 3, 99], 8),  # one stray reading, even the newest
        ([9, 8, 7, 6, 5, 4, 99, 98], 2),
        ([5, 5, 5, 5, 90, 90, 90], 3),
        (np.repeat([100, 99, 98], 200), 600),  # a coarse sensor's own steps
        (np.repeat([100, 99], 200), 400),
        (100 * 0.97 ** np.arange(300), 300),  # a curve
        (np.arange(5500) % 3000, 2490),  # a counter reset, inside a bucket
    ],
)
def test_what_is_a_jump(client, y, expected):
    client.add("s", y=y, time=T + np.arange(len(y)))
    assert client.fit("s", last="run").n == pytest.approx(expected, rel=0.025)


@pytest.mark.parametrize(("period", "charging"), [(300, 10), (300, 40), (400, 80), (9000, 1200)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_gradual_recharge_starts_a_run_at_its_peak(client, period, charging, sign):
    at = np.arange(period * 8 // 3)
    y = np.interp(at % period, [0, charging, period], [20, 100, 20])
    client.add("s", y=sign * y + np.random.default_rng(0).normal(0, 0.5, len(at)), time=T + at)
    fit = client.fit("s", last="run")
    assert fit.start - T == pytest.approx(2 * period + charging, abs=0.035 * period)
    assert fit.slope == pytest.approx(-sign * 80 / (period - charging), rel=0.03)


def test_a_small_step_in_a_restless_series_is_not_a_jump_but_one_after_a_large_refill_is(client):
    at = np.arange(1000)
    faint = np.random.default_rng(0).normal(0, 0.01, 1000)
    client.add("room", y=21 + 2 * np.sin(at / 200) + 0.2 * (at > 950) + faint, time=T + at)
    client.add("tank", y=-0.01 * at + 50 * (at >= 300) + 0.2 * (at >= 900) + faint, time=T + at)
    since_its_peak = pytest.approx(1000 - 100 * np.pi, abs=15)
    assert client.fits(last="run")["n"].tolist() == [since_its_peak, 100]


def test_a_coarse_sensor_that_drifts_by_uneven_steps_has_no_jump(client):
    rng = np.random.default_rng(1)
    y = np.cumsum(np.where(rng.random(1000) < 0.05, rng.choice([0.01, 0.1], 1000), 0))
    client.add("meter", y=y, time=T + np.arange(1000))
    assert client.fit("meter", last="run").n == 1000


@pytest.mark.parametrize("pauses", [False, True])
def test_a_gap_in_the_data_is_not_a_jump(client, pauses):
    times = np.r_[0:300, 20_000:20_300]
    client.add(
        "s",
        y=-0.05 * (np.arange(600) if pauses else times) + np.random.default_rng(0).normal(size=600),
        time=T + times,
    )
    assert client.fit("s", last="run").n == 600


@pytest.mark.parametrize("inputs", [1, 3])
def test_the_robust_fit_agrees_with_statsmodels(client, inputs):
    rng = np.random.default_rng(6)
    x = rng.normal(10, 2, (200, inputs))
    y = x.sum(axis=1) + rng.normal(size=200) + 80 * (np.arange(200) % 20 == 0)
    client.add("s", x, y, time=T + np.arange(200))
    fit, peer = (
        client.fit("s", robust=True),
        sm.RLM(y, sm.add_constant(x)).fit(tol=1e-12, maxiter=200),
    )
    assert [*fit.coef.values(), *fit.stderr.values(), fit.sigma] == pytest.approx(
        [*peer.params, *peer.bse, peer.scale], rel=1e-7
    )
    assert fit.discounted == (peer.weights < 1).sum() == len(fit.outliers["y"])
    assert sorted(fit.outliers["time"][:10]) == [T + at for at in range(0, 200, 20)]


def test_gross_errors_hardly_move_the_robust_slope(client):
    assert trials.robust_shifts(client, 200, 400).max() < 3


def test_a_robust_fit_of_an_exact_line_with_one_wild_reading(client):
    client.add("s", np.arange(20), np.where(np.arange(20) == 7, 3.4e38, 2.0 * np.arange(20)))
    assert client.fit("s", robust=True).slope == pytest.approx(2, rel=1e-12)


def test_a_robust_fit_needs_kept_rows(client):
    client.configure("s", keep=1024)
    client.add("s", y=np.arange(2000), time=T + np.arange(2000))
    with pytest.raises(livefit.Refused, match="keep=2000"):
        client.fit("s", robust=True)
    assert client.fit("s", robust=True, last=1024).slope == pytest.approx(1)


@pytest.mark.parametrize("wild", [1e30, 1e65, 1e100])
def test_a_robust_fit_survives_any_size_of_outlier(client, wild):
    y = 2.0 * np.arange(100) + np.random.default_rng(0).normal(size=100)
    client.add("s", np.arange(100), np.where(np.arange(100) == 40, wild, y))
    assert client.fit("s", robust=True).slope == pytest.approx(2, abs=0.01)


def test_a_robust_fit_of_a_flat_coarse_sensor_is_flat(client):
    client.add("s", np.arange(200), 20 + 0.5 * (np.random.default_rng(0).random(200) < 0.2))
    fit = client.fit("s", robust=True)
    assert (fit.slope, fit.crossing(0)) == (0, None)
