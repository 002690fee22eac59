"""Series on which a line through the samples gives the wrong answer."""

import numpy as np
import pandas as pd
import pytest

from exact import T

MINUTE, HOUR, DAY = 60, 3600, 86_400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def forecast(client):
    """Of readings that end at T, as seen `later`."""

    def forecast(y, spacing, later=0.001):
        client.drop("s")
        client.add("s", y=y, time=T + spacing * (np.arange(len(y)) - len(y) + 1))
        return client.forecast("s", end=T + later)

    return forecast


def leak(rng, noise):
    return rng.normal(np.r_[np.full(900, 90), np.linspace(90, 0, 121)[1:]], noise)


@pytest.mark.parametrize("noise", [0.2, 0.5, 1])
def test_a_tank_that_idled_and_then_drained_has_reached_its_floor(forecast, rng, noise):
    found = forecast(leak(rng, noise), 10 * MINUTE)
    assert {found.crossing(10, side).state for side in ("floor", None)} == {"reached"}


@pytest.mark.parametrize("noise", [0.2, 0.5, 1])
@pytest.mark.parametrize(("sign", "side"), [(1, "floor"), (-1, "ceiling")])
def test_a_leak_is_urgent_from_half_way_on(forecast, rng, noise, sign, side):
    y = sign * leak(rng, noise)
    found = [
        forecast(y[:count], 10 * MINUTE).crossing(sign * 10, side) for count in range(960, 1021)
    ]
    assert found[0].remaining == pytest.approx(7.8 * HOUR, rel=0.1)
    assert all(
        each.state in ("approaching", "reached") and each.remaining < 12 * HOUR for each in found
    )


@pytest.mark.parametrize("strays", [[3], [3, 8, 946_684_900], [T - 400 * DAY]])
def test_readings_from_an_unset_clock_are_ignored(client, strays):
    client.add("s", y=25 + 0.05 * np.arange(48), time=T + 5 * MINUTE * np.arange(48))
    client.add("s", y=[26] * len(strays), time=strays)
    found = client.forecast("s", end="latest")
    assert found.crossing(30).remaining == pytest.approx(4.4 * HOUR, rel=0.02)
    assert (found.since, found.n, client.fit("s", last="run").n) == (T, 48, 48)


@pytest.mark.parametrize("count", [200, 20_000])
@pytest.mark.parametrize("place", [0, 0.3, 0.9, 0.99, 1])
@pytest.mark.parametrize("wild", [0, 3.4e38])
def test_one_wild_reading_changes_nothing(forecast, rng, count, place, wild):
    y = rng.normal(500 + 10 * np.arange(count) / count, 0.05)
    clean = forecast(y, MINUTE).crossing(520, "ceiling")
    y[int(place * (count - 1))] = wild
    found = forecast(y, MINUTE)
    assert found.crossing(520, "ceiling").remaining == pytest.approx(clean.remaining, rel=0.02)
    assert (clean.state, found.crossing(10, "floor").state) == ("approaching", "receding")


@pytest.mark.parametrize("phase", np.arange(8) / 8)
def test_a_daily_cycle_is_no_jump(client, forecast, rng, phase):
    days = np.arange(60 * 1440) / 1440
    truth = 80 - 1.5 * days + 2 * np.sin(2 * np.pi * (days + phase))
    found = forecast(rng.normal(truth[:43_200], 0.2), MINUTE)
    crossing, true_days = found.crossing(10), days[np.argmax(truth <= 10)] - 30
    assert client.fit("s", last="run").n == found.n == 43_200
    assert found.period == DAY and found.rate * DAY == pytest.approx(-1.5, rel=0.02)
    assert crossing.remaining / DAY == pytest.approx(16.2, abs=0.9)
    assert crossing.low <= T + true_days * DAY <= crossing.high
    ahead = T + MINUTE * np.arange(1, 2881, 60)
    assert found.predict(ahead) == pytest.approx(truth[43_200:46_080:60], abs=0.25)


def test_a_flat_battery_sorts_first(client, rng):
    for name, end in {"flat": 4, "low": 20, "high": 60, "charging": 95}.items():
        client.add(
            name, y=rng.normal(np.linspace(80, end, 100), 0.2), time=T + HOUR * np.arange(100)
        )
    client.add("new", y=[50, 49], time=[T, T + 5])
    client.add("silent", y=np.linspace(80, 50, 10), time=T + HOUR * np.arange(10))
    table = client.fits(crossing=10, sort="crossing", end=T + 100 * HOUR)
    assert [(row["stream"], row["state"]) for row in table] == [
        ("flat", "reached"),
        ("silent", "overdue"),
        ("low", "approaching"),
        ("high", "approaching"),
        ("new", "unknown"),
        ("charging", "receding"),
    ]


def test_a_series_that_was_always_below_a_level_has_reached_it_only_as_a_floor(forecast):
    found = forecast(np.linspace(9, 6, 50), HOUR)
    states = [found.crossing(10, side).state for side in ("floor", None, "ceiling")]
    assert (states, found.heading) == (["reached", "receding", "receding"], "falling")


def test_a_silent_tank_is_overdue_and_not_empty(forecast, rng):
    found = forecast(rng.normal(np.linspace(100, 50, 200), 0.2), 10 * MINUTE, later=48 * HOUR)
    crossing = found.crossing(10, "floor")
    assert (crossing.state, found.age) == ("overdue", 48 * HOUR) and crossing.remaining < 0
    assert found.reading == pytest.approx(50, abs=1)


@pytest.mark.parametrize("noise", [0, 0.05, 0.3])
@pytest.mark.parametrize("count", [30, 200, 3000])
def test_a_decay_has_not_got_there_yet(forecast, rng, count, noise):
    found = forecast(rng.normal(20 + 80 * np.exp(-np.linspace(0, 2, count)), noise), MINUTE)
    crossing, left = found.crossing(25), np.log(10.83 / 5) / 2 * (count - 1) * MINUTE
    assert crossing.state == "approaching" and found.value == pytest.approx(30.8, abs=0.6)
    assert crossing.low <= T + left <= crossing.high


def test_two_readings_are_too_few_but_still_count(forecast):
    assert forecast([50, 49], 5).crossing(10, "floor").state == "unknown"
    assert forecast([50, 9], 5).crossing(10, "floor").state == "reached"
    assert forecast([50, 50, 50, 9], 5).crossing(10, "floor").state == "reached"


def free_space(rng, period, resets, last):
    """By the minute, for so many whole periods and then for the share `last` of one."""
    shares = np.r_[np.arange(resets * period) % period, np.arange(int(last * period))] / period
    return rng.normal(5000 - 1430 * shares, 5)


@pytest.mark.parametrize(("period", "resets"), [(360, 28), (60, 100), (1440, 7)])
@pytest.mark.parametrize("last", [0.04, 0.5, 1])
def test_resets_on_a_schedule_are_a_cycle(forecast, rng, period, resets, last):
    found = forecast(free_space(rng, period, resets, last), MINUTE)
    assert (found.crossing(0, "floor").state, found.period) == ("receding", period * MINUTE)
    if last < 0.9:
        left = (0.9 - last) * period * MINUTE
        assert found.crossing(5000 - 1430 * 0.9).remaining == pytest.approx(left, rel=0.15)


def test_a_missed_reset_warns(forecast, rng):
    crossing = forecast(free_space(rng, 360, 28, 1.1), MINUTE).crossing(0, "floor")
    assert crossing.state == "approaching"
    assert crossing.remaining == pytest.approx((5000 / 1430 - 1.1) * 6 * HOUR, rel=0.05)


def test_a_disk_that_fills_despite_its_daily_cleaning(forecast, rng):
    y = free_space(rng, 1440, 20, 0.5)
    crossing = forecast(y - 100 * np.arange(len(y)) / 1440, MINUTE).crossing(0, "floor")
    assert crossing.remaining / DAY == pytest.approx(36 - 20.5, abs=1)  # the first trough below 0


@pytest.mark.parametrize("readings", [2, 3, 5])
def test_a_tank_just_refilled_goes_by_its_earlier_runs(forecast, rng, readings):
    runs = [100 - 0.5 * np.arange(count) for count in [*rng.integers(100, 170, 10), readings]]
    found = forecast(rng.normal(np.concatenate(runs), 1), HOUR)
    assert found.since == T - (readings - 1) * HOUR
    assert found.rate * HOUR == pytest.approx(-0.5, rel=0.25)
    assert found.crossing(10).remaining == pytest.approx(178 * HOUR, rel=0.25)


def test_a_span_of_the_last_run_or_up_to_the_latest_gives_the_same_times(client, rng):
    y = rng.normal(100 - 0.5 * (np.arange(400) % 170), 0.2)
    client.add("s", y=y, time=T + HOUR * np.arange(400))
    spans = [{}, {"end": "latest"}, {"last": "run"}, {"last": "run", "end": "latest"}]
    times = {client.forecast("s", **span).crossing(10).at for span in spans}
    assert times == {client.fits(crossing=10, **span)["crossing"][0] for span in spans}
    assert [at - T for at in times] == [pytest.approx(520 * HOUR, rel=0.01)]


def test_a_rising_meter_never_recedes_and_only_its_readings_reach_a_level(client, reference_data):
    log = pd.read_csv(reference_data / "sensors/homeassistant_energy_history.csv")
    log["time"] = pd.to_datetime(log["last_changed"])
    looks = 0
    for name, meter in log.groupby("entity_id"):
        readings = meter.set_index("time")["state"].sort_index()
        for day, today in readings.groupby(readings.index.floor("D")):
            client.add(name, y=today.to_numpy(), time=today.index)
            level = readings[: day + pd.Timedelta(days=8)].iloc[-1]
            if level > today.iloc[-1]:
                state = client.forecast(name, end="latest").crossing(level).state
                assert state in ("approaching", "unknown"), (name, day)
                looks += state == "approaching"
    assert looks > 250


def test_a_coarse_sensors_first_steps_after_a_refill_are_no_speeding_up(forecast):
    run = 0.8 * np.round((82 - np.arange(360) / 6) / 0.8)  # 0.67 an hour
    young = np.repeat([81.6, 80.8, 80.0], [7, 2, 3])
    found = forecast(np.r_[np.tile(run, 5), young], 15 * MINUTE).crossing(25, "floor")
    assert found.remaining == pytest.approx(55 / 0.67 * HOUR, rel=0.3)
