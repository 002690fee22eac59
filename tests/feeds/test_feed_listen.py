"""`feed --listen`, with InfluxDB's own clients and with plain HTTP."""

import base64
import gzip
import http.client
import json
import os
import re
import signal
import ssl
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import influxdb
import influxdb_client
import pytest
from brokers import program
from click.testing import CliRunner
from feeding import Live, count
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from daemons import Daemon, eventually
from livefitd.cli.main import main
from livefitd.feeds.listening.posts import MOST_BYTES

pytestmark = pytest.mark.slow

T = 1_700_000_000
V1, V2 = "/write?db=d&precision=s", "/api/v2/write?org=o&bucket=b&precision=s"


@contextmanager
def listening(client, folder, *args, **popen):
    with Live(client, folder, "--listen", "127.0.0.1:0", *args, **popen) as live:
        live.logs("listening on")
        live.port = int(re.search(r"127.0.0.1:(\d+)", live.log)[1])
        yield live


@pytest.fixture(scope="module")
def unmapped(feed_client, tmp_path_factory):
    with listening(feed_client, tmp_path_factory.mktemp("listen")) as live:
        yield live


def post(live, path, body="", headers=None, method="POST", timeout=30):
    connection = http.client.HTTPConnection("127.0.0.1", live.port, timeout=timeout)
    try:
        connection.request(
            method, path, body.encode() if type(body) is str else body, headers or {}
        )
        response = connection.getresponse()
        return response.status, json.loads(response.read() or "null")
    finally:
        connection.close()


def contents(client):
    return {
        name: [(row["time"], row["y"]) for row in client.samples(name)]
        for name in client.streams()["stream"]
    }


@pytest.mark.parametrize("zipped", [False, True])
def test_the_influxdb_package_writes(feed, unmapped, zipped):
    sender = influxdb.InfluxDBClient("127.0.0.1", unmapped.port, database="home", gzip=zipped)
    assert sender.ping().startswith("1.")
    sender.create_database("home")
    point = {"measurement": "°C in,side", "tags": {"room": "a b", "dir": "C:\\"}}
    fields = {"value": 21.5, "count": 3, "on": True, "note": 'say "hi",\nx=1'}
    assert sender.write_points([point | {"fields": fields, "time": T}], time_precision="s")
    assert sender.write_points(
        [point | {"fields": {"value": 1e-7}, "time": "2023-11-14T22:14:20Z"}]
    )
    assert contents(feed.client) == {
        "°C in,side/C:\\/a b/count": [(T, 3)],
        "°C in,side/C:\\/a b/value": [(T, 21.5), (T + 60, 1e-7)],
    }
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="partial write: unable to"):
        sender.write_points([f"m v=1 {T}000000000", "m v="], protocol="line")
    assert count(feed.client, "m/v") == 1


@pytest.mark.parametrize("zipped", [False, True])
def test_the_influxdb_client_package_writes(feed, unmapped, zipped):
    url = f"http://127.0.0.1:{unmapped.port}"
    with influxdb_client.InfluxDBClient(url, "any", org="o", enable_gzip=zipped) as sender:
        assert sender.ping()
        points = [
            influxdb_client.Point("tank")
            .tag("id", "a=1")
            .field("level", 80 - at)
            .field("log", "x\ny")
            for at in range(3)
        ]
        for at, point in enumerate(points):
            point.time(datetime.fromtimestamp(T + 60 * at, UTC), "ms")
        sender.write_api(SYNCHRONOUS).write("b", record=points[:2])
        with sender.write_api() as batching:
            batching.write("b", record=points[2])
        assert contents(feed.client) == {"tank/a=1/level": [(T, 80), (T + 60, 79), (T + 120, 78)]}
        with pytest.raises(ApiException, match="line 2 is not") as refusal:
            sender.write_api(SYNCHRONOUS).write("b", record=["m v=1", "m v=one"])
        assert refusal.value.status == 400 and len(feed.client.streams()) == 1


@pytest.mark.parametrize(("path", "status", "key"), [(V1, 400, "error"), (V2, 422, "message")])
@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"m v=2 {T + 10**9}", "line 2: "),
        (f"m v=2 {T}000", "line 2: the time"),
        ("m*,a=b v=2", "has '*'"),
        ("probe v=2", "its inputs are"),
    ],
)
def test_a_partial_write_keeps_the_rest_and_says_why(
    feed, unmapped, path, status, key, line, words
):
    feed.client.add("probe/v", 1.0, 1.0)
    feed.client.flush()
    found, answer = post(unmapped, path, f"m v=1 {T}\n{line}\nm v=3 {T + 1}")
    assert found == status and words in answer[key]
    assert answer[key].startswith("partial write") and answer[key].endswith("dropped=1")
    assert feed.column("y", "m/v") == [1, 3]
    assert post(unmapped, path, "probe v=2")[0] == status
    assert post(unmapped, path, '# nothing\n\nm s="text",b=t\n') == (204, None)


def test_json_needs_no_mapping_either(feed, unmapped):
    for path, body in {
        "/tank": {"id": 7, "site": "n", "level": 80, "power": {"v": 3}, "time": T},
        "/": [{"name": "cpu", "tags": {"host": "h"}, "fields": {"idle": 9}, "timestamp": T * 1000}],
        "/room/temp": 21.5,
        "/plug": {"Time": "2023-11-14T22:13:20", "seen": "2023-11-14", "_id": "x", "W": "7.5"},
        "/write": {"metrics": [{"name": "mem", "fields": {"used": 4}, "timestamp": T}]},
    }.items():
        assert post(unmapped, path, json.dumps(body)) == (204, None)
    found = contents(feed.client)
    assert found.pop("room/temp")[0][1] == 21.5
    assert found == {
        "tank/7/n/level": [(T, 80)],
        "tank/7/n/power.v": [(T, 3)],
        "cpu/h/idle": [(T, 9)],
        "plug/W": [(T, 7.5)],
        "mem/used": [(T, 4)],
    }
    for body in ('{"level": "high"}', '{"level": 1', '{"level": 1, "time": "noon"}'):
        assert post(unmapped, "/tank", body)[0] == 400


def test_a_wide_line_and_a_huge_counter_are_taken_at_any_path(feed, unmapped):
    fields = ",".join(f"counter_number_{at}={2**63 - 1}i" for at in range(300))
    assert post(unmapped, "/telegraf", f"n {fields}") == (204, None)
    assert feed.column("y", "n/counter_number_299") == [2.0**63]


def test_settings_that_do_not_suit_one_stream_refuse_only_its_post(feed, tmp_path):
    feed.client.add("trend", y=1.0)
    mapping = "--stream", "{id}", "--x", "a", "--y", "v", "--term", "a**2"
    feed.client.flush()
    with listening(feed.client, tmp_path, *mapping) as live:
        status, answer = post(live, V1, "m,id=trend a=1,v=1")
        assert status == 400 and "cannot set up 'trend'" in answer["error"]
        assert post(live, V1, "m,id=squared a=1,v=1")[0] == 204


def test_a_mapping_serves_lines_and_json_alike(feed, tmp_path):
    mapping = "--stream", "d/{id}", "--time", "time", "--y", "level", "--keep", "50"
    with listening(feed.client, tmp_path, *mapping) as live:
        for path, body in [
            (V1, f"tank,id=a level=80,pulses=5i {T}\ncpu idle=3 {T}"),
            ("/", json.dumps({"id": "a", "level": 79, "time": T + 60})),
            ("/write", f'{{"id": "a", "level": 78, "time": {T + 120}}}\n' * 2),
            ("/anything", f"tank,id=a level=77i {T + 180}000000000"),
        ]:
            assert post(live, path, body) == (204, None)
        status, answer = post(live, "/", json.dumps({"id": "a", "levle": 1, "time": T}))
        assert status == 400 and "nothing in 'level'" in answer["error"]
        assert live.stop()["added"] == 5
    fit = feed.client.fit("d/a")
    assert fit.slope * 60 == pytest.approx(-1) and feed.client.settings("d/a")["keep"] == 50


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        (V1, "m v=1", {"Origin": "null"}, 403),
        ("/", '{"v": 1}', {"Sec-Fetch-Site": "cross-site"}, 403),
        (V1, "m v=1", {"Content-Length": str(MOST_BYTES + 1)}, 413),
        (V2, "bomb", {"Content-Encoding": "gzip"}, 413),
        (V1, "chunked", {}, 413),
        (V1, "m v=1", {"Content-Encoding": "gzip"}, 400),
        (V1, "m v=1", {"Content-Encoding": "br"}, 415),
        ("/write?precision=days", "m v=1", {}, 400),
        ("/api/v2/delete", '{"v": 1}', {}, 404),
        ("/query?q=SELECT+1", "", {}, 400),
    ],
)
def test_what_must_not_be_stored_is_refused(feed, unmapped, path, body, headers, status):
    lines = b"m v=1\n" * (MOST_BYTES // 6 + 1) if body in ("bomb", "chunked") else b""
    body = {"bomb": gzip.compress(lines, 1), "chunked": iter([lines])}.get(body, body)
    assert post(unmapped, path, body, headers)[0] == status
    assert post(unmapped, "/ping", method="HEAD") == (204, None)
    assert not len(feed.client.streams())


def test_other_machines_need_a_token_which_no_log_shows(feed, tmp_path):
    refused = CliRunner().invoke(main, ["feed", "--listen", "0.0.0.0:0", "--dry-run"])
    assert refused.exit_code == 2 and "needs a token" in refused.stderr
    with listening(feed.client, tmp_path, env=os.environ | {"LIVEFIT_TOKEN": "s3:cret"}) as live:
        basic = "Basic " + base64.b64encode(b"ann:s3:cret").decode()
        for given in ("Token s3:cret", "Token ann:s3:cret", "Bearer s3:cret", basic):
            assert post(live, V2, "m v=1", {"Authorization": given})[0] == 204
        assert post(live, V1 + "&u=ann&p=s3:cret", "m v=1")[0] == 204
        for given in ("", "Token ", "Token s3", "Basic !", "Token é"):
            assert post(live, V2, "m v=1", {"Authorization": given})[1]["code"] == "unauthorized"
        assert post(live, "/ping", method="GET")[0] == 204
        assert live.stop()["added"] == 5 and "cret" not in live.log


@pytest.mark.integration
def test_tls(feed, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-keyout", key, "-out", cert], check=True)
    with listening(feed.client, tmp_path, "--tls-cert", cert, "--tls-key", key) as live:
        trust = ssl.create_default_context(cafile=cert)
        connection = http.client.HTTPSConnection("127.0.0.1", live.port, context=trust)
        connection.request("POST", V1, "m v=1")
        assert connection.getresponse().status == 204 and count(feed.client, "m/v") == 1
        connection.close()


@pytest.mark.parametrize("gives_up_first", ["feed", "sender"])
def test_success_means_on_disk_and_a_retry_counts_once(tmp_path, gives_up_first):
    with (
        Daemon(tmp_path) as daemon,
        daemon.client() as client,
        listening(client, tmp_path, "--timeout", "1") as live,
    ):
        lines = [f"m v={at} {T + at}" for at in range(4)]
        assert post(live, V1, lines[0])[0] == 204
        daemon.stop(signal.SIGKILL)
        if gives_up_first == "sender":
            with pytest.raises(TimeoutError):
                post(live, V1, lines[1], timeout=0.3)
        else:
            assert "may yet be stored" in post(live, V1, lines[1])[1]["error"]
        status, answer = post(live, V1, "\n".join(lines[1:3]))
        assert status == 503 and "nothing was stored" in answer["error"]
        daemon.start()
        eventually(lambda: post(live, V1, "\n".join(lines[1:]))[0] == 204)
        assert client.samples("m/v")["y"].tolist() == [0, 1, 2, 3]
