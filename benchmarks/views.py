"""How quickly the views answer, against a real daemon process."""

import argparse
import http.client
import json
import statistics
import subprocess
import time
from urllib.parse import urlsplit

import numpy as np

from daemons import LIVEFIT
from harness import running_daemon
from livefitd.views.board import Board
from livefitd.views.serving import serving
from livefitd.views.threshold import Threshold
from livefitd.web.app import make_app
from livefitd.web.metrics import Export


def fill(client, streams, readings, rows):
    rng, now = np.random.default_rng(0), time.time()
    names = [f"fleet/{number:07}" for number in range(streams)]
    for hour in np.arange(readings) * 24 / readings:
        levels = 100 - hour + rng.normal(0, 0.1, streams)
        client.add(names, y=levels, time=now - 3600 * (24 - hour))
    client.configure("fleet/*", floor=10, warn_within="2d", stale="1d")
    client.configure("long", keep=rows)
    for name, count in (("usual", 100_000), ("long", rows)):
        ages = np.linspace(86_400, 0, count)
        client.add(name, y=ages / 1000 + rng.normal(0, 1, count), time=now - ages)
    client.flush()


def report(title, action, repeats, before=lambda: None):
    action()
    times = []
    for _ in range(repeats):
        before()
        began = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - began)
    size = f"{len(result):>12,} bytes" if isinstance(result, bytes) else ""
    print(f"{title:<44}{1000 * statistics.median(times):>9.1f} ms{size}")


def measure_web(client, repeats):
    exports = [Export("fleet/*", {"last": "run"}, Threshold(0, "falling"))]
    with serving(make_app(client, exports), 0) as url:
        connection = http.client.HTTPConnection(urlsplit(url).netloc)

        def get(path):
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return response.read()

        seen = json.loads(get("/api/stream?stream=usual"))["version"]
        for title, path in {
            "page: list with states, unchanged": "/api/streams",
            "page: list with a typed threshold": "/api/streams?crossing=0",
            "page: list sorted by slope": "/api/streams?sort=-slope",
            "page: search": "/api/streams?search=99",
            "page: stream with the default keep": "/api/stream?stream=usual",
            "page: the same, unchanged": f"/api/stream?stream=usual&seen={seen}",
            "page: stream that keeps every row": "/api/stream?stream=long",
            "page: the usual stream, robust": "/api/stream?stream=usual&robust=true",
            "CSV of the usual stream": "/api/samples.csv?stream=usual",
            "API: a fit": "/api/v1/fit?stream=usual",
            "API: check of the fleet": "/api/v1/check",
            "metrics: the fleet, with crossings": "/metrics",
        }.items():
            report(title, lambda path=path: get(path), repeats)
        fleet = client.streams("fleet/*")["stream"]
        for title, names in {"a tenth": fleet[::10], "all": fleet}.items():

            def feed(names=names):
                client.add(names, y=np.random.default_rng(0).normal(76, 0.1, len(names)))
                client.flush()

            title = f"page: list with states, {title} changed"
            report(title, lambda: get("/api/streams"), repeats, feed)


def measure_watch(client, repeats):
    board, mark = Board(client, "fleet/*", {}, "slope"), client.changes("fleet/*").mark
    report("watch: a table of 50 rows", lambda: (board.refresh(50), board.rows(50)), repeats)
    report("changes: every stream changed", lambda: client.changes("fleet/*"), repeats)
    report("changes: none changed", lambda: client.changes("fleet/*", since=mark), repeats)


def measure_commands(endpoint, folder):
    def run(*arguments):
        subprocess.run(
            [*LIVEFIT, *arguments, "--endpoint", endpoint], check=True, stdout=subprocess.DEVNULL
        )

    forecast = "--crossing", "0", "--crit-within", "1h"
    report("check: one stream, with start-up", lambda: run("check", "fleet/0000000", *forecast), 3)
    report("check: the fleet, with start-up", lambda: run("check", "fleet/*", *forecast), 3)
    report(
        "plot: every row kept, with start-up",
        lambda: run("plot", "long", "-o", folder / "a.png"),
        3,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--readings", type=int, default=24, help="of each stream")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    print(f"{options.streams:,} streams, and one that keeps {options.rows:,} rows; median times")
    with running_daemon() as (daemon, client):
        fill(client, options.streams, options.readings, options.rows)
        measure_web(client, options.repeats)
        measure_watch(client, options.repeats)
        measure_commands(daemon.endpoint, daemon.data_dir.parent)


if __name__ == "__main__":
    main()
