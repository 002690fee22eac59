"""Times `livefit predict` on a large file against Polars, and one reading through Mosquitto."""

import json
import multiprocessing
import queue
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from daemons import LIVEFIT
from feed_csv import measure, write
from harness import chosen, heading, row, running_daemon, time_text
from livefitd.feeds.broker import parse_broker

sys.path.append(str(Path(__file__).parents[1] / "tests" / "feeds"))
from brokers import Mosquitto

ROWS, RUNS, READINGS = 3_000_000, 3, 200
POLARS = """
import json, sys, polars as pl
model, source, target = json.load(open(sys.argv[1]))["model"], *sys.argv[2:]
u = pl.col("x") - model["origin"][0]
fitted, (a, b, c, d) = model["coef"][0] + model["coef"][1] * u, model["factor"]
band = model["critical"] ** 2 * ((a + b * u) ** 2 + (c + d * u) ** 2)
reach = (band + model["scatter"] ** 2).sqrt()
table = (pl.read_csv if source.endswith(".csv") else pl.read_ndjson)(source).with_columns(
    predicted=fitted, low=fitted - reach, high=fitted + reach, residual=pl.col("y") - fitted
)
(table.write_csv if target.endswith(".csv") else table.write_ndjson)(target)
"""


def make_files(folder):
    import polars as pl

    write(folder / "in.csv", "iso", ROWS)
    pl.read_csv(folder / "in.csv").write_ndjson(folder / "in.jsonl")


def files(client, folder):
    # In another process, since a child's peak memory starts at its parent's.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(make_files, (folder,))
    heading(f"{ROWS:,} rows", "Polars", "livefit predict", "ratio")
    for source, target in [("csv", "csv"), ("csv", "jsonl"), ("jsonl", "jsonl"), ("jsonl", "csv")]:
        paths = [folder / "fit.json", folder / f"in.{source}", folder / f"out.{target}"]
        ours = [*LIVEFIT, "predict", *paths[:2], "--y", "y", "--to", paths[2]]
        commands = [sys.executable, "-c", POLARS, *paths], ours
        runs = [[measure(command)[:2] for command in commands] for _ in range(RUNS)]
        best = [min(each) for each in zip(*runs, strict=True)]
        cells = (f"{time_text(seconds)}, {megabytes:.0f} MB" for seconds, megabytes in best)
        row(f"{source} to {target}", *cells, f"{best[1][0] / best[0][0]:.2f}")


def round_trips(url, topic, pause):
    """Seconds from publishing on `topic` until something arrives on `out`."""
    broker, arrivals = parse_broker(f"{url}/out", None, None, None), queue.Queue()
    sensor, display = broker.client(), broker.client()
    display.on_connect = lambda *_: display.subscribe("out")
    display.on_subscribe = lambda *_: arrivals.put(None)
    display.on_message = lambda _, __, message: arrivals.put(message.payload)
    for each in (sensor, display):
        broker.connect(each)
        each.loop_start()
    arrivals.get(timeout=30)
    times = []
    for x in range(READINGS):
        time.sleep(pause)
        start = time.perf_counter()
        sensor.publish(topic, json.dumps({"x": x}), qos=1)
        reply = json.loads(arrivals.get(timeout=30))
        times.append(time.perf_counter() - start)
        if topic != "out" and abs(reply["predicted"] - 2 * x - 1) > 1:
            sys.exit(f"the prediction is wrong: {reply}")
    for each in (sensor, display):
        each.disconnect()
        each.loop_stop()
    return map(time_text, (statistics.median(times), np.quantile(times, 0.99)))


def mosquitto(client, folder):
    heading("a reading through Mosquitto", "pause", "median", "99%")
    with Mosquitto(folder) as broker:
        url = f"mqtt://127.0.0.1:{broker.port}"
        row("the broker alone", "20 ms", *round_trips(url, "out", 0.02))
        for label, fit in [("a fit's file", folder / "fit.json"), ("a live fit", "s")]:
            command = [*LIVEFIT, "predict", fit, f"{url}/raw", "--to", f"{url}/out"]
            command += ["--endpoint", client.endpoint, "--client-id", "benchmark"]
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
                try:
                    next(line for line in process.stderr if "subscribed" in line)
                    for pause in (0.02, 0):
                        row(label, f"{pause * 1000:.0f} ms", *round_trips(url, "raw", pause))
                finally:
                    process.terminate()


if __name__ == "__main__":
    with running_daemon() as (daemon, client):
        random, folder = np.random.default_rng(0), daemon.data_dir.parent
        x = random.uniform(0, 100, 1000)
        client.add("s", x, 2 * x + 1 + random.normal(size=len(x)))
        client.flush()
        (folder / "fit.json").write_text(client.fit("s").to_json())
        for part in chosen([files, mosquitto]):
            part(client, folder)
            print()
