"""Series on which a straight line gives the wrong verdict, through each command and the page."""

import json
import math
import time

import numpy as np
import pytest

import livefitd
from livefitd.views.board import Board
from livefitd.views.serving import serving
from livefitd.views.threshold import Threshold
from livefitd.web.app import make_app
from livefitd.web.stream_metrics import Export
from viewing import command, get_json, scrape

HOUR, DAY = 3600, 86_400
FLOOR = ("--crossing", 10, "--falling")
LIMITS = ("--warn-within", "2d", "--crit-within", "12h")
OK, WARNING, CRITICAL, UNKNOWN = range(4)


def noisy(levels, sigma=0.2):
    return levels + np.random.default_rng(0).normal(0, sigma, len(levels))


def add(client, stream, levels, step, ago=0):
    times = time.time() - ago - step * np.arange(len(levels))[::-1]
    client.add(stream, y=levels, time=times)
    client.flush()
    return times


def check(client, stream, *options, level=FLOOR):
    result = command(client, "check", stream, *level, *LIMITS, *options)
    return result.exit_code, result.stdout


def answer(client, *arguments):
    result = command(client, *arguments, "--json")
    assert result.stdout, result.output
    return json.loads(result.stdout)


def crossing(client, stream, level, *options):
    return answer(client, "forecast", stream, "--crossing", level, *options)["crossing"]


@pytest.fixture(scope="module")
def site():
    """One stream in each state about a floor of 10, named so that they sort the other way."""
    exports = [Export("state/*", {"last": "run"}, Threshold(10, "falling"))]
    with livefitd.embedded() as client, serving(make_app(client, exports), 0) as url:
        add(client, "state/e", noisy(np.linspace(80, 4, 200)), 600)
        add(client, "state/d", noisy(np.linspace(98, 50, 200)), 300, ago=48 * HOUR)
        add(client, "state/c", noisy(np.tile(np.linspace(100, 40, 120), 2)[25:]), 900)
        add(client, "state/b", [50, 49], 5)
        add(client, "state/a", noisy(np.linspace(20, 60, 200)), 600)
        yield client, url


@pytest.fixture
def client(site):
    site[0].drop("case*")
    return site[0]


STATES = {
    "state/e": ("reached", CRITICAL, "has reached 10", "below 10 and falling"),
    "state/d": ("overdue", CRITICAL, "overdue", "newest reading is 2.0 days old: 50"),
    "state/c": ("approaching", WARNING, "reaches 10 in 1", "above 10 and falling"),
    "state/b": ("unknown", UNKNOWN, "too few readings", "49, above 10"),
    "state/a": ("receding", OK, "not heading for 10", "above 10 and rising"),
}


@pytest.mark.parametrize("stream", STATES)
def test_every_view_gives_the_forecasts_verdict(site, stream):
    (client, url), (state, code, claim, position) = site, STATES[stream]
    expected = client.forecast(stream).crossing(10, "floor")
    assert expected.state == state
    for name, *options in (["forecast"], ["fit"], ["watch", "--count=1"]):
        found = answer(client, name, stream, *FLOOR, *options)["crossing"]
        assert found == pytest.approx(vars(expected) | {"remaining": found["remaining"]}, abs=1e-3)
    exit_code, line = check(client, stream)
    assert exit_code == code
    for text in [
        line,
        *(command(client, name, stream, *FLOOR).stdout for name in ("fit", "forecast")),
    ]:
        assert claim in text and position in text
    title, short, remark = get_json(url, "/api/stream", stream=stream, crossing=10, side="floor")[
        "facts"
    ][-1]
    assert title == "Reaches 10" and position in remark
    board = Board(client, stream, {"last": "run"}, threshold=Threshold(10, "falling"))
    board.refresh(1)
    assert board.rows(1)[0][-1][:4] == short[:4]
    assert short[:4] in command(client, "fit", f"{stream}*", *FLOOR).stdout
    left = scrape(url).get(("livefit_stream_crossing_seconds", "10", "falling", stream))
    by_state = {"reached": 0, "overdue": 0, "unknown": None, "receding": math.inf}
    assert left == by_state.get(state, pytest.approx(expected.remaining or 0, rel=0.01))


def test_a_fleet_is_listed_most_urgent_first(client):
    for name, *options in (["fit", "--sort=crossing"], ["forecast"]):
        rows = answer(client, name, "state/*", *FLOOR, *options)
        assert [row["stream"] for row in rows] == list(STATES)
    lines = command(client, "fit", "state/*", "--crossing=10", "--sort=crossing").stdout
    assert lines.splitlines()[1].startswith("state/e") and lines.splitlines()[1].endswith("reached")
    rows = answer(client, "check", "state/*", *FLOOR, *LIMITS)["streams"]
    assert [(row["stream"], row["left"]) for row in rows[:2]] == [("state/e", 0), ("state/d", 0)]


def test_reached_is_as_bad_as_the_worst_limit_given(client):
    for limit, code in (("--warn-within=1s", WARNING), ("--crit-within=1s", CRITICAL)):
        assert command(client, "check", "state/e", *FLOOR, limit).exit_code == code


def test_too_few_readings_never_hide_one_past_the_limit(client):
    add(client, "case", [4], 1)
    code, line = check(client, "case")
    assert code == CRITICAL and "4, below 10" in line


@pytest.mark.parametrize("sigma", [0.2, 1])
def test_a_sudden_drain_is_critical_from_halfway_until_it_is_empty(client, sigma):
    levels = noisy(np.r_[np.full(900, 90), np.linspace(90, 0, 121)[1:]], sigma)
    times = add(client, "case", levels[:960], 600, ago=60 * 600)
    for count in range(960, 1021):
        now = times[0] + 600 * (count - 1) + 1
        found = answer(client, "check", "case", *FLOOR, *LIMITS, "--end", now)
        assert found["state"] == "CRITICAL", (count, found)
        if count == 960:
            assert found["streams"][0]["left"] == pytest.approx(8 * HOUR, rel=0.2)
        client.add("case", y=levels[count : count + 1], time=now + 599)
        client.flush()
    code, line = check(client, "case")
    assert code == CRITICAL and "has reached 10" in line


def test_a_stray_time_does_not_slow_the_forecast(client):
    times = time.time() - 300 * np.arange(48)[::-1]
    times[20] = 3
    client.add("case", y=25 + 0.05 * np.arange(48), time=times)
    client.flush()
    assert "reaches 30 in 4.4 h" in command(client, "fit", "case", "--crossing", 30).stdout


@pytest.mark.parametrize("count", [200, 20_000])
def test_a_wild_reading_changes_nothing(client, count):
    levels = noisy(np.linspace(490, 510, count))
    add(client, "case/clean", levels, 60)
    levels[-count // 10] = 0
    add(client, "case/wild", levels, 60)
    clean, wild = (crossing(client, f"case/{name}", 520) for name in ("clean", "wild"))
    assert wild["state"] == "approaching"
    assert wild["remaining"] == pytest.approx(clean["remaining"], rel=0.05)


@pytest.mark.parametrize("phase", [0, 2, 4])
def test_a_daily_cycle_is_no_jump(client, phase):
    days = np.arange(30 * 1440) / 1440
    add(client, "case", noisy(80 - 1.5 * days + 2 * np.sin(2 * np.pi * days + phase)), 60)
    assert crossing(client, "case", 10)["remaining"] == pytest.approx(16.5 * DAY, abs=1.5 * DAY)
    assert "a cycle repeats every 24.0 h" in command(client, "forecast", "case").stdout


def test_a_level_that_was_never_above_needs_a_side_to_have_reached_it(client):
    add(client, "case", np.linspace(9, 6, 50), 600)
    assert crossing(client, "case", 10, "--falling")["state"] == "reached"
    text = command(client, "fit", "case", "--crossing", 10).stdout
    assert "6, below 10 and falling" in text and "has reached" not in text


def test_a_decay_has_not_reached_what_only_its_line_has(client):
    hours = np.linspace(0, 20, 200)
    add(client, "case", noisy(20 + 80 * np.exp(-hours / 10), 0.05), hours[1] * HOUR)
    found = crossing(client, "case", 25)
    truth = time.time() + (10 * math.log(80 / 5) - 20) * HOUR
    assert found["state"] == "approaching" and found["low"] < truth < (found["high"] or math.inf)


def test_resets_on_the_clock_raise_no_alarm_until_one_is_missed(client):
    def free_space(count):
        steps = np.arange(count)
        return noisy(5000 - 1430 / 72 * np.where(steps < 28 * 72, steps % 72, steps - 27 * 72), 5)

    empty = ("--crossing", 0, "--falling")
    for extra, alarms in ((-60, False), (-30, False), (0, False), (24, True)):
        add(client, f"case/{extra}", free_space(28 * 72 + extra), 300)
        code, line = check(client, f"case/{extra}", level=empty)
        assert code in ((WARNING, CRITICAL) if alarms else (OK,)), line


def test_just_after_a_refill_the_rate_is_that_of_earlier_runs(client):
    lengths = np.random.default_rng(1).integers(50, 80, 10)
    add(client, "case", noisy(np.concatenate([100.0 - np.arange(n) for n in [*lengths, 2]])), HOUR)
    found = answer(client, "forecast", "case", *FLOOR, "--per=1h")
    assert found["rate_per"] == pytest.approx(-1, rel=0.1)
    assert found["crossing"]["remaining"] == pytest.approx(89 * HOUR, rel=0.1)


def test_an_end_or_the_pages_address_does_not_fit_across_refills(site):
    client, url = site
    plain, latest = (
        answer(client, "fit", "state/c", *FLOOR, *span) for span in ([], ["--end=latest"])
    )
    assert plain["n"] == latest["n"] == 120
    assert latest["crossing"]["at"] == plain["crossing"]["at"]
    for span in ({}, {"end": "latest"}):
        charts = get_json(url, "/api/stream", stream="state/c", crossing=10, **span)["charts"]
        assert (charts["crossing"], len(charts["samples"]["x"])) == (plain["crossing"]["at"], 120)
    assert answer(client, "fit", "state/c", *FLOOR, "--last=200")["n"] == 200


def test_a_rising_meter_never_recedes_and_only_a_reading_reaches(client, reference_data):
    import pandas as pd

    frame = pd.read_csv(reference_data / "sensors" / "homeassistant_energy_history.csv")
    frame = frame[frame.entity_id == frame.entity_id[0]]
    levels = pd.to_numeric(frame.state, errors="coerce").ffill().to_numpy()
    times = pd.to_datetime(frame.last_changed).map(pd.Timestamp.timestamp).to_numpy()
    client.configure("case", keep=len(times))
    client.add("case", y=levels, time=times)
    client.flush()
    for now in np.arange(times[0] + 14 * DAY, times[-1] - 7 * DAY, 10 * DAY):
        reading, target = levels[np.searchsorted(times, [now, now + 7 * DAY]) - 1]
        if target > reading:
            state = crossing(client, "case", target, "--end", now)["state"]
            assert state not in ("receding", "reached"), (now, state)
