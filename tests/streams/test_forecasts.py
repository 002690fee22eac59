import dataclasses
import functools
import pickle

import numpy as np
import pytest

import backtest
import forecast_trials as trials
import livefit
from exact import T

HOUR, DAY = 3600, 86_400


def test_forecasts_of_real_logs(client, reference_data):
    asked = backtest.questions(reference_data / "runs")
    scores = backtest.scores(
        backtest.answers(asked, functools.partial(backtest.ask_livefit, client))
    )
    overall = scores.loc["all"]
    assert overall["miss"] <= 1.6 and overall["earliest"] >= 0.45
    assert overall["holds"] >= 0.9 and overall["late"] <= 0.05 and scores["holds"].min() >= 0.75


@pytest.mark.parametrize("kind", trials.KINDS)
@pytest.mark.slow
def test_the_range_holds(client, kind):
    holds, width = trials.coverage(client, kind, 500)
    assert holds >= 0.92
    assert width <= 0.1 or "line" not in kind


@pytest.mark.slow
def test_level_series_seldom_raise_an_alarm(client):
    assert trials.false_alarms(client, 1000) <= 0.01


@pytest.fixture
def tank(client):
    client.add("tank", y=100 - np.arange(50.0), time=T + HOUR * np.arange(50))
    return client.forecast("tank", end=T + 50 * HOUR)


def test_the_forecast_of_an_exact_line(tank):
    assert (tank.value, tank.rate * HOUR) == pytest.approx((51, -1))
    assert (tank.since, tank.end, tank.n, tank.heading) == (T, T + 49 * HOUR, 50, "falling")
    crossing = tank.crossing(10)
    assert (crossing.at - T, crossing.remaining) == pytest.approx((90 * HOUR, 40 * HOUR))
    assert tank.predict([T, crossing.at]) == pytest.approx([100, 10])
    assert tank.predict_interval(crossing.low)[0] <= 10 <= tank.predict_interval(crossing.high)[1]
    assert tank.crossing(-1e6).at - T == pytest.approx(1_000_100 * HOUR, rel=1e-3)


def test_a_lower_level_of_confidence_narrows_the_range(client, tank):
    wide, narrow = tank.crossing(10), client.forecast("tank", level=0.5).crossing(10)
    assert wide.low < narrow.low < wide.at == narrow.at < narrow.high < wide.high


def test_a_forecast_is_frozen_and_travels(tank):
    with pytest.raises(dataclasses.FrozenInstanceError):
        tank.value = 0
    for copy in (pickle.loads(pickle.dumps(tank)), livefit.Forecast.from_json(tank.to_json())):
        assert copy == tank and copy.crossing(10) == tank.crossing(10)


def test_a_span_limits_what_it_looks_at_also_in_buckets(client):
    minutes = np.arange(30 * 1440)
    client.add("s", y=np.abs(minutes - 20 * 1440), time=T + 60 * minutes)
    earlier = client.forecast("s", end=T + 10 * DAY + 1234)
    assert earlier.crossing(0).remaining == pytest.approx(10 * DAY - 1234, rel=0.001)
    assert (earlier.heading, client.forecast("s").heading) == ("falling", "rising")
    assert client.forecast("s", last=100).n == 100


@pytest.mark.parametrize("keep", [0, 1024, 1_000_000])
def test_rows_and_buckets_give_the_same_forecast(client, keep):
    client.configure("s", keep=keep)
    at = np.arange(500_000)
    y = np.random.default_rng(0).normal(100 - (at % 170_001) / 2000, 0.5)
    client.add("s", y=y, time=T + 10 * at)
    found = client.forecast("s")
    assert found.since - T == pytest.approx(3_400_020, abs=0 if keep > 500_000 else HOUR)
    assert found.crossing(10).at - found.end == pytest.approx(200_030, rel=0.03)


@pytest.mark.parametrize("factor", [0.2, 0.5, 2, 10])
def test_it_follows_a_changed_rate(client, factor):
    hours = np.arange(500)
    used = np.where(hours < 400, hours, 400 + factor * (hours - 400))
    client.add("s", y=np.random.default_rng(0).normal(-used, 0.5), time=T + HOUR * hours)
    found = client.forecast("s", end="latest")
    assert found.rate * HOUR == pytest.approx(-factor, rel=0.25)
    assert found.crossing(-used[-1] - 50 * factor).remaining == pytest.approx(50 * HOUR, rel=0.25)


def test_weekends_count_in_the_time_left(client):
    hours = np.arange(24 * 70)
    used = np.cumsum(hours // 24 % 7 < 5)
    client.add("s", y=-used[: 24 * 46], time=T + HOUR * hours[: 24 * 46])  # up to a Thursday night
    found = client.forecast("s", end="latest")
    assert found.period == 7 * DAY
    assert found.crossing(found.reading - 36).remaining == pytest.approx(84 * HOUR, abs=3 * HOUR)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_battery_that_stays_on_its_charger_is_steady(client, noise):
    y = np.r_[np.tile(np.linspace(100, 20, 77), 3), np.full(500, 100)]
    client.add("s", y=np.random.default_rng(0).normal(y, noise), time=T + 60 * np.arange(len(y)))
    found = client.forecast("s", end="latest")
    crossing = found.crossing(10, "floor")
    assert (found.heading, crossing.state, crossing.at) == ("steady", "receding", None)
    assert 0 < crossing.low - found.end < 87 * 60


def test_a_second_reading_confirms_a_sudden_fall(client):
    client.add("s", y=np.random.default_rng(0).normal(90, 1, 100), time=T + np.arange(100))
    states = []
    for second in (100, 101):
        client.add("s", y=0, time=T + second)
        states.append(client.forecast("s").crossing(10, "floor").state)
    assert states == ["receding", "reached"]


def test_a_few_minutes_say_nothing_of_next_week(client):
    y = np.random.default_rng(0).normal(90 - np.arange(30) / 30, 0.05)
    client.add("s", y=y, time=T + 10 * np.arange(30))
    found = client.forecast("s", end="latest")
    assert [found.crossing(y).state for y in (88, 10)] == ["approaching", "unknown"]
    assert found.crossing(10).at > found.end


@pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
@pytest.mark.parametrize("spacing", [0, 1e-6, 1, 3e7])
@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 5, 7, 50])
@pytest.mark.slow
def test_any_series_has_a_forecast_that_json_can_hold(client, count, spacing, scale):
    rng = np.random.default_rng(count)
    shapes = [
        np.zeros(count),
        np.arange(count),
        rng.normal(size=count),
        rng.integers(2, size=count),
    ]
    for at, y in enumerate([*shapes, np.arange(count) % 5]):
        client.add(f"s/{at}", y=np.r_[np.nan, y * scale], time=T - spacing * np.arange(count + 1))
    for row in client.fits(crossing=-scale, side="floor"):
        found = livefit.Forecast.from_json(client.forecast(row["stream"]).to_json())
        crossing = found.crossing(-scale, "floor")
        assert (row["state"], row["crossing"], row["value"]) == (
            crossing.state,
            crossing.at,
            found.value,
        )
        assert (found.value is None) == (count == 0) and str(found)


@pytest.mark.parametrize(
    "call",
    [
        lambda client, tank: tank.crossing(10, side="below"),
        lambda client, tank: tank.crossing(float("nan")),
        lambda client, tank: client.forecast("tank", level=95),
        lambda client, tank: client.forecast("tank", robust=True),
        lambda client, tank: client.fits(crossing=1, side="below"),
        lambda client, tank: client.fits(side="floor"),
    ],
)
def test_misuse(client, tank, call):
    with pytest.raises(livefit.BadRequest):
        call(client, tank)


def forecast_of(client, y, spacing):
    client.add("s", y=y, time=T + spacing * np.arange(len(y)))
    return client.forecast("s", end="latest")


def noisy(y, sigma):
    return np.random.default_rng(0).normal(y, sigma)


def test_a_reading_that_awaits_confirmation_is_shown(client):
    found = forecast_of(client, np.r_[noisy(np.full(200, 40), 0.1), 100], HOUR)
    assert (found.doubted, found.reading) == (100, pytest.approx(40, abs=0.5))
    assert "unconfirmed reading of 100" in str(found)
    assert client.fits(crossing=90)["doubted"].tolist() == [100]


def test_the_end_of_a_long_dropout_is_believed(client):
    y = noisy(np.full(500, 60), 0.3)
    y[100:104] = y[-10:-2] = 0
    assert forecast_of(client, y, 60).crossing(10, "floor").state != "reached"


@pytest.mark.parametrize(("level", "falling", "sigma"), [(20_000, 25, 1), (900, 12, 0.5)])
def test_a_young_leak_is_seen_after_a_long_level_stretch(client, level, falling, sigma):
    y = np.r_[np.full(level, 90), 90 - 0.75 * np.arange(1, falling + 1)]
    found = forecast_of(client, noisy(y, sigma), 600)
    assert found.rate * 600 == pytest.approx(-0.75, rel=0.3)
    assert found.crossing(0).remaining == pytest.approx(y[-1] / 0.75 * 600, rel=0.4)


@pytest.mark.parametrize(
    "wave", [lambda u: np.sin(2 * np.pi * u), lambda u: 4 * abs(u % 1 - 0.5) - 1]
)
def test_a_thermostat_is_expected_to_turn_again(client, wave):
    y = noisy(60 + 3 * wave(np.arange(3000) / 45), 0.05)
    for count in range(2950, 3000, 3):
        client.drop("s")
        found = forecast_of(client, y[:count], 60)
        assert {found.crossing(10, "floor").state, found.crossing(80, "ceiling").state} == {
            "receding"
        }


@pytest.mark.parametrize("minutes", [17, 45, 300, 2880])
def test_many_regular_resets_are_a_schedule_whatever_their_period(client, minutes):
    y = 5000 - 1500 * (np.arange(int(20.6 * 34)) % 34) / 34
    found = forecast_of(client, y, minutes * 60 / 34)
    assert (found.crossing(0).state, found.period) == ("receding", pytest.approx(60 * minutes))


@pytest.mark.parametrize("later", [10, 46, 82])
def test_a_schedule_resumes_after_a_missed_reset(client, later):
    y = 5000 - 1500 * (np.arange(756 + later) % 36) / 36
    y[720:756] -= 1500
    assert forecast_of(client, y, 600).crossing(0).state == "receding"


@pytest.mark.parametrize("seed", range(8))
def test_a_staircase_of_draws_is_one_run(client, seed):
    draws = np.random.default_rng(seed).exponential(10, 15)
    found = forecast_of(client, np.repeat(1000 - np.cumsum(draws), 24), HOUR)
    assert (found.since, found.crossing(500).state) == (T, "approaching")


@pytest.mark.parametrize("count", [200, 360])
def test_a_cooling_curve_levels_off(client, count):
    found = forecast_of(client, 20 + 70 * np.exp(-np.arange(count) / 60), 60)
    low, high = found.predict_interval(found.end + DAY)
    assert found.crossing(10, "floor").state == "receding" and low <= 20 <= high


@pytest.mark.parametrize("hours", [2, 10])
def test_a_battery_that_reports_whole_percent(client, hours):
    crossing = forecast_of(client, np.round(np.linspace(100, 80, 60 * hours)), 60).crossing(10)
    assert crossing.state == "approaching"
    assert crossing.remaining == pytest.approx(3.5 * hours * HOUR, rel=0.1)


def test_a_coarse_sensors_flicker_starts_no_run(client):
    assert forecast_of(client, np.round(noisy(np.linspace(90, 50, 100_000), 0.3)), 1).n == 100_000
