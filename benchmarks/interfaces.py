"""Each query through Python, asyncio, the command line and HTTP, on small and large inputs."""

import asyncio
import http.client
import itertools
import subprocess
from urllib.parse import urlencode, urlsplit

import numpy as np

import livefit
from daemons import LIVEFIT
from exact import T
from harness import heading, row, running_daemon, seconds, time_text
from livefitd.views.serving import serving
from livefitd.web.app import make_app

SIZES = {"small": (300, 7), "large": (700_000, 7000)}
"""The rows of a stream, and the streams of a fleet. Each of those has 90 rows."""
FOR_FLEETS = {"fits": "fit", "forecasts": "forecast"}
"""The commands that take a pattern for these."""
OVER_HTTP = (*FOR_FLEETS, "fit", "forecast", "rolling", "check")


def fill(client, rows, streams):
    rng, times = np.random.default_rng(7), T + 20.0 * np.arange(rows)
    x = 20 + 5 * np.sin(times / 13_751) + rng.normal(size=rows)
    client.configure("*", keep="all")
    client.add("probe", x, 3 * x + (times > times[rows // 2]) + rng.normal(size=rows), time=times)
    client.add("air", y=x, time=times)
    client.add("tank", y=rng.normal(np.linspace(900, 300, rows), 2), time=times)
    hours = np.arange(90).repeat(streams)
    levels = rng.normal(90 - hours * np.tile(rng.uniform(0.1, 0.8, streams), 90), 0.3)
    client.add([f"fleet/{at}" for at in range(streams)] * 90, y=levels, time=T + 3600 * hours)
    client.configure("fleet/*", floor=10, warn_within="2d")
    client.flush()


def queries(rows):
    """Each op, the streams that it names, and its options."""
    return [
        ("fit", ["probe"], {}),
        ("fit", ["probe"], {"quantile": 0.9}),
        ("fit", ["probe"], {"terms": "log(x)"}),
        ("forecast", ["tank"], {}),
        ("score", ["probe"], {"baseline": (T, T + 5 * rows)}),
        ("rolling", ["probe"], {"window": 100, "every": 100}),
        ("breaks", ["probe"], {}),
        ("relate", ["probe", "air"], {"every": "1m"}),
        ("fits", ["fleet/*"], {}),
        ("fits", ["fleet/*"], {"crossing": 10, "end": "latest"}),
        ("forecasts", ["fleet/*"], {}),
        ("check", ["fleet/*"], {}),
    ]


def ask(client, op, names, options):
    return getattr(client, op)(*names, **options)


def run_command(endpoint, op, names, options):
    values = (
        "..".join(map(str, each)) if type(each) is tuple else each for each in options.values()
    )
    flags = [f"--{name}={value}" for name, value in zip(options, values, strict=True)]
    command = [*LIVEFIT, FOR_FLEETS.get(op, op), *names, *flags, "--endpoint", endpoint]
    done = subprocess.run(command, capture_output=True)
    assert done.stdout and (done.returncode == 0 or op == "check"), done.stderr


def get(connection, op, names, options):
    subject = {"pattern" if op in ("fits", "check") else "stream": names[0]}
    connection.request(
        "GET", f"/api/v1/{op.replace('forecasts', 'forecast')}?{urlencode(subject | options)}"
    )
    response = connection.getresponse()
    assert response.read() and response.status == 200


def measure(size, rows, streams):
    with (
        running_daemon() as (daemon, client),
        asyncio.Runner() as runner,
        serving(make_app(client, []), 0) as url,
    ):
        fill(client, rows, streams)
        keeps = itertools.count(1000)
        awaited = livefit.AsyncClient(daemon.endpoint)
        connection = http.client.HTTPConnection(urlsplit(url).netloc)

        def change_fleet():
            """So that no forecast is answered from memory."""
            client.configure("fleet/*", keep=next(keeps))

        for query in queries(rows):
            op, _, options = query
            connection.close()  # the server may have given up on it meanwhile
            ways = [
                lambda query=query: ask(client, *query),
                lambda query=query: runner.run(ask(awaited, *query)),
                lambda query=query: run_command(daemon.endpoint, *query),
                lambda query=query: get(connection, *query),
            ][: 4 if op in OVER_HTTP else 3]
            times = [time_text(seconds(way, 5, change_fleet)) for way in ways]
            label = f"`{op}`" + "".join(f", `{name}`" for name in list(options)[:1])
            row(label, size, *times, *[""] * (4 - len(times)))
        runner.run(awaited.close())


if __name__ == "__main__":
    heading("query", "input", "Python", "asyncio", "command", "HTTP")
    for size, counts in SIZES.items():
        measure(size, *counts)
