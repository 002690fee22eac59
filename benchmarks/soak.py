"""Ten minutes of 100,000 samples a second into 10,000 full streams, then a kill and a restart."""

import multiprocessing
import sys
import time

import numpy as np

import livefit
from harness import heading, resident_bytes, row, running_daemon, time_text, written_bytes

STREAMS = 10_000
NAMES = [f"sensor/{at}" for at in range(STREAMS)]
MINUTES = int(sys.argv[1]) if sys.argv[1:] else 10
KEPT_ROWS, FOLDED_ROWS = 10_000, 5000


def send(client, step, moment=None):
    x = np.random.default_rng(step).normal(size=STREAMS)
    client.add(NAMES, x, 2 * x + 1, time=moment)


def produce(endpoint):
    with livefit.Client(endpoint) as client:
        start = time.monotonic()
        for step in range(600 * MINUTES):
            send(client, step)
            time.sleep(max(0, start + (step + 1) / 10 - time.monotonic()))


if __name__ == "__main__":
    with running_daemon() as (daemon, client):
        # Full means `keep` rows and the buckets of an hour, whose number then grows very slowly.
        ages = np.r_[np.linspace(3600, 1000, FOLDED_ROWS), np.linspace(1000, 0, KEPT_ROWS)]
        for step, moment in enumerate(time.time() - ages):
            send(client, step, moment)
        client.flush()
        producer = multiprocessing.get_context("spawn").Process(
            target=produce, args=(daemon.endpoint,)
        )
        producer.start()
        heading(
            "minute",
            "resident memory",
            "disk",
            "written",
            "`fit`: median",
            "99th percentile",
            "slowest",
        )
        for minute in range(1, MINUTES + 1):
            latencies, end = [], time.monotonic() + 60
            before = written_bytes(daemon.process.pid)
            while (start := time.monotonic()) < end:
                assert abs(client.fit(NAMES[len(latencies) % STREAMS]).slope - 2) < 1e-9
                latencies.append(time.monotonic() - start)
                time.sleep(0.005)
            written = written_bytes(daemon.process.pid) - before
            sizes = resident_bytes(daemon.process.pid), client.status()["disk_bytes"], written
            row(
                minute,
                *(f"{size / 1e6:.0f} MB" for size in sizes),
                *map(time_text, np.percentile(latencies, [50, 99, 100])),
            )
        producer.join()
        daemon.kill()
        start = time.perf_counter()
        daemon.start()
        assert set(client.fits()["n"]) == {len(ages) + 600 * MINUTES}
        print(
            "\nFrom the start of the process to `fits` of every stream: "
            f"{time_text(time.perf_counter() - start)}"
        )
