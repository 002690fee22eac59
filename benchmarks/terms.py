"""What terms cost: as settings beside the same columns sent ready-made, and at query time."""

import numpy as np

from exact import T
from harness import chosen, heading, rate_text, row, running_daemon, seconds, time_text

ROWS, YEAR = 4_000_000, 31_557_600


def _models():
    """For each: its settings, its raw inputs, and its columns and y ready-made."""
    rng, time = np.random.default_rng(0), T + np.arange(ROWS, dtype=float)
    raw, t, y = rng.uniform(1, 9, (3, ROWS))
    angle = 2 * np.pi * time / YEAR
    waves = [f(k * angle) for k in (1, 2) for f in (np.sin, np.cos)]
    weekend = 1.0 * ((time // 86_400 + 3) % 7 >= 5)
    models = {
        "a log": ({"terms": ["log(raw)"]}, {"raw": raw}, [np.log(raw)], y),
        "a log, a product, the time and a target": (
            {"terms": ["log(raw)", "T", "log(raw)*T", "time"], "target": "log(y)"},
            {"raw": raw, "T": t},
            [np.log(raw), t, np.log(raw) * t, time],
            np.log(y),
        ),
        "a hinge and the weekend in a zone": (
            {"terms": ["below(T, 5)", "weekend"], "tz": "America/Los_Angeles"},
            {"T": t},
            [np.maximum(5 - t, 0), weekend],
            y,
        ),
        "the time and a cycle of two pairs": (
            {"terms": ["time", "cycle('1y', 2)"]},
            {},
            [time, *waves],
            y,
        ),
    }
    return time, y, models


def ingest(client):
    time, y, models = _models()

    def rate(name, x, y):
        def send():
            client.add(name, **({"x": x} if x else {}), y=y, time=time)
            client.flush()

        return ROWS / seconds(send, before=lambda: client.drop(name))

    heading("terms", "as settings", "ready-made", "ratio")
    for at, (label, (settings, inputs, columns, fitted)) in enumerate(models.items()):
        client.configure(f"terms/{at}", **settings)
        ours = rate(f"terms/{at}", inputs, y)
        ready = rate("ready", {f"c{k}": column for k, column in enumerate(columns)}, fitted)
        row(label, rate_text(ours), rate_text(ready), f"{ours / ready:.2f}")


def query(client):
    rng, terms = np.random.default_rng(0), ["log(x)", "x**2"]
    client.configure("set/*", terms=terms)
    for kind in ("set", "plain"):
        client.add(f"{kind}/one", *rng.uniform(1, 9, (2, 10_000)))
        names = [f"{kind}/fleet/{at}" for at in range(1000)] * 100
        client.add(names, *rng.uniform(1, 9, (2, len(names))))
    heading("two terms", "as settings", "at query time")
    for label, ask, name in (
        ("`fit` of 10,000 rows", client.fit, "one"),
        ("`fits` of 1,000 streams of 100 rows", client.fits, "fleet/*"),
    ):
        settled = seconds(lambda ask=ask, name=name: ask(f"set/{name}"), 21)
        tried = seconds(lambda ask=ask, name=name: ask(f"plain/{name}", terms=terms), 21)
        row(label, time_text(settled), time_text(tried))


if __name__ == "__main__":
    for part in chosen([ingest, query]):
        with running_daemon() as (_, client):
            part(client)
            print()
