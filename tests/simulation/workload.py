"""Random changes, each with the method of the model that follows it."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cores import ask, new_core
from exact import T
from simulation.model import NOW, Model, Row

INPUTS = {"line": ("x",), "trend": (), "wide": ("p", "q"), "faded": ("x",), "unfolded": ()}
"""Each kind of stream has its own folder of names."""
NAMES = {kind: [f"{kind}/{at}" for at in range(3)] for kind in INPUTS}
CURSOR_KEYS = ["near", "far"]
HALF_LIFE_SECONDS = 86_400

_CHOICES = {
    "keep": [0, 5, 20, 100],
    "resolution": ["1m", "1h", "6h"],
    "retain": ["1h", "2d"],
    "missing": [[-999.0], [-998.0]],
    "valid": [{"y": [-2000.0, None]}, {"y": [-4000.0, None]}],
}
_FLAWS = [
    *({"y": y} for y in (math.nan, -999.0, -998.0, -3000.0, 1e200)),
    {"time": NOW + 10**5},
]
"""Some are skipped under only one of the `_CHOICES`, so a replay must use the rules of the time."""
_BURST_ROWS = 1100
"""Enough that a stream borrows room for them."""


class Change(NamedTuple):
    request: dict
    follow: Callable
    """Takes the model, the request and the reply."""
    names: list[str]
    """The streams that it may touch."""


class Workload:
    def __init__(self, rng, events, now):
        self.rng, self.events, self.clock = rng, events, T
        self.edge, self.edge_model, self.exports = new_core(now), Model(events.copy()), []
        for change in self.first_settings():
            self._apply_at_edge(change, now)

    def first_settings(self):
        settings = {
            "*": {name: self.rng.choice(values) for name, values in _CHOICES.items()},
            "wide/*": {"degree": 2},
            "faded/*": {"half_life": "1d"},
            "unfolded/*": {"keep": 10_000},
        }
        return [
            Change({"op": "configure", "pattern": pattern, "settings": given}, Model.configure, [])
            for pattern, given in settings.items()
        ]

    def change(self, model, now):
        """One for a client to number. Others may overtake it, and make it miss its cursor."""
        shares = {
            partial(self._add, model): 66,
            partial(self._merge, model, now): 10,
            self._delete: 11,
            self._configure: 6,
            self._drop: 5,
            self._malformed: 2,
        }
        return self.rng.choices(list(shares), shares.values())[0]()

    def single(self):
        """One sample that wants no reply."""
        kind = self.rng.choice(["line", "trend", "faded", "unfolded"])
        name, (row,) = self.rng.choice(NAMES[kind]), self._rows(kind, 1, weighted=False)
        request = {"op": "add", "reply": False, "stream": name, "y": row.y, "time": row.time}
        follow = partial(Model.add, inputs=INPUTS[kind], rows_by_name={name: [row]})
        return Change(request | ({"x": row.x[0]} if row.x else {}), follow, [name])

    def span(self):
        return sorted(self.rng.randint(T - 2000, self.clock + 2000) for _ in range(2))

    def _rows(self, kind, count, weighted):
        rng, rows = self.rng, []
        late_share, gaps = rng.choice([0, 0, 0.3]), rng.choice([[0], [0, 1, 7], [0, 1, 7, 400]])
        for _ in range(count):
            self.clock += rng.choice(gaps)
            time = rng.randint(T - 1000, self.clock) if rng.random() < late_share else self.clock
            *x, y = (rng.randrange(-1000, 1000) / 8 for _ in range(len(INPUTS[kind]) + 1))
            rows.append(Row(time, tuple(x), y, rng.randint(1, 8) / 4 if weighted else 1.0))
        if kind in ("line", "trend") and rng.random() < 0.1:
            at, spike = rng.randrange(count), rng.choice([1e12, 3.4e38])
            in_x = kind == "line" and rng.random() < 0.5
            rows[at] = rows[at]._replace(**{"x": (spike,)} if in_x else {"y": spike})
        if rng.random() < 0.25:
            at, flaw = rng.randrange(count), rng.choice(_FLAWS + [{"weight": 0.0}] * 2 * weighted)
            rows[at] = rows[at]._replace(**flaw)
        return rows

    def _add(self, model=None):
        rng, kind = self.rng, self.rng.choice(list(INPUTS))
        count = rng.choices([1, 5, 40, 300, _BURST_ROWS], [35, 40, 20, 4, 1])[0]
        rows = self._rows(kind, count, weighted := rng.random() < 0.15)
        mixed = count < _BURST_ROWS and rng.random() < 0.5
        names = rng.choices(NAMES[kind], k=count if mixed else 1)
        times, x, y, weights = zip(*rows, strict=True)
        columns = list(zip(INPUTS[kind], map(_packed, zip(*x, strict=True)), strict=True))
        columns = dict(columns[::-1] if rng.random() < 0.2 else columns)
        request = {"op": "add", "stream": names if mixed else names[0]}
        request |= {"y": _packed(y), "time": _packed(times)}
        request |= {"x": columns} if columns else {}
        request |= {"weight": _packed(weights)} if weighted else {}
        rows_by_name = {name: [] for name in names}
        for at, row in enumerate(rows):
            rows_by_name[names[at % len(names)]].append(row)
        if model:
            request |= self._cursor(model)
            self.events["burst"] += count == _BURST_ROWS
        follow = partial(Model.add, inputs=tuple(columns), rows_by_name=rows_by_name)
        return Change(request, follow, list(rows_by_name))

    def _cursor(self, model):
        rng, chance = self.rng, self.rng.random()
        if chance < 0.12:
            key = rng.choice(CURSOR_KEYS)
            expected = model.cursor_value("cursor", key)
            return {"cursor": {"key": key, "expected": expected, "value": rng.randbytes(4)}}
        if chance < 0.3:
            key, digest = f"job {rng.randrange(6)}", rng.choices([b"same", b"other"], [9, 1])[0]
            _, done = model.cursor_value("once", key) or (None, 0)
            part = max(done + rng.choice([-1, 0, 0, 0, 1]), 0)
            return {"once": {"key": key, "digest": digest, "part": part}}
        return {}

    def _merge(self, model, now):
        rng = self.rng
        if not self.exports or rng.random() < 0.7:
            for _ in range(3):
                self._apply_at_edge(self._drop() if rng.random() < 0.1 else self._add(), now)
            # The streams that end in 2 are never merged, so more is known about their rows.
            pattern = rng.choice(["*/0", "*/1", "line/0", "faded/1"])
            data = ask(self.edge, {"op": "export", "pattern": pattern}, now)["data"]
            streams = {n: self.edge_model.streams[n] for n in self.edge_model.matching(pattern)}
            self.exports.append(export := (data, streams, self.edge.number))
        else:
            export = rng.choice(self.exports[-6:])
        data, streams, revision = export
        request = {"op": "merge", "data": data, "replace": rng.random() < 0.8}
        request["force"] = rng.random() < 0.1
        follow = partial(Model.merge, exported_streams=streams, revision=revision)
        return Change(request | self._cursor(model), follow, list(streams))

    def _delete(self):
        rng, name = self.rng, self.rng.choice(self.rng.choice(list(NAMES.values())))
        start, end = self.span()
        recent = self.clock - rng.choice([10, 300, 3000])
        span = rng.choice(
            [
                {"start": max(start, end - 3000), "end": end},
                {"start": recent, "end": recent + 1000},
                {"end": start},
            ]
        )
        return Change({"op": "delete", "stream": name, **span}, Model.delete, [name])

    def _configure(self):
        rng, (pattern, names) = self.rng, self._pattern()
        settings = {name: rng.choice(_CHOICES[name]) for name in rng.sample(list(_CHOICES), 2)}
        if "keep" in settings and pattern.startswith("unfolded"):
            settings["keep"] += 10_000
        request = {"op": "configure", "pattern": pattern, "settings": settings}
        return Change(request | {"force": rng.random() < 0.6}, Model.configure, names)

    def _drop(self):
        pattern, names = self._pattern()
        return Change({"op": "drop", "pattern": pattern}, Model.drop, names)

    def _malformed(self):
        return Change({"op": "add", "stream": "line/0", "y": "refused"}, Model.malformed, [])

    def _pattern(self):
        kind = self.rng.choice(list(NAMES))
        name = self.rng.choice(NAMES[kind])
        return (f"{kind}/*", NAMES[kind]) if self.rng.random() < 0.3 else (name, [name])

    def _apply_at_edge(self, change, now):
        change.follow(self.edge_model, change.request, ask(self.edge, change.request, now))


def _packed(values):
    return np.array(values, "<f8").tobytes()
