"""Random adds, deletes and merges, beside a plain list of every row."""

import numpy as np
import pytest

import livefit
import livefitd
from exact import T, digits, exact_fit

NAMES = ["a", "b", "c"]


class Mirrored:
    def __init__(self, client, rng):
        self.client, self.rng = client, rng
        self.rows = {name: [] for name in NAMES}
        self.clock = T

    def add(self):
        rng, count = self.rng, int(self.rng.choice([1, 5, 60, 300]))
        times = self.clock + np.cumsum(rng.choice([0, 1, 7, 400], count))
        self.clock = int(times[-1])
        late = rng.random(count) < rng.choice([0, 0.3])
        times[late] = rng.integers(T - 1000, self.clock + 1, late.sum())
        x, y = rng.integers(-1000, 1000, (2, count)) / 8
        if rng.random() < 0.2:
            (x, y)[rng.integers(2)][rng.integers(count)] = rng.choice([1e12, 3.4e38])
        names = rng.choice(NAMES, count if rng.random() < 0.5 else 1).tolist()
        weight = rng.integers(1, 9, count) / 4 if rng.random() < 0.2 else None
        self.client.add(names if len(names) > 1 else names[0], x, y, time=times, weight=weight)
        for at in range(count):
            row = int(times[at]), x[at], y[at], 1 if weight is None else weight[at]
            self.rows[names[at % len(names)]].append(row)

    def span(self):
        start, end = sorted(self.rng.integers(T - 2000, self.clock + 2000, 2).tolist())
        return start, end


def check(client, name, rows, start, end):
    inside = [row for row in rows if start <= row[0] < end]
    try:
        fit = client.fit(name, start=start, end=end)
    except livefit.Refused as error:
        assert error.code == "span"
        return 0
    used = [row for row in inside if fit.n and fit.start <= row[0] <= fit.end]
    assert fit.n == len(used) and len(inside) <= fit.n + fit.omitted
    assert not used or start <= fit.start <= fit.end < end
    _, x, y, weight = zip(*used, strict=True) if used else ([],) * 4
    if (truth := exact_fit([x], y, weight)) is None:
        assert fit.slope is None
        return 0
    assert digits(fit.slope, truth.slope) >= 12
    assert digits(fit.intercept, truth.coef[0]) >= 12
    return 1


@pytest.mark.parametrize("seed", range(6))
def test_every_line_is_the_exact_fit_of_the_rows_it_used(client, seed):
    rng = np.random.default_rng(seed)
    with livefitd.embedded() as edge:
        hub, remote = Mirrored(client, rng), Mirrored(edge, rng)
        client.configure("*", keep=int(rng.choice([0, 5, 100])), retain="2d")
        edge.configure("*", keep=int(rng.choice([5, 100])), resolution=rng.choice(["1m", "6h"]))
        merged = {name: [] for name in NAMES}
        compared = 0
        for _ in range(40):
            action, name = rng.random(), str(rng.choice(NAMES))
            if action < 0.55 or not hub.rows[name]:
                hub.add()
            elif action < 0.7:
                remote.add()
            elif action < 0.8:
                client.merge(edge.export(), replace=True)
                merged = {name: list(rows) for name, rows in remote.rows.items()}
            else:
                start, end = hub.span()
                start = max(start, end - 3000)
                try:
                    deleted = client.delete(name, start=start, end=end)
                except livefit.Refused as error:
                    assert "straddle" in str(error)
                else:
                    before = len(hub.rows[name] + merged[name])
                    for rows in (hub.rows, merged):
                        rows[name] = [row for row in rows[name] if not start <= row[0] < end]
                    assert deleted == before - len(hub.rows[name] + merged[name])
            if rows := hub.rows[name] + merged[name]:
                assert client.fit(name).n == len(rows)
                compared += check(client, name, rows, *hub.span())
        for name in NAMES:
            assert check(client, name, hub.rows[name] + merged[name], 0, 2 * T)
    assert compared > 10
