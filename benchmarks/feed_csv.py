"""Times `livefit feed` on a large CSV file against Polars just reading it.

Both are whole commands, from start to exit, and the feed ends only when every row is on the
daemon's disk. The best of several runs counts.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import time

from daemons import LIVEFIT
from harness import resident_bytes, running_daemon

READ = """
import sys, time, polars
start = time.perf_counter()
polars.read_csv(sys.argv[1], try_parse_dates=sys.argv[2] == "iso")
print(time.perf_counter() - start)
"""
SHAPES = {
    "xy": "two columns of numbers",
    "epoch": "Unix milliseconds, then the two",
    "iso": "ISO 8601 times, which Polars parses too, then the two",
}
TARGET_RATIO, TARGET_MB = 2.0, 1000


def write(path, shape, rows):
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    x = random.uniform(0, 100, rows)
    table = pl.DataFrame({"x": x, "y": 2 * x + 1 + random.normal(size=rows)})
    if shape != "xy":
        times = 1_600_000_000_000 + 1000 * np.arange(rows)
        table.insert_column(0, pl.Series("time", times.view("M8[ms]") if shape == "iso" else times))
    table.write_csv(path, float_precision=6, datetime_format="%Y-%m-%dT%H:%M:%S")


def measure(command):
    """Seconds, peak megabytes and output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def compare(path, shape, client, rows, runs):
    feed = [*LIVEFIT, "feed", path, "--endpoint", client.endpoint, "--stream", shape, "--json"]
    feed += ["--x", "x", "--y", "y", *(["--time", "time"] if shape != "xy" else [])]
    reads, feeds = [], []
    for _ in range(runs):
        reads.append(measure([sys.executable, "-c", READ, path, shape]))
        client.drop(shape)
        feeds.append(measure(feed))
        fit = json.loads(feeds[-1][2])["fit"]
        if fit["n"] != rows or abs(fit["slope"] - 2) > 6 * fit["stderr"]["x"]:
            sys.exit(f"the fit is wrong: {fit}")
    (read, read_mb, call), (fed, _, _) = min(reads), min(feeds)
    fed_mb = max(megabytes for _, megabytes, _ in feeds)
    met = fed <= TARGET_RATIO * read and fed_mb < TARGET_MB
    print(f"{shape}: {SHAPES[shape]}; {rows:,} rows, {path.stat().st_size / 1e6:.0f} MB")
    print(f"  polars   {read:5.2f} s {read_mb:5.0f} MB  ({float(call):.2f} s inside read_csv)")
    print(f"  livefit  {fed:5.2f} s {fed_mb:5.0f} MB  {fed / read:.2f} times; target met: {met}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--shape", choices=SHAPES, action="append")
    options = parser.parse_args()
    with running_daemon() as (daemon, client):
        path = daemon.data_dir.with_name("rows.csv")
        for shape in options.shape or SHAPES:
            # In another process, since a child's peak memory starts at its parent's.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(write, (path, shape, options.rows))
            compare(path, shape, client, options.rows, options.runs)
        print(f"the daemon's memory: {resident_bytes(daemon.process.pid) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
