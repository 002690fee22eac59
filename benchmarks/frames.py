"""How fast `add_frame` takes a large frame, from the call to the daemon's disk.

Usage: python benchmarks/frames.py [--rows 5000000] [--keys 1 100 10000] [--repeats 3]

Each figure is the median of the repeats, into new streams of a daemon in its own process. The
rows of different keys are interleaved, as in a log. "convert" is the time to turn the frame into
a batch; "stall" is the longest that `AsyncClient` kept its event loop from other tasks.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import livefit
from livefit.frames import FrameMapping

MAPPING: dict[str, Any] = {"stream": "mote/{id}", "x": "t", "y": "volts", "time": "ts"}


@contextmanager
def daemon() -> Iterator[livefit.Client]:
    with tempfile.TemporaryDirectory() as folder:
        endpoint = f"ipc://{folder}/socket"
        serve = ["-m", "livefitd", "serve", "--endpoint", endpoint, "--data-dir", folder]
        with subprocess.Popen([sys.executable, *serve], stderr=subprocess.DEVNULL) as process:
            try:
                with livefit.Client(endpoint, timeout=120) as client:
                    client.connect()
                    yield client
            finally:
                process.terminate()


def frames(rows: int, keys: int) -> Iterator[tuple[str, Any]]:
    rng = np.random.default_rng(0)
    t, names = rng.normal(20, 3, rows), [f"m{key}" for key in range(keys)]
    ids = pa.DictionaryArray.from_arrays(rng.integers(keys, size=rows, dtype=np.int32), names)
    times = pa.array(1_700_000_000 * 10**6 + np.arange(rows) * 1000, pa.timestamp("us", "UTC"))
    table = pa.table({"id": ids, "t": t, "volts": 0.1 * t + rng.normal(size=rows), "ts": times})
    as_text = table.set_column(0, "id", ids.cast(pa.string()))
    for kind, data in (("categorical", table), ("text", as_text)):
        yield f"pandas, {kind} keys", pd.DataFrame(data.to_pandas())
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--keys", type=int, nargs="+", default=[1, 100, 10_000])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    repeats = range(args.repeats)
    print(f"{'frame':<26}{'keys':>7}{'convert ms':>12}{'M rows/s':>10}{'with once':>11}  stall ms")
    with daemon() as client:
        for keys in args.keys:
            for name, frame in frames(args.rows, keys):
                convert = median(convert_seconds(frame) for _ in repeats)
                plain = median(add_seconds(client, frame) for _ in repeats)
                once = median(add_seconds(client, frame, "job") for _ in repeats)
                stall = median(asyncio.run(stall_seconds(client.endpoint, frame)) for _ in repeats)
                print(
                    f"{name:<26}{keys:>7,}{1e3 * convert:>12.0f}{args.rows / plain / 1e6:>10.1f}"
                    f"{args.rows / once / 1e6:>11.1f}{1e3 * stall:>10.0f}"
                )


if __name__ == "__main__":
    main()
