"""Seeded bad input for the request and merge decoders: sound messages, slightly damaged."""

import struct
import zlib

import msgpack

from exact import T
from livefitd.streams import exchange

_NUMBERS = [0, 1, -1, 2, 11, 65, 257, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), T, T + 5, T * 10**9]
_FLOATS = [0.0, 0.5, -1.0, 1e-300, 1e100, 1e279, 1e308, float("nan"), float("inf"), T + 0.5]
_TEXTS = ["", "*", "a", "b", "t", "f", "x", "y", "run", "latest", "blocks", "intercept", "\x1b"]
_TEXTS += ["1h", "-1h", "1ns", "99999d", "2023-11-14T22:13:30", "0001-01-01T00:00+23:00", "n" * 300]
_ODD = [
    None,
    True,
    False,
    b"",
    b"\xff" * 8,
    bytes(12),
    2**64 - 1,
    msgpack.Timestamp(2**62),
    msgpack.Timestamp(T),
    msgpack.ExtType(1, b"x"),
]
_FIT = {
    **{"inputs": ["x"], "terms": ["x"], "degree": 1, "trend": False, "n_effective": 9.0},
    **{"sigma": 1.0, "autocorrelation": 0.5, "errors": "blocks"},
    "model": {"origin": [0.0], "coef": [1.0, 2.0], "factor": [1.0, 0.0] * 3, "codes": [["`x"]]},
}
_SPAN = {"start": T + 2, "end": T + 90}
_REQUESTS = [
    {"op": "add", "stream": "a", "x": 1.0, "y": 2.0, "time": T, "reply": False},
    {"op": "add", "stream": ["t", "f", "new"], "y": [1, 2, None], "weight": 2, "partial": True},
    {"op": "add", "stream": ["never made", "a"], "y": [1, 2]},  # "a" is not a trend
    {
        "op": "add",
        "stream": ["b"],
        "index": bytes(4),
        "x": {"q": bytes(8), "p": [1]},
        "y": [1],
        "time_ns": 5,
    },
    {"op": "add", "stream": "t", "y": 1, "once": {"key": "k", "digest": b"d", "part": 0}},
    {
        "op": "add",
        "stream": "a",
        "x": [1],
        "y": [1],
        "cursor": {"key": "c", "expected": None, "value": b"v"},
    },
    {"op": "add", "stream": b"t*f*t*a long name*t", "y": [1, 2, 3, 4, 5]},
    {"op": "add", "stream": "t", "y": 1, "producer": b"p", "seq": 1, "confirmed": 0},
    {
        "op": "fit",
        "stream": "b",
        "inputs": ["p"],
        "degree": 1,
        "ridge": 0.5,
        "intercept": False,
        "id": 1,
    },
    {"op": "fit", "stream": "t", "last": 4, "robust": True, "errors": "blocks", "level": 0.9},
    {"op": "fit", "stream": "f", "after": {"producer": b"p", "seq": 1}},
    {
        "op": "fit",
        "stream": "b",
        "terms": ["log(p)", "p*q > 1", "time"],
        "target": "1/y",
        "last": 3,
    },
    {"op": "fits", "terms": ["cycle('1d', 2)", "weekend"], "tz": "Asia/Tokyo", "degree": 2},
    {"op": "fit", "stream": "a", "quantile": 0.5, "last": 4},
    {"op": "fit", "stream": "a", "deming": 2.0},
    {"op": "fits", "lasso": 0.1},
    {"op": "fits", "pattern": ["s", "t*"]},
    {"op": "check", "sketch": True, "reasons": False},
    {"op": "relate", "y": "t", "x": "f", "every": "1d", "tz": "Europe/Berlin", "increase": True},
    {"op": "configure", "pattern": "ne*", "settings": {"terms": ["time"], "target": "log(y)"}},
    {"op": "forecast", "stream": "t", "level": 0.9, "end": "latest"},
    {"op": "forecasts", "pattern": ["t", "s*"], "level": 0.9, "last": 5},
    {
        "op": "fits",
        "pattern": "*",
        "side": "floor",
        "last": "run",
        "crossing": 1,
        "sort": "-slope",
        "limit": 2,
    },
    {
        "op": "changes",
        "pattern": "*",
        "last": "1h",
        "since": {"epoch": "r", "number": 1, "start": 0},
    },
    {
        "op": "relate",
        "y": "t",
        "x": ["f", "a"],
        "every": "1m",
        "shift": {"t": "1m"},
        "min_samples": 1,
    },
    {"op": "score", "stream": "*", "baseline": [None, "2023-11-14T22:20:00Z"], "degree": 1},
    {"op": "score", "stream": "a", "fit": _FIT, "last": 3},
    {"op": "rolling", "stream": "t", "window": "1m", "every": "10s", "tz": "Europe/Berlin"},
    {"op": "rolling", "stream": "a", "window": 3, "every": 1, "robust": True},
    {"op": "rolling", "stream": "f", "every": "1s", **_SPAN},
    {"op": "breaks", "stream": "t", "intercept": True, **_SPAN},
    {"op": "check", "floor": 1, "warn_within": "1d", "baseline": [T, T + 50], "recent": "1m"},
    {
        "op": "check",
        "pattern": "*",
        "crossing": 2,
        "crit_slope": [0, 1, True],
        "per": "1h",
        **_SPAN,
    },
    {"op": "configure", "pattern": "*", "settings": {"ceiling": 9, "stale": "1h", "unit": "L"}},
    {"op": "samples", "stream": "b", **_SPAN},
    {"op": "history", "stream": "t", **_SPAN},
    {"op": "delete", "stream": "a", **_SPAN},
    {
        "op": "configure",
        "pattern": "a",
        "force": True,
        "settings": {"keep": 3, "degree": 1, "retain": "1d", "resolution": "1s"},
    },
    {
        "op": "configure",
        "pattern": "*",
        "settings": {"half_life": None, "missing": {"y": [1]}, "valid": {"y": [0, 1]}},
    },
    {"op": "merge", "data": b"livefit", "replace": True, "force": True},
    {"op": "flush", "hurry": False},
    {"op": "add", "stream": "t", "x": None, "y": [1], "time": [msgpack.Timestamp(T, 1)]},
    {"op": "configure", "pattern": "t", "settings": {"expire": "1d", "valid": {"time": [0, T]}}},
    *({"op": op, "pattern": "b"} for op in ("drop", "export", "streams")),
    *(
        {"op": "settings", "streams": ["a"]},
        {"op": "cursor", "key": "c"},
        {"op": "goodbye", "producer": b"p"},
    ),
]
_FIELDS = sorted({name for request in _REQUESTS for name in request})


def _value(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 4)
    if kind == 4:
        return [_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 5:
        return {
            rng.choice([*_TEXTS, b"k"]): _value(rng, depth + 1) for _ in range(rng.randrange(3))
        }
    return rng.choice((_NUMBERS, _FLOATS, _TEXTS, _ODD)[kind])


def _mutated(rng, value):
    if isinstance(value, dict) and value and rng.random() < 0.9:
        key = rng.choice(list(value) if rng.random() < 0.8 else _FIELDS)
        rest = {name: item for name, item in value.items() if name != key}
        return rest if rng.random() < 0.15 else {**rest, key: _mutated(rng, value.get(key))}
    if isinstance(value, list) and value and rng.random() < 0.7:
        at = rng.randrange(len(value))
        return [*value[:at], _mutated(rng, value[at]), *value[at + 1 :]]
    return _value(rng)


def _damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 9])] = rng.randbytes(rng.choice([0, 1, 1, 1]))
    return bytes(data)


def random_request(rng):
    request = rng.choice(_REQUESTS)
    for _ in range(rng.randrange(3)):
        request = _mutated(rng, request)
    return _damaged(rng, msgpack.packb(request)) if rng.random() < 0.25 else request


def random_merge(rng, parts):
    """With a right checksum, or nothing past the first check would be tried."""
    part = rng.choice(parts)
    state = bytearray(part.state)
    for _ in range(rng.randint(1, 2)):
        at = 8 * rng.randrange(rng.choice([13, len(state) // 8]))
        word = rng.choice(
            [struct.pack("<q", rng.choice(_NUMBERS)), struct.pack("<d", rng.choice(_FLOATS))]
        )
        state[at : at + 8] = word if rng.random() < 0.7 else _damaged(rng, state[at : at + 8])
    part = part._replace(
        state=bytes(state),
        source=rng.choice([0, 1, part.source]),
        name=rng.choice([part.name, "new"]),
    )
    data = exchange.encode([rng.choice(parts)._replace(source=2), part])
    if rng.random() < 0.25:
        body = data[12:]
        body = (
            _damaged(rng, body)
            if rng.random() < 0.5
            else msgpack.packb(_mutated(rng, msgpack.unpackb(body)))
        )
        data = data[:8] + zlib.crc32(body).to_bytes(4, "little") + body
    return {"op": "merge", "data": data, "replace": True}
