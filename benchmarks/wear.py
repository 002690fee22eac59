"""How much the daemon writes to its disk for slow senders."""

import os
import time
from contextlib import closing

import numpy as np
import zmq

from cores import ask
from daemons import Wire
from exact import T
from harness import chosen, heading, row, running_daemon, scratch_folder, written_bytes
from livefitd.server.core import Core
from livefitd.storage import store

DAY_SECONDS = 86_400
RNG = np.random.default_rng(0)


def per_day(size, seconds):
    return f"{size / seconds * DAY_SECONDS / 1e9:.2f} GB"


def steady(seconds=30):
    heading("samples a second from `Client`", "written a day")
    for rate in (1, 10, 167):
        with running_daemon() as (daemon, client):
            client.add("s", 0.0, 0.0)
            client.flush()
            before, start = written_bytes(daemon.process.pid), time.monotonic()
            for at in range(seconds * rate):
                client.add("s", RNG.normal(), RNG.normal())
                time.sleep(max(0, start + (at + 1) / rate - time.monotonic()))
            client.flush()
            row(rate, per_day(written_bytes(daemon.process.pid) - before, seconds))
            assert client.fit("s").n == seconds * rate + 1


def lone(repeats=200):
    heading("a lone sample, beside 10,000 streams and 1,000 clients", "written: mean", "most")
    with running_daemon() as (daemon, client), Wire(daemon.endpoint, zmq.REQ) as wire:
        client.add([f"s/{at}" for at in range(10_000)], np.ones(10_000), np.ones(10_000))
        client.flush()
        for _ in range(1000):
            wire.ask({"op": "hello"})

        def short_lived():
            with daemon.client() as sensor:
                sensor.add("s/1", 1.0, 2.0)

        for name, send in {
            "`add` and `flush`": lambda: (client.add("s/1", 1.0, 2.0), client.flush()),
            "a bare REQ socket": lambda: wire.ask({"op": "add", "stream": "s/1", "x": 1, "y": 2}),
            "a new client, which then closes": short_lived,
        }.items():
            marks = [written_bytes(daemon.process.pid)]
            for _ in range(repeats):
                send()
                marks.append(written_bytes(daemon.process.pid))
            sizes = np.diff(marks) / 1e3
            row(name, f"{sizes.mean():.1f} kB", f"{sizes.max():.1f} kB")


def hours(seconds=4 * 3600):
    """Sweeps and checkpoints are too rare for a short run, so this one does not wait for time."""
    heading("four hours at 167 samples a second, spread over", "written a day")
    for streams in (1, 167):
        with scratch_folder() as folder:
            store.create(path := folder / "livefit.db")
            core, before = Core(2**32, T * 10**9), written_bytes(os.getpid())
            with closing(store.Store(path)) as file:
                for commit in _commits(core, streams, seconds):
                    file.write(commit)
                    while core.journal.sweeping:
                        file.write(core.commit())
            assert ask(core, {"op": "status"}, 0)["status"]["added"] == 167 * seconds
            row(f"{streams} streams", per_day(written_bytes(os.getpid()) - before, seconds))


def _commits(core, streams, seconds):
    """One a second, of 100 numbered changes, as the Python client's come."""
    producer = ask(core, {"op": "hello"}, T * 10**9)["producer"]
    edges, seq = np.linspace(0, 167, 101).astype(int).tolist(), 0
    names = [f"s/{at % streams}" for at in range(167)]
    for now in range(T * 10**9, (T + seconds) * 10**9, 10**9):
        (x, y), times, confirmed = RNG.normal(size=(2, 167)), now + np.arange(167) * 5_988_023, seq
        for rows in map(slice, edges, edges[1:]):
            seq += 1
            numbering = {"producer": producer, "seq": seq, "confirmed": confirmed}
            columns = {"x": x, "y": y, "time_ns": times}
            samples = {name: column[rows].tobytes() for name, column in columns.items()}
            ask(core, {"op": "add", "stream": names[rows], **numbering, **samples}, now)
        yield core.commit()


if __name__ == "__main__":
    for measure in chosen([steady, lone, hours]):
        measure()
        print()
