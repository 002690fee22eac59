import time
from datetime import UTC, datetime

import numpy as np
import pytest

import livefit
import livefitd
from daemons import run
from exact import T, digits, exact_fit

DAY, YEAR = 86_400, 31_557_600
JANUARY_2000 = 946_684_800


def detail(client, name, end):
    return client.history(name, end=end)["n"].tolist()


@pytest.mark.parametrize("keep", [0, 20, None])
@pytest.mark.parametrize("wrong", [1, 12])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_few_wrong_forward_times_cost_no_detail(client, keep, wrong, place):
    client.configure("*", keep=keep)
    times = T - YEAR + 60 * np.arange(30 * 1440)
    client.add("clean", y=np.sin(times), time=times)
    pieces = np.split(times, 2)
    pieces.insert(place, T + np.arange(wrong))
    for piece in pieces:
        client.add("s", y=np.sin(piece), time=piece)
        client.history("s")
    assert client.delete("s", start=T) == wrong
    old = times[-1] - 8 * DAY
    assert detail(client, "s", old) == detail(client, "clean", old)
    buckets = client.history("s")
    assert (buckets["end"] - buckets["start"] <= (times[-1] - buckets["end"]) / 20).all()
    assert client.fit("s").coef == client.fit("clean").coef


def test_one_sample_ahead_leaves_the_last_minute_answerable(client):
    now = time.time()
    times = now - np.arange(30_000)[::-1] / 100
    client.add("s", y=0, time=now + 59 * 60)
    for piece in np.split(times, 30):
        client.add("s", y=np.sin(piece), time=piece)
    assert client.fit("s", last="1m", end=now).n > 5400
    assert client.fit("s", last="1m").status == "ok"


def test_deleting_many_wrong_times_leaves_a_working_stream(tmp_path):
    with livefitd.embedded(tmp_path) as client:
        client.configure("s", keep=1024)
        client.add("s", y=np.zeros(500), time=T + np.arange(500))
        client.add("s", y=np.zeros(1100), time=T + DAY + np.arange(1100))
        assert client.delete("s", start=T + DAY) == 1100
        client.add("s", y=np.arange(300), time=T + 500 + np.arange(300))
        assert client.fit("s", last=300).slope == 1
    with livefitd.embedded(tmp_path) as client:
        client.add("s", y=np.arange(300, 9000), time=T + 800 + np.arange(8700))
        assert client.fit("s", start=T + 3003, end=T + 6007).slope == 1


@pytest.mark.parametrize(
    "unset", [[3], [-3600, 0, 200 * DAY], [JANUARY_2000 + 9], [0, JANUARY_2000]]
)
@pytest.mark.parametrize("settings", [{}, {"keep": 10}, {"keep": 0, "half_life": "1h"}])
@pytest.mark.parametrize("first", [False, True])
def test_a_trend_leaves_out_an_unset_clock(client, unset, settings, first):
    client.configure("*", **settings)
    times = T + 60 * np.arange(200)
    client.add("clean", y=np.sin(times), time=times)
    for piece in [np.array(unset), times][:: 1 if first else -1]:
        client.add("s", y=np.sin(piece), time=piece)
        client.flush()
    fit, clean = client.fit("s"), client.fit("clean")
    assert (fit.n, fit.start, fit.omitted, fit.unset) == (200, T, len(unset), len(unset))
    assert digits(fit.slope, clean.slope) > 13 and digits(fit.sigma, clean.sigma) > 13
    assert "unset clock" in str(fit) and str(datetime.fromtimestamp(unset[0], UTC).year) in str(fit)
    assert client.fits("s")["omitted"].tolist() == [len(unset)]
    assert client.fit("s", start=-DAY).n == 200 + len(unset)
    assert len(client.samples("s", partial=True)) + client.history("s")["n"].sum() == 200 + len(
        unset
    )
    assert client.forecast("s").n == client.forecast("clean").n


def test_an_unset_clock_leaves_no_trace_under_a_long_half_life_or_a_robust_fit(client):
    client.configure("*", half_life="2y")
    times = T + 60 * np.arange(100)
    client.add("s", y=[50, *np.sin(times)], time=[JANUARY_2000, *times])
    truth = exact_fit([times.tolist()], np.sin(times), 2 ** ((times - times[-1]) / (2 * YEAR)))
    assert digits(client.fit("s").slope, truth.slope) > 10
    assert client.fit("s", robust=True).coef == client.fit("s", start=T, robust=True).coef


@pytest.mark.parametrize("keep", [0, 1000])
@pytest.mark.parametrize(
    "years",
    [
        range(1950, 2020),
        range(1970, 2020),
        [1950, 1970, 1990],
        [1970, 1980, 1990],
        [1970],
        [2000, 2010],
        [1970, 1990, 2010],
    ],
)
def test_a_real_series_through_1970_loses_nothing(client, years, keep):
    client.configure("s", keep=keep)
    client.add("s", y=list(years), time=[f"{year}-01-01" for year in years])
    assert (client.fit("s").n, client.fit("s").omitted) == (len(years), 0)


def test_a_stream_with_inputs_does_not_need_its_times(client):
    client.add("s", [1, 2, 3], [1, 2, 4], time=[3, T, T + 1])
    assert client.fit("s").n == 3


def test_a_file_with_an_unset_clock(client, reference_data):
    file = reference_data / "small/unset_clock.csv"
    options = "--time", "time", "--y", "kwh", "--stream", "s", "--endpoint", client.endpoint
    said = run("feed", file, *options).stdout
    assert "0.6 per hour" in said and "n 4" in said and "dated 1970-01-01" in said


@pytest.mark.parametrize("inputs", [{}, {"x": [1, 2, 3, 4]}])
@pytest.mark.parametrize("low", [T, datetime.fromtimestamp(T, UTC).isoformat()])
def test_valid_applies_to_the_time(client, inputs, low):
    client.configure("s", valid={"time": [low, T + 1]}, missing=[T])
    client.add("s", **inputs, y=[1, 2, 3, 4], time=T + np.arange(-1, 3))
    assert client.flush().reasons == {"invalid": 2}
    assert client.samples("s")["y"].tolist() == [2, 3]


def test_an_input_named_time_keeps_its_rule(client):
    client.configure("s", valid={"time": [0, 5]})
    client.add("s", {"time": [1, 9]}, [1, 2])
    assert client.samples("s")["y"].tolist() == [1]


def test_the_command_takes_times_as_bounds(client):
    flag = "time=2020-01-01:2030-01-01T12:30:00+01:00"
    assert run("configure", "s", "--valid", flag, "--endpoint", client.endpoint).returncode == 0
    assert client.settings("s")["valid"] == {"time": [1_577_836_800, 1_893_497_400]}


def test_a_slow_clock_makes_the_daemon_unhealthy_until_it_is_right(client):
    names = ["a", "b", "c"]
    client.add(names, y=[1, 2, 3], time=time.time() + 7200)
    status = client.status()
    assert not status["healthy"] and "ahead of the daemon's clock" in status["problem"]
    client.add(names, y=[1, 2, 3])
    assert client.status()["healthy"]


def test_one_fast_sensor_does_not(client):
    client.add(["a", "b"], y=[1, 2])
    client.add("c", y=np.zeros(100), time=time.time() + 7200)
    assert client.status()["healthy"]


@pytest.mark.parametrize("start", [T + 5, T + 10])
def test_equal_times_at_the_edge_of_a_bucket_are_all_used_or_all_omitted(client, start):
    client.configure("s", keep=103)
    times = T + np.r_[0, 10, 10, np.linspace(5000, 9000, 102)]
    client.add("s", y=np.arange(len(times)), time=times)
    assert client.history("s")["n"].tolist() == [2]
    fit = client.fit("s", start=start)
    assert fit.n == (times >= fit.start).sum() and fit.n + fit.omitted == len(times)


def test_a_wrong_bound_is_refused(client):
    with pytest.raises(livefit.BadRequest, match="ISO 8601"):
        client.configure("s", valid={"time": ["yesterday", None]})
