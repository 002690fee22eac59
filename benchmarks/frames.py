"""How fast `add_frame` takes a large frame, from the call to the daemon's disk.

Options follow colons: make bench ONLY=frames:--rows=1000000:--spark

Each figure is the median of the repeats, into new streams of a daemon in its own process. The
rows of different keys are interleaved, as in a log. "convert" is the time to turn the frame into
a batch; "stall" is the longest that `AsyncClient` kept its event loop from other tasks.

With --spark, local Spark feeds the same rows from Parquet. "handover" is a job in which Spark only
passes them to Python tasks, which bounds the rate of any feed that is written in Python.
"""

import argparse
import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import livefit
from harness import running_daemon
from livefit.frames.mapping import FrameMapping

MAPPING: dict[str, Any] = {"stream": "mote/{id}", "x": "t", "y": "volts", "time": "ts"}


def readings(rows: int, keys: int) -> pa.Table:
    rng = np.random.default_rng(0)
    t, names = rng.normal(20, 3, rows), [f"m{key}" for key in range(keys)]
    ids = pa.DictionaryArray.from_arrays(rng.integers(keys, size=rows, dtype=np.int32), names)
    times = pa.array(1_700_000_000 * 10**6 + np.arange(rows) * 1000, pa.timestamp("us", "UTC"))
    return pa.table({"id": ids, "t": t, "volts": 0.1 * t + rng.normal(size=rows), "ts": times})


def frames(rows: int, keys: int) -> Iterator[tuple[str, Any]]:
    table = readings(rows, keys)
    as_text = table.set_column(0, "id", table["id"].cast(pa.string()))
    for kind, data in (("categorical", table), ("text", as_text)):
        yield f"pandas, {kind} keys", data.to_pandas()
        yield f"Polars, {kind} keys", pl.from_arrow(data)
        yield f"Arrow, {kind} keys", data


def convert_seconds(frame: Any) -> float:
    start = perf_counter()
    FrameMapping(**MAPPING, weight=None).samples(frame)
    return perf_counter() - start


def add_seconds(client: livefit.Client, frame: Any, once: str | None = None) -> float:
    client.drop("*")
    start = perf_counter()
    client.add_frame(frame, **MAPPING, once=once)
    assert client.flush().added == len(frame)
    return perf_counter() - start


async def stall_seconds(endpoint: str, frame: Any) -> float:
    async def add() -> None:
        async with livefit.AsyncClient(endpoint, timeout=120) as client:
            await client.drop("*")
            await client.add_frame(frame, **MAPPING)

    task, longest = asyncio.create_task(add()), 0.0
    while not task.done():
        start = perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, perf_counter() - start)
    await task
    return longest


def report_clients(
    client: livefit.Client, rows: int, key_counts: list[int], repeats: range
) -> None:
    print(f"{'frame':<26}{'keys':>7}{'convert ms':>12}{'M rows/s':>10}{'with once':>11}  stall ms")
    for keys in key_counts:
        for name, frame in frames(rows, keys):
            convert = median(convert_seconds(frame) for _ in repeats)
            plain = median(add_seconds(client, frame) for _ in repeats)
            once = median(add_seconds(client, frame, "job") for _ in repeats)
            stall = median(asyncio.run(stall_seconds(client.endpoint, frame)) for _ in repeats)
            print(
                f"{name:<26}{keys:>7,}{1e3 * convert:>12.0f}{rows / plain / 1e6:>10.1f}"
                f"{rows / once / 1e6:>11.1f}{1e3 * stall:>10.0f}"
            )


def report_spark(client: livefit.Client, rows: int, key_counts: list[int], repeats: range) -> None:
    from pyspark.sql import SparkSession

    from livefitd.feeds.spark import add_frame

    def handover_seconds(frame: Any) -> float:
        start = perf_counter()
        frame.mapInArrow(lambda batches: (b.slice(0, 0) for b in batches), frame.schema).collect()
        return perf_counter() - start

    def feed_seconds(frame: Any) -> float:
        client.drop("*")
        start = perf_counter()
        assert add_frame(client, frame, **MAPPING).added == rows
        return perf_counter() - start

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    quiet = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    builder = SparkSession.builder.master("local[*]").config(map=quiet)
    with builder.getOrCreate() as spark, tempfile.TemporaryDirectory() as folder:
        print(f"{'keys':>7}{'handover, M rows/s':>20}{'feed, M rows/s':>16}")
        for keys in key_counts:
            path = f"{folder}/{keys}.parquet"
            pq.write_table(readings(rows, keys), path, row_group_size=100_000)
            frame = spark.read.parquet(path)
            feed_seconds(frame)  # starts the workers and warms the JVM
            handover = median(handover_seconds(frame) for _ in repeats)
            feed = median(feed_seconds(frame) for _ in repeats)
            print(f"{keys:>7,}{rows / handover / 1e6:>20.2f}{rows / feed / 1e6:>16.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--keys", type=int, nargs="+", default=[1, 100, 10_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--spark", action="store_true")
    args = parser.parse_args()
    report = report_spark if args.spark else report_clients
    with running_daemon() as (_, client):
        report(client, args.rows, args.keys, range(args.repeats))


if __name__ == "__main__":
    main()
