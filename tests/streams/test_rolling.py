from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest

import livefit
from change_trials import minutes, noise
from exact import T, exact_fit, worst_digits

DAY = 86_400
MIDNIGHT = T // DAY * DAY


@pytest.mark.parametrize("spiked", ["x", "y"])
def test_each_window_is_exact_also_after_a_spike(client, spiked):
    rng = np.random.default_rng(1)
    x = 1e6 + rng.normal(size=150)
    values = {"x": x, "y": 3 * x + rng.normal(size=150)}
    values[spiked][40] = 1e12
    weights = rng.uniform(0.5, 2, 150)
    client.add("s", **values, weight=weights)
    table = client.rolling("s", 25, errors="classic")
    assert table["n"].tolist() == [25] * 126
    for at, row in enumerate(table):
        x, y, w = (each[at : at + 25] for each in (*values.values(), weights))
        exact = exact_fit([x], y, w)
        found = [
            row[name] for name in ("intercept", "slope", "stderr.intercept", "stderr", "sigma")
        ]
        assert worst_digits(found, [*exact.coef, *exact.stderr, exact.sigma]) >= 12


@pytest.mark.parametrize(
    ("window", "every"),
    [("7d", "1d"), ("1h", "1d"), ("2d", 900), (5000, "12h"), (700, 300), (None, "2d"), (None, 999)],
)
def test_windows_in_history_report_their_true_edges(client, window, every):
    rng = np.random.default_rng(2)
    times = T + np.sort(rng.integers(0, 130 * DAY * 8, 20_000)) / 8 + np.arange(20_000)
    a, b = rng.normal(size=(2, 20_000))
    y = a * times / T + b + noise(rng, 20_000)
    client.configure("s", keep=500)
    client.add("s", {"a": a, "b": b}, y, time=times)
    table = client.rolling("s", window, every)
    assert len(table) > 15 and (np.diff(table["end"]) >= 0).all()
    assert table["start"][0] < T + 6 * DAY  # 900 samples take that long
    assert table["end"][-1] > times[-1] - DAY
    for row in table:
        inside = (row["start"] <= times) & (times <= row["end"])
        assert row["n"] == inside.sum()
        if row["n"] > 10:
            columns = np.column_stack([np.ones(row["n"]), a[inside], b[inside]])
            found = [row[name] for name in ("intercept", "coef.a", "coef.b")]
            assert found == pytest.approx(np.linalg.lstsq(columns, y[inside])[0], abs=1e-12)
            assert row["low.a"] < row["coef.a"] < row["high.a"] and row["stderr.b"] > 0


def test_durations_follow_the_clock_and_counts_end_at_the_newest(client):
    times = MIDNIGHT + 3600 * np.arange(5, 24 * 10)
    client.add("s", y=np.sin(times / 1e5), time=times)
    week = client.rolling("s", timedelta(days=7))
    assert ((week["end"] - MIDNIGHT + 3600) / DAY).tolist() == [7, 8, 9, 10]
    assert week["n"].tolist() == [163, 168, 168, 168]
    assert client.rolling("s", "1d", "1d")["offset"][:2].tolist() == [19, 43]
    counted = client.rolling("s", 50, 40)
    assert len(counted) == 5 and counted["slope"][-1] == client.fit("s", last=50).slope
    assert client.rolling("s")["n"].tolist() == list(range(1, 236))
    assert [client.rolling("s", each)["n"].tolist() for each in ("1y", 999)] == [[235]] * 2
    assert len(client.rolling("s", "1d", "1ms")) == 235 - 23
    assert len(client.rolling("s", 5, end=T - 99 * DAY)) == 0


def test_days_are_local_across_a_change_of_the_clocks(client):
    times = np.arange("2025-10-23T22", "2025-10-28T23", dtype="datetime64[h]")
    client.add("s", y=np.arange(len(times)), time=times)
    assert client.rolling("s", "1d", "1d", tz="Europe/Berlin")["n"].tolist() == [24, 24, 25, 24, 24]


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"terms": ["x", "x**2"]}])
def test_a_few_windows_are_the_fits_of_their_spans(client, options):
    rng = np.random.default_rng(3)
    client.add("s", noise(rng, 3000, 0.9), noise(rng, 3000, 0.9), time=minutes(3000))
    for row in client.rolling("s", 600, 200, **options):
        fit = client.fit("s", start=row["start"], end=row["end"] + 1, **options)
        assert (row["errors"], row.get("stderr", row.get("stderr.x"))) == (
            "blocks",
            fit.stderr["x"],
        )


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_the_ranges_of_many_windows_allow_for_correlated_noise(client, correlation):
    rng, n = np.random.default_rng(4), 100_000
    x = noise(rng, n, correlation)
    client.configure("s", keep="all")
    client.add("s", x, x + noise(rng, n, correlation), time=minutes(n))
    table = client.rolling("s", 500, 10)
    assert 0.92 < np.mean((table["low"] < 1) & (table["high"] > 1)) < 0.99
    assert set(table["errors"]) == {"blocks" if correlation else "classic"}


def test_wrong_and_vast_questions_are_refused(client):
    client.configure("s", keep="all")
    client.add("s", {f"x{at}": np.arange(9000.0) ** (at / 64) for at in range(64)}, np.ones(9000))
    for window in (0, "soon", 1.5):
        with pytest.raises(livefit.BadRequest, match="window must be"):
            client.rolling("s", window)
    assert len(client.rolling("s", inputs=["x1"])) == 1800
    with pytest.raises(livefit.Refused, match="8,901 windows are over the limit"):
        client.rolling("s", 100)
    with pytest.raises(livefit.Refused, match="reads each window's rows afresh"):
        client.rolling("s", 7000, robust=True)


def test_a_long_rolling_fit_and_short_ones_do_not_disturb_each_other(client):
    x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    client.configure("long", keep="all")
    client.add("long", x, 2 * x + noise)
    client.add("short", x[:3000], 9 - x[:3000] + noise[:3000])
    client.flush()

    def slopes(asker, stream):
        return asker.rolling(stream, 50, 1, errors="classic")["slope"]

    alone = {stream: slopes(client, stream) for stream in ("long", "short")}
    with ThreadPoolExecutor(1) as thread, livefit.Client(client.endpoint) as other:
        for _ in range(3):
            beside = thread.submit(slopes, other, "long")
            while not beside.done():
                assert np.array_equal(slopes(client, "short"), alone["short"])
            assert np.array_equal(beside.result(), alone["long"])
