"""Gives the same bad input to two cores. The benchmark does so for long.

The *watched* core is read before and after every accepted change, which proves that the refusals
and queries between them changed not one byte, but also settles its streams. The *unread* core is
read only now and then, so requests meet its unsorted rows and uncoarsened buckets. It must accept
the same requests, and hold the same samples.
"""

import random
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgpack
import numpy as np

import cores
from cores import META_RECORD, code_of, columns_of, freeing_cores, new_core
from exact import T
from fuzz_inputs import random_merge, random_request
from livefitd.storage import store
from livefitd.streams import exchange

NOW = (T + 10**6) * 10**9
_INPUTS_PER_PAIR = 200
_CHANCE_OF_SAMPLES = 0.03
_CHANCE_OF_COMPARING = 0.005
_QUERIES = ["fit", "fits", "changes", "relate", "samples", "history", "streams", "export"]
_NAMES = ["a", "b", "f", "t", "new"]
_BOOKKEEPING = [
    {"op": "settings", "streams": _NAMES},
    {"op": "cursor", "key": "c"},
    {"op": "cursor", "key": "once:k"},
]
_AFTER_A_MERGE = [
    {"op": "fits", "crossing": 0},
    {"op": "changes", "last": "run"},
    {"op": "history", "stream": "t"},
]


def fuzz(target, inputs, seed=0):
    """Counts the outcomes. Fails on a fault, or on a refusal that changed state."""
    rng, outcomes = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as folder, freeing_cores():
        _store_some_streams(path := Path(folder, "livefit.db"))
        for done in range(0, inputs, _INPUTS_PER_PAIR):
            outcomes += _fuzz_a_pair(path, target, min(_INPUTS_PER_PAIR, inputs - done), rng)
    return outcomes


class Pair:
    def __init__(self, path):
        self.watched, self.unread = new_core(NOW, path), new_core(NOW, path)
        self.unread.registry.lineage = self.watched.registry.lineage  # so exports suit both
        self.watched.commit()  # which records the start
        self._note_state()

    def send(self, request):
        """Returns its outcome. The unread core goes first, and shows if it may change anything."""
        outcome, refused = _outcome(self.unread, request)
        changes = not refused and not (isinstance(request, dict) and request["op"] in _QUERIES)
        if changes:
            self._check_state()
        assert _outcome(self.watched, request) == (outcome, refused), request
        records = {tuple(record)[:2] for record in self.watched.commit().records}
        if changes:
            self._note_state()
        else:
            assert records <= {(META_RECORD, "progress")}, request
            self._harmless.append(request)
        return outcome

    def compare(self):
        self._check_state()
        _compare(self.unread, self.watched)

    def _note_state(self):
        self._state, self._harmless = _state(self.watched), []

    def _check_state(self):
        assert not self._harmless or _state(self.watched) == self._state, self._harmless


def _fuzz_a_pair(path, target, inputs, rng):
    pair, outcomes = Pair(path), Counter()
    parts = exchange.decode_parts(_ask(pair.watched, {"op": "export"})["data"])
    for _ in range(inputs):
        if rng.random() < _CHANCE_OF_SAMPLES:
            pair.send(_more_samples(rng))
        outcome = pair.send(random_merge(rng, parts) if target == "merge" else random_request(rng))
        outcomes[outcome] += 1
        if target == "merge" and outcome == "ok":
            for query in _AFTER_A_MERGE:
                _outcome(pair.watched, query)
        if rng.random() < _CHANCE_OF_COMPARING:
            pair.compare()
    pair.compare()
    return outcomes


def _store_some_streams(path):
    """Both cores start from this store, so that their streams have the same sources."""
    core, times = new_core(NOW), list(range(T, T + 120, 3))
    y = np.sin(times).tolist()
    for pattern, settings in (("*", {"keep": 6}), ("b", {"degree": 2}), ("f", {"half_life": "1m"})):
        assert _ask(core, {"op": "configure", "pattern": pattern, "settings": settings})["ok"]
    for name, fields in {
        "a": {"x": times},
        "b": {"x": {"p": times, "q": y}, "weight": 2},
        "t": {},
        "f": {},
    }.items():
        assert _ask(core, {"op": "add", "stream": name, "y": y, "time": times, **fields})["ok"]
    store.create(path)
    with closing(store.Store(path)) as file:
        file.write(core.commit())


def _more_samples(rng):
    """Sound ones, out of order and more than `keep`, so that there is work to defer."""
    name, y = rng.choice("abtf"), [rng.random() for _ in range(rng.choice([3, 8, 20]))]
    times = [T + rng.randrange(rng.choice([120, 3000])) for _ in y]
    inputs = {"a": {"x": times}, "b": {"x": {"p": times, "q": y}}}.get(name, {})
    return {"op": "add", "stream": name, "y": y, "time": times, **inputs}


def _ask(core, request):
    return cores.ask(core, request, NOW)


def _outcome(core, request):
    """Its code, and whether it was refused. With no reply, only `status` tells."""
    data = request if isinstance(request, bytes) else msgpack.packb(request)
    before = _status(core)["refused"] if b"reply" in data else None
    if (reply := _ask(core, data)) is not None:
        assert code_of(reply) != "internal", request
        return code_of(reply), not reply["ok"]
    after = _status(core)["refused"]
    assert "internal" not in after, request
    return "silent", after != before


def _status(core):
    return _ask(core, {"op": "status"})["status"]


def _state(core):
    """An export has every byte of every source's state, and `streams` counts their union."""
    export, streams = _ask(core, {"op": "export"})["data"], _ask(core, {"op": "streams"})["columns"]
    del streams["bytes"]  # a buffer may shrink when it is read
    return export, msgpack.packb(streams), _bookkeeping(core)


def _bookkeeping(core):
    return _status(core)["cursors"], [_ask(core, query) for query in _BOOKKEEPING]


def _compare(unread, watched):
    """Sums depend in their last bits on when rows were folded. Everything else must be equal."""
    assert _bookkeeping(unread) == _bookkeeping(watched)
    assert not any("internal" in _status(core)["refused"] for core in (unread, watched))
    ours, theirs = (columns_of(_ask(core, {"op": "streams"})) for core in (unread, watched))
    for column in ours.keys() - {"bytes"}:
        np.testing.assert_equal(ours[column], theirs[column], column)
    for name in theirs["stream"]:
        samples, history = ({"op": op, "stream": name} for op in ("samples", "history"))
        assert _ask(unread, samples) == _ask(watched, samples), name
        ours, theirs = (columns_of(_ask(core, history)) for core in (unread, watched))
        for column, values in theirs.items():
            exact = column in ("n", "start", "end")
            tolerance = 0 if exact else 1e-12 * max(map(abs, values), default=0)
            assert np.allclose(ours[column], values, rtol=0, atol=tolerance), (name, column)
