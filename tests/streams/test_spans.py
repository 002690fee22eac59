import csv
import re
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import livefit
from exact import T, digits, exact_fit

DAY = 86_400


@pytest.fixture
def week(client):
    """One sample a minute, in which y counts the minutes."""
    minutes = np.arange(7 * 1440)
    client.configure("s", keep=1024)
    client.add("s", y=minutes, time=T + 60 * minutes)
    return T + 60 * minutes


def test_start_is_inclusive_and_end_exclusive(client, week):
    fit = client.fit("s", start=week[-10], end=week[-2])
    assert (fit.n, fit.start, fit.end, fit.omitted) == (8, week[-10], week[-3], 0)


def test_last_by_count_and_by_duration(client, week):
    assert client.fit("s", last=100).start == week[-100]
    assert client.fit("s", last=5, end=week[-10]).end == week[-11]
    for last in ("15m", timedelta(minutes=15), np.timedelta64(900, "s")):
        assert client.fit("s", last=last, end="latest").n == 15
    assert client.fit("s", last="1h", end=datetime.fromtimestamp(week[-1], UTC)).n == 60
    assert client.fit("s", last="1h").status == "empty"


def test_last_reaches_back_from_the_daemons_clock(client):
    client.add("s", y=[1, 2, 3], time=time.time() - np.array([4000, 1000, 0]))
    assert client.fit("s", last="1h").n == 2


def test_a_straddling_bucket_is_left_out_and_counted(client, week):
    start = week[1000]
    fit = client.fit("s", start=start)
    assert (fit.omitted, fit.start // 3600) == (60, start // 3600 + 1)
    assert fit.n == (week >= fit.start).sum()


def test_a_refusal_names_a_span_and_settings_that_work(client, week):
    span = {"start": week[100], "end": week[130]}
    with pytest.raises(livefit.Refused) as refusal:
        client.fit("s", **span)
    advice = dict(re.findall(r"(\w+)=([\w:.-]+)", str(refusal.value)))
    assert client.fit("s", start=advice["start"], end=advice["end"]).omitted == 0
    for name, value in (("keep", int(advice["keep"])), ("resolution", advice["resolution"])):
        client.configure(name, **{name: value})
        client.add(name, y=week, time=week)
        assert client.fit(name, **span).n == 30


def test_a_count_past_keep_is_refused_only_if_it_matters(client, week):
    with pytest.raises(livefit.Refused, match="keep=2000"):
        client.fit("s", last=2000)
    client.add("short", [0, 1], [0, 1])
    assert client.fit("short", last=2000).n == 2


@pytest.mark.parametrize(
    "span",
    [
        {"last": 0},
        {"last": 1.5},
        {"last": "soon"},
        {"last": 5, "start": 1},
        {"start": 2, "end": 1},
        {"start": T * 1000},
        {"end": float("nan")},
        {"lats": 3},
    ],
)
def test_a_wrong_span_is_a_bad_request(client, week, span):
    with pytest.raises(livefit.BadRequest):
        client.fit("s", **span)


def test_rows_are_in_time_order_with_ties_in_arrival_order(client):
    client.configure("s", keep=4)
    for y, at in enumerate([5, 3, 5, 1, 3, 4]):
        client.add("s", {"y": -y}, y, time=T + at, weight=y + 1)
        client.flush()
    rows = client.samples("s")
    assert (rows["time"] - T).tolist() == [3, 4, 5, 5]
    assert (
        rows["y"].tolist()
        == (-rows["x.y"]).tolist()
        == (rows["weight"] - 1).tolist()
        == [4, 5, 0, 2]
    )
    assert client.samples("s", last=1)["y"].tolist() == [2]


def test_bucket_widths_follow_age_resolution_and_retain(client):
    client.configure("s", keep=10, resolution="15m", retain="30d")
    times = T + 60 * np.arange(40 * 1440)
    client.add("s", y=np.zeros(len(times)), time=times)
    buckets = client.history("s")
    width, age = buckets["end"] - buckets["start"], times[-1] - buckets["end"]
    assert buckets["n"].sum() == len(times) - 10
    assert (width <= age / 20).all() and (width[age < 30 * DAY] < 900).all()
    assert (buckets["n"][age > 31 * DAY][1:] == 1440).all()


@pytest.mark.parametrize("spike", [1e12, 3.4e38])
@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("last", [500, "2000s"])
def test_a_spike_that_has_left_the_window_costs_no_digits(client, spike, column, last):
    data = np.random.default_rng(0).normal(size=(2, 3000))
    data[column, 700] = spike
    client.add("s", *data, time=T + np.arange(3000))
    fit = client.fit("s", last=last, end="latest")
    assert digits(fit.slope, exact_fit([data[0, -fit.n :]], data[1, -fit.n :]).slope) >= 14


def test_real_history_is_the_same_in_order_and_shuffled(client, reference_data):
    with (reference_data / "sensors/nab_machine_temperature_system_failure.csv").open() as file:
        stamps, values = zip(*list(csv.reader(file))[1:], strict=True)
    times, y = np.array(stamps, "datetime64[s]"), np.array(values, float)
    client.add("ordered", y=y, time=times)
    for rows in np.array_split(np.random.default_rng(0).permutation(len(y)), 50):
        client.add("shuffled", y=y[rows], time=times[rows])
        client.fit("shuffled")
    spans = [{}, {"last": 1000}, {"last": "run"}, {"start": "2014-01-07", "end": "2014-01-08"}]
    for span in spans + [{"last": last, "end": "latest"} for last in ("6h", "7d", "60d")]:
        ordered, shuffled = (client.fit(name, **span) for name in ("ordered", "shuffled"))
        for field in ("n", "omitted", "start", "end", "coef", "stderr", "sse"):
            assert getattr(ordered, field) == getattr(shuffled, field), (span, field)


def test_delete_removes_a_span_and_nothing_else(client, week):
    hour = -(-T // 3600) * 3600
    assert client.delete("s", start=hour, end=hour + 7200) == 120
    assert client.delete("s", start=week[-5], end=week[-2]) == 3
    with pytest.raises(livefit.Refused, match="straddle"):
        client.delete("s", start=hour + 7200, end=hour + 9000)
    with pytest.raises(livefit.BadRequest):
        client.delete("s")
    assert (client.fit("s").n, client.fit("s").slope) == (len(week) - 123, 1 / 60)


def test_reported_times_work_as_edges(client):
    client.add("s", y=range(50), time=(T * 10**9 + 1_234_567 * np.arange(1, 51)).astype("M8[ns]"))
    for at, moment in enumerate(client.samples("s")["time"]):
        assert (client.fit("s", start=moment).n, client.fit("s", end=moment).n) == (50 - at, at)
