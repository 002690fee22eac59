"""Four producer processes send while the daemon is killed again and again."""

import multiprocessing
import random
import time
from fractions import Fraction

import numpy as np

import livefit
from daemons import Daemon, eventually

_MOST_BATCHES = 200_000


def _produce(endpoint, worker, stop, results):
    rng, sums = np.random.default_rng(worker), np.zeros(5, object)
    with livefit.Client(endpoint, timeout=120) as client:
        for _ in range(_MOST_BATCHES):
            x, y = rng.integers(0, 1000, (2, rng.choice([1, 50, 3000])))
            names = ["shared", f"own/{worker}"]
            client.add(names * len(x), x.repeat(2), y.repeat(2)) if len(x) == 50 else [
                client.add(name, x, y) for name in names
            ]
            sums += [len(x), *(int(v.sum()) for v in (x, y, x * x, x * y))]
            if stop.wait(0.003):
                break
    results.put((worker, sums))


def run_kill_trial(folder, kills):
    """Returns the number of samples, having checked every stream's count and line exactly."""
    context, rng = multiprocessing.get_context("spawn"), random.Random(0)
    stop, results = context.Event(), context.Queue()
    with Daemon(folder) as daemon, daemon.client(timeout=120) as client:
        workers = [
            context.Process(target=_produce, args=(daemon.endpoint, at, stop, results), daemon=True)
            for at in range(4)
        ]
        for worker in workers:
            worker.start()
        eventually(lambda: len(client.streams()) == 5, 120)
        for _ in range(kills):
            time.sleep(rng.uniform(0.05, 0.5))
            daemon.kill()
            daemon.start()
        stop.set()
        expected = {f"own/{at}": sums for at, sums in (results.get(timeout=150) for _ in workers)}
        expected["shared"] = sum(expected.values())
        daemon.kill()
        daemon.start()
        for name, (n, x, y, xx, xy) in expected.items():
            fit, slope = client.fit(name), Fraction(n * xy - x * y, n * xx - x * x)
            assert (fit.n, fit.slope, fit.intercept) == (
                n,
                float(slope),
                float((y - slope * x) / n),
            )
        return 2 * expected["shared"][0]
