"""Every other feature through each interface, on small and large inputs. Rates include `flush`."""

import asyncio
import itertools
import os
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

import livefit
from daemons import Daemon, Wire, run
from exact import T
from harness import (
    chosen,
    heading,
    new_level,
    rate_text,
    row,
    running_daemon,
    scratch_folder,
    seconds,
    time_text,
)

RNG = np.random.default_rng(1)


def line(rows):
    x = RNG.normal(size=rows)
    return x, 2 * x + 1


def ingest(client, label, step, rows, total):
    """`step` takes a counter and adds `rows` samples to streams in which y = 2·x + 1."""
    counter, steps = itertools.count(), max(total // rows, 1)

    def work():
        for at in itertools.islice(counter, steps):
            step(at)
        assert client.flush().added == steps * rows

    row(label, rate_text(steps * rows / seconds(work, 3)))
    fits = client.fits()
    assert np.allclose(fits["intercept"], 1, rtol=1e-6) or fits["trend"].all()
    client.drop("*")


def batches():
    with running_daemon() as (_, client):
        for rows in (1, 10, 100, 1000, 1_000_000):
            x, y = line(max(rows, 2))
            ingest(
                client,
                f"`add`, arrays of {rows:,}",
                lambda at, x=x, y=y, n=rows: client.add(
                    "s", *((x, y) if n > 1 else (x[at % 2 :][:1], y[at % 2 :][:1]))
                ),
                rows,
                min(rows * 50_000, 10**7),
            )
        xs, ys = (column.tolist() for column in line(10_000))
        ingest(client, "`add`, lists of 10,000", lambda _: client.add("s", xs, ys), 10_000, 10**6)
        moments = [datetime.fromtimestamp(T + at / 8, UTC) for at in range(800_000)]
        stamps = list(np.datetime64(T, "s") + np.arange(800_000) * np.timedelta64(125, "ms"))
        for label, step in {
            "": lambda at: client.add("s", at, 2 * at + 1),
            " with a time": lambda at: client.add("s", at, 2 * at + 1, time=T + at / 8),
            " with a `datetime`": lambda at: client.add("s", at, 2 * at + 1, time=moments[at]),
            " with a `datetime64`": lambda at: client.add("s", at, 2 * at + 1, time=stamps[at]),
            " with a weight": lambda at: client.add("s", at, 2 * at + 1, weight=2.0),
            " of two named inputs": lambda at: client.add("s", {"a": at, "b": at % 7}, 2 * at + 1),
        }.items():
            ingest(client, f"`add`, one sample{label}", step, 1, 200_000)
        ingest(
            client,
            "`add` and `flush`, one sample",
            lambda at: (
                client.add("s", at, 2 * at + 1),
                client._connection.run(client._outbox._drain()),
            ),
            1,
            1000,
        )


def shapes():
    (x, y), weight, wide = line(10_000), RNG.uniform(1, 2, 10_000), RNG.normal(size=(10_000, 32))
    offsets, shuffled = np.arange(10_000) / 100, RNG.uniform(0, 30 * 86_400, 10_000)
    nearly = offsets - 5 * (RNG.random(10_000) < 0.01)
    with running_daemon() as (_, client):
        client.configure("degree", degree=5)
        client.configure("long", keep=1_000_000)
        client.configure("ruled", missing=[-200], valid={"y": [-100, 100]})
        for label, total, step in (
            ("weights", 10**7, lambda _: client.add("s", x, y, weight=weight)),
            ("`missing` and `valid`", 10**7, lambda _: client.add("ruled", x, y)),
            ("degree 5", 10**7, lambda _: client.add("degree", x, y)),
            ("32 inputs", 10**6, lambda _: client.add("s", wide, 2 * wide[:, 0] + 1)),
            ("a trend", 10**7, lambda at: client.add("s", y=y, time=T + 100 * at + offsets)),
            ("1% late rows", 10**7, lambda at: client.add("s", x, y, time=T + 100 * at + nearly)),
            (
                "rows shuffled over 30 days",
                10**6,
                lambda _: client.add("s", x, y, time=T + shuffled),
            ),
            ("`keep` of a million", 10**7, lambda _: client.add("long", x, y)),
            ("`once`", 10**7, lambda at: client.add("s", x, y, once=f"job/{at}")),
        ):
            ingest(client, f"batches of 10,000: {label}", step, 10_000, total)
        names, wides = [f"s/{at}" for at in range(100_000)], [line(100_000) for _ in range(3)]
        ingest(
            client,
            "100,000 interleaved streams",
            lambda at: client.add(names, *wides[at % 3]),
            100_000,
            2 * 10**6,
        )


def producers():
    x, y = line(1000)
    with running_daemon() as (daemon, client):
        clients = [daemon.client() for _ in range(100)]

        def work():
            for _ in range(30):
                for at, each in enumerate(clients):
                    each.add(f"s/{at}", x, y)
            assert sum(each.flush().added for each in clients) == 3_000_000

        row("100 producers, batches of 1,000", rate_text(3e6 / seconds(work, 3)))
        for each in clients:
            each.close()
        with Wire(daemon.endpoint) as wire:
            row(
                "wire: one sample and its durable reply",
                time_text(seconds(lambda: wire.ask({"op": "add", "stream": "w", "y": 1.0}), 500)),
            )
            row(
                "wire: `fit`",
                time_text(seconds(lambda: wire.ask({"op": "fit", "stream": "s/1"}), 2000)),
            )
        assert client.fit("w").n == 501


def with_asyncio():
    async def add_batches():
        for _ in range(1000):
            await client.add("s", x, y)
        await client.flush()

    async def add_singles():
        for a, b in pairs:
            await client.add("s", a, b)
        await client.flush()

    async def fits():
        for _ in range(1000):
            assert abs((await client.fit("s")).slope - 2) < 1e-9

    x, y = line(10_000)
    pairs = list(zip(x.tolist(), y.tolist(), strict=True)) * 30
    with running_daemon() as (daemon, _), asyncio.Runner() as runner:
        client = livefit.AsyncClient(daemon.endpoint)
        row(
            "asyncio: batches of 10,000",
            rate_text(1e7 / seconds(lambda: runner.run(add_batches()), 3)),
        )
        row(
            "asyncio: one sample",
            rate_text(len(pairs) / seconds(lambda: runner.run(add_singles()), 3)),
        )
        row("asyncio: `fit`", time_text(seconds(lambda: runner.run(fits()), 3) / 1000))
        runner.run(client.close())


def queries():
    times = T + np.arange(2_000_000.0)
    y = 0.001 * (times - T) + RNG.normal(size=len(times))
    with running_daemon() as (_, client):
        client.configure("long", keep=1_000_000)
        for name in ("s", "long"):
            client.add(name, y=y, time=times)
        client.add("reference", y=y[::600], time=times[::600])
        client.add("wide", RNG.normal(size=(10_000, 32)), y[:10_000])
        client.add(
            [f"fleet/{at}" for at in range(10_000)] * 100, y=y[:1_000_000], time=times[:1_000_000]
        )
        client.add([f"many/{at}" for at in range(100_000)] * 10, times[:1_000_000], y[:1_000_000])
        assert abs(client.fit("s").slope - 0.001) < 1e-8
        assert client.fit("wide").errors == "blocks"
        mark, export = client.changes("fleet/*").mark, client.export("fleet/*")
        turns = itertools.count()
        for label, query in {
            "`fit`, a trend of 2 million samples": lambda: client.fit("s"),
            "`fit`, `last=1000`": lambda: client.fit("s", last=1000),
            '`fit`, `last="7d"`': lambda: client.fit("s", last="7d", end="latest"),
            '`fit`, `last="run"`': lambda: client.fit("s", last="run"),
            "`fit`, robust, 1,000 rows": lambda: client.fit("s", last=1000, robust=True),
            "`fit`, 32 inputs": lambda: client.fit("wide"),
            "`add`, then `fit`": lambda: (client.add("reference", y=1.0), client.fit("reference")),
            "`fit`, a million kept rows": lambda: client.fit("long", last=10**6),
            '`fit`, `last="run"`, a million kept rows': lambda: client.fit("long", last="run"),
            "`fit`, robust, a million rows": lambda: client.fit("long", last=10**6, robust=True),
            "`samples`, a million rows": lambda: client.samples("long", partial=True),
            "`relate`, 550 hours": lambda: client.relate("reference", "s", every="1h"),
            "`fits`, 10,000 trends of 100": lambda: client.fits("fleet/*"),
            "the same with `crossing`, runs and a sort": lambda: client.fits(
                "fleet/*", crossing=0, last="run", sort="crossing", limit=10, level=new_level()
            ),
            "the same, robust": lambda: client.fits("fleet/*", robust=True),
            "`fits`, 100,000 streams of 10": lambda: client.fits("many/*"),
            "`streams`, 100,000": lambda: client.streams("many/*"),
            "`changes`, 10,000 streams, none changed": lambda: client.changes(
                "fleet/*", since=mark
            ),
            "`changes`, all 10,000": lambda: client.changes("fleet/*"),
            "`changes`, all 100,000": lambda: client.changes("many/*"),
            "`configure` of `keep`, 100,000 streams": lambda: client.configure(
                "many/*", keep=1000 - next(turns)
            ),
            "`configure` of `floor`, 100,000 streams": lambda: client.configure(
                "many/*", floor=next(turns)
            ),
            "`configure` of `half_life`, which sums them anew": lambda: client.configure(
                "many/*", half_life=1e9 + next(turns)
            ),
            "`export`, 10,000 streams": lambda: client.export("fleet/*"),
            "`drop` and `merge`, 10,000 streams": lambda: (
                client.drop("fleet/*"),
                client.merge(export),
            ),
            "`merge` with `replace`, 10,000 streams": lambda: client.merge(export, replace=True),
            "`delete` from a million kept rows": lambda: client.delete(
                "long", start=times[-9], end=times[-8]
            ),
        }.items():
            first = seconds(query, 1)
            row(label, time_text(seconds(query, int(min(max(0.3 / first, 3), 500)))))


def long_queries():
    """Each one's time, and the longest that another client waits meanwhile to add and fit."""

    def longest_wait(query):
        asker, waits = threading.Thread(target=query), [0.0]
        asker.start()
        while asker.is_alive():
            start = time.perf_counter()
            other.add("small", y=1.0)
            other.fit("small")
            waits.append(time.perf_counter() - start)
            time.sleep(0.001)
        return max(waits)

    for rows in (2_000_000, 10_000_000):
        times, x = T + np.arange(rows), RNG.normal(size=rows)
        with running_daemon() as (daemon, client), daemon.client() as other:
            client.configure("*", keep="all")
            client.add("x", y=x, time=times)
            client.add("y", y=2 * x + RNG.standard_t(3, rows), time=times + 0.3)
            assert abs(client.relate("y", "x", every="1s").slope - 2) < 0.01
            for label, query in {
                "robust `fit`": lambda: client.fit("y", robust=True),
                "`fit` of other terms": lambda: client.fit("y", terms=["time", "cycle('1d')"]),
                "`relate` by the second": lambda: client.relate("y", "x", every="1s"),
            }.items():
                taken, wait = seconds(query, 3), max(longest_wait(query) for _ in range(3))
                row(
                    f"{label}, {rows // 10**6} million rows; the longest wait behind it",
                    f"{time_text(taken)}; {time_text(wait)}",
                )


def saturated():
    code = (
        "import sys, numpy, livefit; x = numpy.arange(1e4); c = livefit.Client(sys.argv[1])\n"
        "for _ in range(200_000): c.add('s', x, 2 * x)"
    )
    with running_daemon() as (daemon, client):
        client.add("s", [0, 1], [0, 2])
        with subprocess.Popen([sys.executable, "-c", code, daemon.endpoint]) as load:
            time.sleep(1)
            latencies = [seconds(lambda: client.fit("s"), 1) for _ in range(500)]
            assert load.poll() is None
            load.kill()
        median, worst = np.percentile(latencies, [50, 99])
        row(
            "`fit` while ingest is saturated: median, 99th percentile",
            f"{time_text(median)}, {time_text(worst)}",
        )


def processes():
    def python(code):
        return seconds(lambda: subprocess.run([sys.executable, "-c", code], check=True), 15)

    def cpu_seconds(pid):
        tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    bare = python("pass")
    ours, theirs = python("import livefit") - bare, python("import numpy, zmq, msgpack") - bare
    row(
        "`import livefit`, over numpy, pyzmq and msgpack alone",
        f"{time_text(ours)}, {ours / theirs:.2f}×",
    )
    with running_daemon() as (daemon, client):
        client.add("s", [0, 1, 2], [0, 2, 5])
        client.flush()
        row(
            "`livefit fit` from the shell",
            time_text(
                seconds(lambda: run("fit", "s", "--endpoint", daemon.endpoint, check=True), 10)
            ),
        )
        time.sleep(0.5)
        before = cpu_seconds(daemon.process.pid)
        time.sleep(5)
        row(
            "the daemon's CPU time in 5 idle seconds",
            time_text(cpu_seconds(daemon.process.pid) - before),
        )
        row("the client's threads when idle", threading.active_count() - 1)
        daemon.stop()
        row(
            "`livefit fit` with no daemon",
            time_text(seconds(lambda: run("fit", "s", "--endpoint", daemon.endpoint), 1)),
        )
    with scratch_folder() as folder:
        for cache in ("cold", "warm"):
            start = time.perf_counter()
            with Daemon(folder, env=os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}):
                row(
                    f"start-up with a {cache} compile cache", time_text(time.perf_counter() - start)
                )


if __name__ == "__main__":
    heading("path", "figure")
    for benchmark in chosen(
        [batches, shapes, producers, with_asyncio, queries, long_queries, saturated, processes]
    ):
        benchmark()
