import time

import numpy as np
import pandas as pd
import pytest

import livefit
from change_trials import drift_warnings, minutes, noise
from daemons import Daemon
from exact import T


def add_ramp(client, stream, first, last, n=120, ago=0):
    """One a minute, up to so many minutes ago."""
    times = time.time() - 60 * (ago + np.arange(n)[::-1])
    jitter = 0.05 * noise(np.random.default_rng(0), n)
    client.add(stream, y=np.linspace(first, last, n) + jitter, time=times)


def states(client, pattern="*", **options):
    return {row["stream"]: row["state"] for row in client.check(pattern, **options)}


def only(client, stream, **options):
    [row] = client.check(stream, **options)
    return row


def test_a_mixed_fleet_is_judged_worst_first(client):
    limits = {"floor": 10, "ceiling": 95, "warn_within": "6h", "crit_within": "1h", "stale": "30m"}
    client.configure("t/*", unit="L", **limits)
    ramps = {"dry": (30, 5), "soon": (70, 20), "later": (70, 50), "filling": (60, 80)}
    for name, ends in (ramps | {"steady": (50, 50)}).items():
        add_ramp(client, f"t/{name}", *ends)
    add_ramp(client, "t/silent", 50, 50, ago=45)
    add_ramp(client, "t/new", 50, 50, n=1)
    add_ramp(client, "free", 5, 0)
    table = client.check()
    assert [(row["stream"].removeprefix("t/"), row["state"]) for row in table] == [
        *[("dry", "critical"), ("soon", "critical"), ("silent", "critical")],
        *[("filling", "warning"), ("later", "warning"), ("new", "unknown")],
        *[("free", "ok"), ("steady", "ok")],
    ]
    assert table["remaining"][[0, 1, 3, 4]] / 3600 == pytest.approx([0, 0.4, 1.5, 4], rel=0.1)
    assert table["value"][:3] == pytest.approx([5, 20, 50], abs=0.3)
    assert table["limited"].tolist() == [True] * 6 + [False, True]
    dry, soon, silent, filling, *_ = table["reason"]
    assert dry.startswith("has reached its floor of 10 L; now ") and "L, below 10 and fall" in dry
    assert soon.startswith("reaches its floor of 10 L in 2")
    assert silent.startswith("newest sample 45 min old, over its limit of 30m")
    assert filling.startswith("reaches its ceiling of 95 L in ")
    assert client.check(limit=1)["reason"].tolist() == [dry] and len(client.check("none/*")) == 0
    assert states(client, floor=1, stale="1h", ceiling=1e3)["t/dry"] == "critical"
    assert states(client, floor=-1e3, stale="1h")["t/dry"] == "ok"
    assert states(client, crossing=-1e3, side="floor")["t/filling"] == "warning"
    assert list(states(client, ["free", "t/s*", "t/soon"], limited=True)) == [
        "t/soon",
        "t/silent",
        "t/steady",
    ]
    assert states(client, crossing=-1e3)["t/filling"] == "ok"


def test_a_level_holds_for_the_y_of_a_relation(client):
    client.configure("*", ceiling=50, warn_within="1d")
    for name, top in (("high", 60), ("low", 45)):
        client.add(name, np.arange(50), np.linspace(0, top, 50), time=minutes(50))
    assert states(client) == {"high": "critical", "low": "ok"}


def test_nearly_tells_a_hover_from_a_recovery(client):
    client.configure("*", floor=10)
    rng = np.random.default_rng(1)
    client.add("hovering", y=[*(10 + 0.3 * noise(rng, 98)), 10.3, 10.4, 10.5], time=minutes(101))
    client.add("refilled", y=[*np.linspace(40, 5, 98), 90, 90, 90], time=minutes(101))
    client.add("coarse", y=[11] * 40 + [10] * 3 + [11] * 2, time=minutes(45))
    table = client.check()
    assert set(table["state"]) == {"ok"}
    assert {row["stream"]: row["nearly"] for row in table} == {
        "hovering": "critical",
        "coarse": "critical",
        "refilled": "ok",
    }


def test_the_dips_of_a_wandering_sensor_are_no_alarm(client):
    rng, times = np.random.default_rng(7), minutes(3000)
    client.configure("*", floor=10, warn_within="2d", crit_within="12h")
    for at in range(8):
        client.add(f"room/{at}", y=20 + noise(rng, 3000, 0.95), time=times)
    looks = [row for end in times[600::20] for row in client.check(end=end)]
    assert sum(row["state"] in ("warning", "critical") for row in looks) <= 2
    assert sum("usual swings" in row["reason"] for row in looks) >= 5
    client.add(
        "leak", y=20 + noise(rng, 3000, 0.95) - np.arange(-2800, 200).clip(0) / 30, time=times
    )
    assert only(client, "leak", end="latest")["state"] == "critical"


def test_brief_excursions_count_once_they_keep_coming(client):
    client.configure("*", floor=10, terms=["time"], target="sqrt(y)")
    endings = {"often": [2, 2, 2, 50] * 30, "once": [2, 50, 50], "over": [2, 50] * 9 + [50] * 2}
    for name, ending in endings.items():
        client.add(name, y=[50] * 300 + ending, time=minutes(300 + len(ending)))
    assert states(client) == {"often": "critical", "once": "ok", "over": "ok"}
    row = only(client, "often")
    assert (
        row["reason"].startswith("keeps reaching its floor of 10: 9 of") and row["remaining"] == 0
    )


@pytest.mark.slow
def test_a_coarse_sensor_and_a_glitch_are_no_drift(client):
    rng = np.random.default_rng(6)
    client.configure("*", baseline=[T, T + 86_400])
    for at in range(50):
        client.add(
            f"coarse/{at}", y=np.round(20 + 0.14 * noise(rng, 2640, 0.9)), time=minutes(2640)
        )
    assert not any("warning" in client.check(end=end)["state"] for end in minutes(2640)[1500::60])
    client.add("glitch", y=[*noise(rng, 1490), 999, 0], time=minutes(1492))
    client.add("moved", y=[20] * 1440 + [21] * 60, time=minutes(1500))
    assert states(client, ["glitch", "moved"]) == {"moved": "warning", "glitch": "ok"}
    assert "one glitch" in only(client, "glitch")["reason"]
    assert only(client, "glitch", tolerance=1)["state"] == "warning"


def test_a_refill_passes_through_no_settled_warning(client):
    rng = np.random.default_rng(5)
    client.configure("*", floor=10, warn_within="2d", crit_within="12h")
    y = np.concatenate([np.full(300, 90), np.linspace(90, 2, 100), [2] * 10, [90] * 40])
    for at in range(20):
        client.add(f"s{at}", y=y + 0.3 * noise(rng, 450), time=T + 600 * np.arange(450))
    looks = [client.check(end=T + 600 * at + 1) for at in range(410, 450)]
    assert not any(
        (look["nearly"][look["state"] == "warning"] == "warning").any() for look in looks
    )
    assert set(looks[0]["state"]) == {"critical"} and set(looks[-1]["nearly"]) == {"ok"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"floor": "low"}, "floor must"),
        ({"ceiling": float("inf")}, "ceiling must"),
        ({"floor": True}, "floor must"),
        ({"stale": "soon"}, "stale must"),
        ({"recent": -1}, "recent must"),
        ({"tolerance": 0}, "tolerance must"),
        ({"baseline": "1d"}, r"baseline must be \[start, end\]"),
        ({"baseline": [T, T]}, "baseline must start before"),
        ({"baseline": [T, "latest"]}, "baseline's end"),
        ({"unit": "\x1b[2J"}, "unit must"),
        ({"unit": 5}, "unit must"),
        ({"floor": 5, "ceiling": 5}, "floor=5 is not below ceiling=5"),
        ({"warn_within": "1h", "crit_within": "2h"}, "crit_within=2h is longer than warn_within"),
        ({"floor": 95}, "'t/1': floor=95 is not below ceiling=90"),
    ],
)
def test_a_wrong_limit_is_refused_by_name(client, settings, words):
    client.configure("t/1", ceiling=90)
    client.add("t/1", y=1)
    before = client.settings("t/1")
    with pytest.raises(livefit.BadRequest, match=words):
        client.configure("t/*", keep=99_999, **settings)
    assert client.settings("t/1") == before


def test_limits_that_clash_on_a_later_stream_are_named(client):
    client.configure("a/*", floor=50)
    client.configure("*/b", ceiling=40)
    client.add("a/b", y=45)
    assert "its limits clash: floor=50 is not below ceiling=40" in only(client, "a/b")["reason"]


@pytest.mark.slow
def test_limits_come_from_the_file_and_outlive_a_restart(tmp_path):
    config = tmp_path / "livefit.toml"
    config.write_text(
        '[streams."t/*"]\nfloor = 10\nunit = "°C"\nbaseline = [2023-01-01, 2024-01-01]\n'
    )
    with Daemon(tmp_path, "--config", config) as daemon, daemon.client() as client:
        client.add("t/1", y=np.full(99, 15), time=minutes(99))
        assert states(client) == {"t/1": "ok"}
        assert client.configure("t/1", floor=20, baseline=(None, T + 3000), recent="10m") == 1
        assert client.configure("t/1", **client.settings("t/1")) == 0
        settings = client.settings("t/1")
    with Daemon(tmp_path, "--config", config) as daemon, daemon.client() as client:
        assert client.settings("t/1") == settings and states(client) == {"t/1": "critical"}
        assert client.fit("t/1").unit == client.forecast("t/1").unit == "°C"
        assert client.configure("t/1", floor=None) == 1 and states(client) == {"t/1": "ok"}


@pytest.mark.parametrize("kind", ["trend", "slow relation"])
@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.slow
def test_steady_streams_hardly_ever_warn(client, kind, correlation):
    assert drift_warnings(client, 1440, 30, correlation, kind) <= 0.001


@pytest.mark.parametrize("kind", ["trend", "relation"])
@pytest.mark.parametrize("shift", [2, -2])
def test_a_shift_of_twice_sigma_is_caught_within_one_recent(client, kind, shift):
    assert drift_warnings(client, 500, 30, 0, kind, windows=1, shift=shift) == 1


@pytest.mark.slow
def test_a_loss_at_the_power_plant_is_caught(client, reference_data):
    plant = pd.read_csv(reference_data / "sensors/ccpp_Folds5x2_pp.csv")
    times, lost = T + 600 * np.arange(len(plant)), np.arange(len(plant)) >= 9000
    client.configure("plant", baseline=[T, times[3000]], unit="MW")
    client.add("plant", plant.iloc[:, :4], plant.iloc[:, 4] - 15 * lost, time=times)
    warned = [only(client, "plant", end=end)["state"] != "ok" for end in times[3006:9001:6]]
    assert sum(warned) <= 1
    row = only(client, "plant", end=times[9006])
    assert (
        row["state"] == "warning"
        and "MW below its baseline's fit over the last 1h" in row["reason"]
    )


def test_a_level_baseline_stays_level_a_year_on(client):
    rng, later = np.random.default_rng(2), T + 365 * 86_400 + 60 * np.arange(60)
    client.configure("*", baseline=[T, T + 86_400])
    for name, shift in (("same", 0), ("shifted", 2)):
        client.add(name, y=noise(rng, 1440), time=minutes(1440))
        client.add(name, y=noise(rng, 60) + shift, time=later)
    assert states(client) == states(client, tolerance=1) == {"same": "ok", "shifted": "warning"}
    assert set(states(client, tolerance=3).values()) == {"ok"}


def test_history_keeps_a_short_baseline_whole(client):
    rng, seconds = np.random.default_rng(4), T + np.arange(2000.0)
    client.configure("s", baseline=[T + 130, T + 470])
    client.add("s", y=noise(rng, 2000), time=seconds)
    before = client.fit("s", start=T + 130, end=T + 470)
    client.add("s", y=noise(rng, 20_000), time=minutes(20_000) + 200 * 86_400)
    after = client.fit("s", start=T + 130, end=T + 470)
    assert (after.n, after.omitted, after.slope) == (340, 0, pytest.approx(before.slope))
    assert states(client) == {"s": "ok"} and len(client.history("s", end=T + 2000)) <= 51
    late = only(client, "s", baseline=[T + 600, T + 900])
    assert late["state"] == "unknown" and "1,530 more are in history buckets" in late["reason"]


def test_a_tolerance_is_in_the_units_of_y(client):
    x = np.arange(600) % 2
    client.configure("s", target="log(y)", baseline=[T, T + 30_000])
    client.add("s", x, (100 + x) * np.where(np.arange(600) < 500, 1, 1.1), time=minutes(600))
    assert only(client, "s")["bias"] == pytest.approx(10.05, abs=0.01)
    assert [only(client, "s", tolerance=size)["state"] for size in (9, 11)] == ["warning", "ok"]


def test_a_baseline_that_shows_too_little_is_unknown(client):
    client.configure("*", baseline=[T, T + 30_000])
    client.add("smooth", y=np.sin(np.arange(600) / 80), time=minutes(600))
    client.add("later", y=np.ones(9), time=minutes(9) + 40_000)
    assert set(states(client).values()) == {"unknown"}
    assert (
        "of 500 samples up to 2023-11-15 06:33:20Z, is too short"
        in only(client, "smooth")["reason"]
    )


def test_a_slope_limit_is_of_the_coefficient_in_the_whole_model(client):
    rng = np.random.default_rng(3)
    a = rng.normal(size=200)
    b = a + 0.3 * rng.normal(size=200)
    client.add("s", {"a": a, "b": b}, 2 * a + 10 * b)
    row = only(client, "s", inputs=["a"], crit_slope=(1, 3))
    assert (row["state"], row["reason"]) == ("ok", "slope of a 2")
    assert only(client, "s", inputs=["b"], warn_slope=(None, 3))["state"] == "warning"
    assert only(client, "s", warn_slope=(1, 3))["reason"] == "no slope (name one input of a, b)"
    assert only(client, "s", warn_slope=(1, 3), inputs=["c"])["state"] == "unknown"


@pytest.mark.parametrize("keep", [0, 1000])
def test_staleness_is_judged_at_a_past_end(client, keep):
    client.configure("s", stale="90m", keep=keep)
    hours, midnight = np.r_[0:10, 20:30], np.datetime64("2024-01-01T00")
    client.add("s", y=hours, time=midnight + hours)
    for hour, state, age in [(5, "ok", 1), (15, "critical", 6), (30, "ok", 1), (0, "unknown", 0)]:
        for start in (None, midnight + hour):
            row = only(client, "s", start=start, end=midnight + hour)
            assert (row["state"], row["age"] or 0) == (state, 3600 * age)
    assert only(client, "s", end="latest")["state"] == "critical"
    client.add("s", y=1.0)
    assert only(client, "s", end=time.time() + 86_400)["state"] == "ok"


def test_coarse_history_is_not_taken_for_silence(client):
    client.configure("s", stale="5m", keep=0)
    midnight = np.datetime64("2024-01-01T00:00")
    client.add("s", y=np.zeros(30_000), time=midnight + np.arange(30_000))
    row = only(client, "s", end=midnight + 170)
    assert row["state"] == "unknown" and "too coarse" in row["reason"]
    assert "at most" in only(client, "s", end=midnight + 170, stale="2h")["reason"]
