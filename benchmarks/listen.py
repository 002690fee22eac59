"""`feed --listen` beside InfluxDB and VictoriaMetrics, and an MQTT feed under a flood."""

import http.client
import json
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests" / "feeds"))

from brokers import Mosquitto
from feeding import Live, count

from daemons import eventually, free_port
from harness import chosen, heading, rate_text, row, running_daemon, scratch_folder, time_text

START = 1_760_000_000


def bodies(batches, lines, series, fields):
    rng, made = np.random.default_rng(0), []
    for first in range(0, batches * lines, lines):
        values = rng.normal(50, 10, (lines, fields)).round(3).tolist()
        made.append(
            "".join(
                f"tank,id=t{at % series},site=north "
                + ",".join(f"f{place}={value}" for place, value in enumerate(each))
                + f" {START + at // series}000000000\n"
                for at, each in enumerate(values, first)
            ).encode()
        )
    return made


def ask(port, path, **query):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    with suppress(OSError):
        connection.request("POST", f"{path}?{urlencode(query)}")
        return connection.getresponse().read() or b"{}"


@contextmanager
def _server(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: ask(port, "/ping"))
            yield
        finally:
            process.kill()


@contextmanager
def livefit_listener(folder):
    with running_daemon() as (_, client), Live(client, folder, "--listen", "127.0.0.1:0") as live:
        live.logs("listening on")
        yield int(re.search(r":(\d+)/", live.log)[1]), lambda: client.streams("*/f0")["n"].sum()


@contextmanager
def influxdb(folder):
    port = free_port()
    (folder / "influxdb.conf").write_text(
        f'reporting-enabled = false\nbind-address = "127.0.0.1:{free_port()}"\n'
        f'[meta]\ndir = "{folder}/meta"\n[data]\ndir = "{folder}/data"\nwal-dir = "{folder}/wal"\n'
        f'[http]\nbind-address = "127.0.0.1:{port}"\nlog-enabled = false\n'
    )

    def stored():
        reply = json.loads(ask(port, "/query", db="d", q="SELECT count(f0) FROM tank"))
        return reply["results"][0]["series"][0]["values"][0][1]

    with _server(["influxd", "-config", folder / "influxdb.conf"], port):
        ask(port, "/query", q="CREATE DATABASE d")
        yield port, stored


@contextmanager
def victoria(folder):
    port = free_port()

    def stored():
        ask(port, "/internal/force_flush")
        query = "sum(count_over_time(tank_f0[30d]))"
        reply = json.loads(ask(port, "/api/v1/query", query=query, time=START + 10**6, nocache=1))
        return sum(int(each["value"][1]) for each in reply["data"]["result"])

    options = f"-httpListenAddr=127.0.0.1:{port}", f"-storageDataPath={folder}/data"
    with _server(["victoria-metrics", *options, "-retentionPeriod=50y"], port):
        yield port, stored


def _send(port, some):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for body in some:
        connection.request("POST", "/write?db=d", body)
        response = connection.getresponse()
        assert response.status == 204, response.read()
        response.read()


def _rate(server, made, lines, senders):
    """The first tenth creates the series, and is not timed."""
    with scratch_folder() as folder, server(folder) as (port, stored):
        warm, timed = made[: len(made) // 10], made[len(made) // 10 :]
        _send(port, warm)
        began = time.perf_counter()
        with ThreadPoolExecutor(senders) as pool:
            list(pool.map(lambda at: _send(port, timed[at::senders]), range(senders)))
        taken = time.perf_counter() - began
        eventually(lambda: stored() == lines * len(made))
        return lines * len(timed) / taken


def writes():
    peers = {"InfluxDB": influxdb, "VictoriaMetrics": victoria}
    if not all(map(shutil.which, ("influxd", "victoria-metrics"))):
        return print("install Debian's influxdb and victoria-metrics")
    heading("lines, series, fields, senders", "livefit", *(x for p in peers for x in (p, "ratio")))
    for batches, lines, series, fields, senders in [
        (400, 5000, 1000, 1, 1),
        (400, 5000, 1000, 1, 4),
        (100, 5000, 1000, 8, 1),
        (100, 5000, 50_000, 1, 1),
        (1000, 1, 10, 1, 1),
    ]:
        made = bodies(batches, lines, series, fields)
        servers = livefit_listener, *peers.values()
        rounds = [[_rate(each, made, lines, senders) for each in servers] for _ in range(3)]
        ours, *theirs = np.median(rounds, axis=0)
        beside = (cell for each in theirs for cell in (rate_text(each), f"{ours / each:.2f}×"))
        row(f"{lines:,}, {series:,}, {fields}, {senders}", rate_text(ours), *beside)


def mqtt():
    heading("QoS 1 for 20 s, with Mosquitto's defaults", "sent", "stored", "behind at the end")
    for per_second in (3000, 10_000, 20_000):
        payloads = [f'{{"t": {START + at}, "v": {at}}}' for at in range(20 * per_second)]
        with (
            scratch_folder() as folder,
            running_daemon() as (_, client),
            Mosquitto(folder, log="error") as broker,
        ):
            url = f"mqtt://127.0.0.1:{broker.port}/a"
            with Live(client, folder, url, "--stream", "a", "--time", "t", "--y", "v") as live:
                live.logs("subscribed")
                began = time.monotonic()
                broker.flood("a", payloads, per_second)
                ended = time.monotonic()
                with suppress(AssertionError):
                    eventually(lambda sent=payloads: count(client, "a") >= len(sent), 15)
                behind, rate = time.monotonic() - ended, len(payloads) / (ended - began)
            row(rate_text(rate), f"{len(payloads):,}", f"{count(client, 'a'):,}", time_text(behind))


if __name__ == "__main__":
    for part in chosen([writes, mqtt]):
        part()
