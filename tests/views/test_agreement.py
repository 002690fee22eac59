"""Every view gives each stream of one mixed fleet the same state."""

import json
import re
import time

import numpy as np
import pytest

import livefitd
from alerts.alerting import Notifier
from daemons import eventually
from livefit.results.display import printable
from livefitd.views.serving import serving
from livefitd.web.app import make_app
from livefitd.web.stream_metrics import Export
from viewing import ODD_NAME, add_ramps, command, get_json, scrape

STATES = ("ok", "warning", "critical", "unknown")
EXPECTED = {
    "tank/full": "ok",
    "tank/low": "warning",
    "tank/leaking": "critical",
    "tank/dry": "critical",
    "tank/empty": "unknown",
    f"tank/{ODD_NAME}": "critical",
    "oven/cool": "ok",
    "oven/hot": "critical",
    "door/heard": "ok",
    "door/silent": "critical",
    "probe/true": "ok",
    "probe/drifting": "warning",
    "probe/new": "unknown",
    "free": "ok",
    "free\\n 水 [a]?": "ok",
}
LIMITED = {name: state for name, state in EXPECTED.items() if not name.startswith("free")}


@pytest.fixture(scope="module")
def client():
    rng, now = np.random.default_rng(0), time.time()
    with livefitd.embedded() as client:
        client.configure("tank/*", floor=10, warn_within="1d", crit_within="6h", unit="L")
        client.configure("oven/*", ceiling=250, unit='<b>"°C"')
        client.configure("door/*", stale="1h")
        client.configure("probe/*", baseline=[None, now - 7200], tolerance=1)
        for name, levels in {
            "tank/full": [100, 99.5, 99],
            "tank/low": [40, 38, 36],
            "tank/leaking": [60, 50, 40],
            "tank/dry": [20, 10, 5],
            f"tank/{ODD_NAME}": [60, 50, 40],
            "oven/cool": [200, 190, 180],
            "oven/hot": [240, 250, 260],
            "door/heard": [1, 1, 1],
            "free": [20, 10, 5],
            "free\\n 水 [a]?": [1, 2, 3],
        }.items():
            add_ramps(client, name, levels)
        add_ramps(client, "door/silent", [1, 1, 1], hours_ago=5)
        client.add("tank/empty", y=np.nan)
        times, raw = now - 60 * np.arange(600)[::-1], rng.uniform(10, 40, 600)
        y = 2 * raw + rng.normal(0, 0.5, 600)
        client.add("probe/true", {"raw": raw}, y, time=times)
        client.add("probe/drifting", {"raw": raw}, y + 3 * (times > now - 5000), time=times)
        client.add("probe/new", {"raw": raw[-9:]}, y[-9:], time=times[-9:])
        client.flush()
        yield client


def verdicts(rows):
    """Each stream's state and reason, without the ages and waits, which move on."""
    return {
        row["stream"]: (
            row["state"].lower(),
            re.sub(r"-?[\d.]+ (s|min|h|days)\b", "…", printable(row["reason"])),
        )
        for row in rows
    }


def states_in(values):
    """`scrape` sorts a series' labels, so either may be the state."""
    flags = {}
    for (name, *labels), value in values.items():
        if name == "livefit_stream_state":
            stream, state = sorted(labels, key=STATES.__contains__)
            flags.setdefault(stream, {})[state] = value
    assert all(sorted(each.values()) == [0, 0, 0, 1] for each in flags.values())
    return {stream: max(each, key=each.get) for stream, each in flags.items()}


def test_the_client_finds_each_state(client):
    assert {row["stream"]: row["state"] for row in client.check()} == EXPECTED


def test_the_command_agrees(client):
    result = command(client, "check", "*", "--json")
    assert verdicts(json.loads(result.stdout)["streams"]) == verdicts(client.check())


def test_the_notifier_agrees(client, tmp_path):
    alarmed = verdicts(row for row in client.check() if row["state"] != "ok")
    with Notifier(tmp_path, client.endpoint, "*") as notifier:
        eventually(lambda: len(notifier.lines) >= len(alarmed))
    assert verdicts(notifier.lines) == alarmed


@pytest.mark.parametrize("span", [{}, {"last": "1s"}, {"end": 1}])
def test_the_page_agrees_whatever_its_span(client, span):
    with serving(make_app(client), 0) as url:
        listed = get_json(url, "/api/streams", **span)["rows"]
        alone = [get_json(url, "/api/stream", stream=name, **span) for name in EXPECTED]
    expected = verdicts(client.check())
    assert verdicts(row | row["verdict"] for row in listed) == expected
    assert {row["stream"] for row in listed if row["verdict"]["limited"]} == set(LIMITED)
    named = zip(EXPECTED, alone, strict=True)
    assert verdicts({"stream": name} | reply["verdict"] for name, reply in named) == expected


@pytest.mark.parametrize(
    ("exports", "expected"),
    [
        ([], LIMITED),
        ([Export("*", {"last": "1s"}), Export("tank/*", {"last": 10**6})], EXPECTED),
        ([Export("door/*", {})], {"door/heard": "ok", "door/silent": "critical"}),
    ],
)
def test_the_metrics_agree_whatever_their_span(client, exports, expected):
    with serving(make_app(client, exports), 0) as url:
        assert states_in(scrape(url)) == expected


def test_the_metrics_have_the_figures_of_limited_streams(client):
    with serving(make_app(client), 0) as url:
        values = scrape(url)
    fit = client.fit("probe/true")
    assert values["livefit_stream_value", "tank/leaking"] == pytest.approx(40)
    assert values["livefit_stream_left_seconds", "tank/leaking"] == pytest.approx(10_800, rel=0.05)
    assert values["livefit_stream_left_seconds", "tank/dry"] == 0
    assert values["livefit_stream_left_seconds", "oven/cool"] == np.inf
    assert values["livefit_stream_bias", "probe/drifting"] == pytest.approx(3, abs=0.3)
    assert values["livefit_stream_sigma", "probe/true"] == fit.sigma
    assert values["livefit_stream_coefficient", "probe/true", "raw"] == fit.slope
    assert values["livefit_stream_coefficient", "intercept", "probe/true"] == fit.intercept
    assert not [key for key in values if "free" in key]
