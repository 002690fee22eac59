"""Memory and query time as history and the number of streams grow."""

import time

import msgpack
import numpy as np

from exact import T
from harness import heading, resident_bytes, row, running_daemon, seconds, time_text
from livefitd.server.core import Core
from livefitd.server.roles import LOCAL

DAY = 86_400


def history(days):
    """Inside the daemon: its core, from the request's bytes to the reply."""
    now, rng = time.time_ns(), np.random.default_rng(0)
    core, first = Core(2**40, now), T - days * DAY

    def ask(**request):
        return core.handle(msgpack.packb(request), LOCAL, now).reply

    start = time.perf_counter()
    for day in range(days):
        times = first + day * DAY + np.arange(float(DAY))
        assert (
            ask(op="add", stream="s", y=(2 * (times - T)).tobytes(), time=times.tobytes())["added"]
            == DAY
        )
        core.commit()
    adding = time.perf_counter() - start
    spans = [{}, {"start": first}, {"last": "run"}]
    for _ in range(300):
        newer, older = np.sort(np.exp(rng.uniform(1, np.log(days * DAY), 2)))
        spans.append({"start": T - older - 5, "end": T - newer})
    answered = [span for span in spans if ask(op="fit", stream="s", **span)["ok"]]
    assert all(ask(op="fit", stream="s", **span)["fit"]["slope"] == 2 for span in answered)
    slowest = max(seconds(lambda span=span: ask(op="fit", stream="s", **span)) for span in answered)
    size = core.registry.engine.inventory(core.registry.find("s")).bytes
    row(
        f"{days:,} days of one sample a second",
        f"{size / 1e3:.0f} kB",
        time_text(adding),
        f"{time_text(slowest)}, the slowest of {len(answered)} spans",
    )


def fleet(count):
    """By the growth of the daemon's resident memory."""
    names = [f"plant/sensor/{at:07}" for at in range(count)]
    with running_daemon() as (daemon, client):
        before, start = resident_bytes(daemon.process.pid), time.perf_counter()
        for x in range(10):
            client.add(names, np.full(count, x), np.full(count, 2 * x))
            client.flush()
        adding = time.perf_counter() - start
        size = (resident_bytes(daemon.process.pid) - before) / count
        assert (client.fits()["slope"] == 2).all()
        row(
            f"{count:,} streams of 10 samples",
            f"{size / 1e3:.2f} kB each",
            time_text(adding),
            f"{time_text(seconds(client.fits, 3))} for `fits`",
        )


if __name__ == "__main__":
    heading("data", "memory", "adding them", "a query")
    history(365)
    history(3650)
    fleet(100_000)
    fleet(1_000_000)
