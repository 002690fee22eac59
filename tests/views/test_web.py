import math
import re
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

import livefit
import livefitd
from daemons import LIVEFIT
from livefitd.views.serving import serving
from livefitd.views.threshold import Threshold
from livefitd.web.app import make_app
from livefitd.web.stream_metrics import Export
from viewing import ALERTS, ODD_NAME, add_hourly, add_ramps, command, get, get_json, program, scrape

EXPORTS = [
    Export("*", {}),
    Export("tank/*", {"last": "run"}, Threshold(0, "falling")),
    Export("long", {"last": 2000}),
]


@pytest.fixture(scope="module")
def site():
    with (
        livefitd.embedded() as client,
        serving(make_app(client, EXPORTS, ["fits.example"]), 0) as url,
    ):
        yield client, url


@pytest.fixture
def client(site):
    site[0].drop("*")
    return site[0]


@pytest.fixture
def url(site):
    return site[1]


def test_the_list_is_searched_sorted_and_paged(client, url):
    names = [f"s/{number:03}" for number in range(250)]
    client.add(names * 2, [0] * 250 + [1] * 250, [0] * 250 + list(range(250)))

    def listed(**query):
        reply = get_json(url, "/api/streams", **query)
        return [row["stream"] for row in reply["rows"]], reply["stop"] < reply["matches"]

    assert listed() == (names[:100], True)
    assert listed(sort="-slope", page=3) == (names[49::-1], False)
    assert listed(search="/24") == (names[240:], False)
    assert listed(search="*49") == (["s/049", "s/149", "s/249"], False)
    assert listed(search="nothing") == ([], False)


def test_a_stream_comes_with_its_forecast_and_charts_only_when_they_changed(client, url):
    add_ramps(client, "tank", [30, 20, 10], [100, 90, 80])
    view = {"stream": "tank", "last": "run", "crossing": 0, "per": "1h"}
    first = get_json(url, "/api/stream", **view)
    facts = {title: value for title, value, _ in first["facts"]}
    assert (facts["Slope"], facts["Reaches 0"]) == ("-10/h", "in 8.0 h")
    assert [row[:2] for row in first["coefficients"]] == [
        ["level at the end", "80"],
        ["slope per 1h", "-10"],
    ]
    assert first["charts"]["samples"]["y"] == pytest.approx(np.linspace(100, 80, 25))
    assert "charts" not in get_json(url, "/api/stream", seen=first["version"], **view)
    client.add("tank", y=80.0)
    assert "charts" in get_json(url, "/api/stream", seen=first["version"], **view)


def test_streams_without_a_plain_line_are_explained(client, url):
    x, times = np.arange(200.0), 1e9 + np.arange(200)
    client.add("empty", 1.0, math.nan)
    client.add("one", {"a": 1, "b": 2}, 3.0)
    client.add("still", [1, 1, 1], [1, 2, 4])
    client.add("twins", {"a": x, "b": 2 * x}, x, time=times)
    client.add("huge", x * 1e97, x * 1e-99, time=times)
    client.configure("bent", degree=2)
    client.add("bent", y=x * x, time=times)
    for stream, words in {
        "empty": "no samples yet",
        "one": "too few",
        "still": "does not vary",
        "twins": "y = 1·a",
        "huge": "y = 1e-196·x",
        "bent": "a trend of degree 2 that ends at y = 39601",
    }.items():
        assert words in get_json(url, "/api/stream", stream=stream, crossing=1)["headline"]
    stale = get_json(url, "/api/stream", stream="bent", last="1m")
    assert stale["headline"] == "no samples in this span"


@pytest.mark.parametrize(
    ("path", "query", "status"),
    [
        ("/api/stream", {"stream": "absent"}, 404),
        ("/api/stream", {"stream": "s", "last": "soon"}, 400),
        ("/api/stream", {"stream": "s", "last": "9" * 30}, 400),
        ("/api/stream", {"stream": "s", "crossing": "nan"}, 400),
        ("/api/stream", {"stream": "s", "per": "x"}, 400),
        ("/api/stream", {"stream": "s", "crossing": 1, "side": "up"}, 400),
        ("/api/streams", {"sort": "colour"}, 400),
        ("/api/streams", {"page": "1e300"}, 400),
    ],
)
def test_a_bad_address_gets_a_message(client, url, path, query, status):
    client.add("s", 1.0, 2.0)
    assert get(url, path, **query).status == status
    assert get_json(url, path, **query)["error"]["message"]


@pytest.mark.parametrize("path", ["/", "/main.js", "/api/streams", "/metrics"])
def test_only_reads_under_a_known_host_are_served(url, path):
    for host, status in {
        "localhost:1": 200,
        "fits.example": 200,
        "other.example": 400,
        "127.0.0.1.other.example": 400,
    }.items():
        assert get(url, path, headers={"Host": host}).status == status
    assert get(url, path, "POST").status == 405
    assert "default-src 'self'" in get(url, path).headers["Content-Security-Policy"]


def test_everything_that_the_page_names_is_shipped(url):
    links = re.findall(r'(?:src|href)="([^"?]+)"', get(url, "/").text)
    assert "vendor/uPlot.iife.min.js" in links
    assert {get(url, f"/{link}").status for link in [*links, "vendor/uPlot.LICENSE"]} == {200}


def test_metrics_give_health_fits_and_time_left(client, url):
    add_ramps(client, "tank/draining", [30, 20, 10], [100, 90, 80])
    add_ramps(client, "tank/filling", [10, 20, 30])
    add_hourly(client, "tank/dry", [0, 0, 0])
    add_hourly(client, "tank/new", [5], hours_ago=2)
    client.add(ODD_NAME, [0, 1, 2, 3], [-1, 0.7, 0.9, 2.1])
    client.configure("long", keep=1024)
    client.add("long", np.arange(5000), np.arange(5000))
    values = scrape(url)
    left = {key[-1]: value for key, value in values.items() if "crossing" in key[0]}
    assert left == pytest.approx(
        {"tank/draining": 8 * 3600, "tank/filling": math.inf, "tank/dry": 0}, rel=0.01
    )
    assert (values["livefit_up",], values["livefit_streams",]) == (1, 6)
    assert values["livefit_stream_slope", ODD_NAME] == pytest.approx(0.95)
    assert values["livefit_stream_slope", "tank/draining"] == pytest.approx(-10 / 3600)
    assert values["livefit_stream_age_seconds", "tank/new"] == pytest.approx(7200, rel=0.05)
    assert ("livefit_stream_slope", "tank/new") not in values
    assert values["livefit_pattern_streams", "long"] == 0
    assert set(re.findall(r"livefit_\w+", ALERTS.read_text())) <= {key[0] for key in values}


def test_a_daemon_that_is_away(tmp_path):
    absent = livefit.Client(f"ipc://{tmp_path}/none", timeout=0.05)
    with absent, serving(make_app(absent, EXPORTS), 0) as url:
        assert scrape(url) == {("livefit_up",): 0}
        response = get(url, "/api/streams")
        assert response.status == 503 and "livefit serve" in response.text


def test_the_command_serves_until_sigterm(client):
    add_hourly(client, "a=b", [30, 20, 10])
    client.flush()
    arguments = [
        "web",
        "--port",
        "0",
        "--crossing",
        "a=b>5",
        "--crossing",
        "a=b=50",
        "--falling",
        "--endpoint",
        client.endpoint,
    ]
    with subprocess.Popen([*LIVEFIT, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            values = scrape(re.search(r"http\S+", process.stdout.readline())[0])
        finally:
            process.send_signal(signal.SIGTERM)
    assert values["livefit_stream_crossing_seconds", "5", "a=b", "rising"] == 0
    assert values["livefit_stream_crossing_seconds", "50", "a=b", "falling"] == 0
    assert process.returncode == 0


def test_the_command_refuses_what_cannot_work(client):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = command(client, "web", "--port", port)
        assert result.exit_code == 1 and "--port" in result.stderr
        for misuse in (["--crossing", "tank"], ["--last", "soon"], ["--allow-host", "*"]):
            assert command(client, "web", "--port", port, *misuse).exit_code == 2


@pytest.mark.integration
def test_promtool_accepts_the_rules_and_the_metrics(client, url):
    add_hourly(client, f"tank/{ODD_NAME}", [30, 20, 10])
    for arguments, text in (
        (["check", "rules", ALERTS], None),
        (["test", "rules", Path(__file__).with_name("alerts_test.yml")], None),
        (["check", "metrics"], get(url, "/metrics").text),
    ):
        done = subprocess.run(
            [program("promtool"), *arguments], input=text, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
