"""Queries of very many rows are answered beside the loop, and just as they would be in it."""

import threading

import msgpack
import numpy as np
import pytest

import livefit
from daemons import Wire
from livefitd.server import long_queries
from livefitd.server.query_handlers import QueryHandlers

T = 1_700_000_000


@pytest.fixture
def client(client, monkeypatch):
    monkeypatch.setattr(long_queries, "FEWEST_ROWS", 100)
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    client.configure("s", keep=2000, unit="V")
    client.add("s", np.r_[np.nan, x], np.r_[1, 9 + x + noise**3 / 9], time=T + np.arange(3001))
    client.flush()
    return client


def outcome(ask):
    try:
        found = ask()
    except livefit.Refused as error:
        return error.to_wire()
    return (
        list(found) if isinstance(found, livefit.Table) else vars(found) | {"age": 0, "queried": 0}
    )


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("fit", {"robust": True, "last": 1500}),
        ("fit", {"robust": True}),
        ("fit", {"quantile": 0.9, "start": T + 2000, "end": T + 2900}),
        ("fit", {"terms": ["x", "x**2"], "target": "log(y)", "last": 2000}),
        ("rolling", {"window": "10m", "every": "5m"}),
        ("breaks", {"terms": ["abs(x)"], "last": 900}),
    ],
)
def test_the_answer_is_the_same(client, monkeypatch, op, options):
    threads, handler = set(), getattr(QueryHandlers, op)

    def noting(*arguments):
        threads.add(threading.current_thread().name)
        return handler(*arguments)

    monkeypatch.setattr(QueryHandlers, op, noting)
    beside = outcome(lambda: getattr(client, op)("s", **options))
    assert threads == {"livefit solver_0"}
    monkeypatch.setattr(long_queries, "FEWEST_ROWS", 10**9)
    assert beside == outcome(lambda: getattr(client, op)("s", **options))


def test_others_are_served_meanwhile_and_a_repeat_runs_once(client, monkeypatch):
    release, runs, handler = threading.Event(), [], QueryHandlers.fit

    def slow(*arguments):
        runs.append(release.wait(60))
        return handler(*arguments)

    monkeypatch.setattr(QueryHandlers, "fit", slow)
    with Wire(client.endpoint) as wire:
        for _ in range(2):
            wire.send({"op": "fit", "id": 7, "stream": "s", "robust": True, "last": 500})
        try:
            assert wire.ask({"op": "status", "id": 8})["id"] == 8
            client.add("s", 1.0, 1.0)
            assert client.flush().added == 1 and client.drop("s") == 1
        finally:
            release.set()
        reply = msgpack.unpackb(wire.socket.recv())
        assert (reply["id"], reply["fit"]["end"]) == (7, T + 3000)
        assert wire.ask({"op": "status", "id": 9})["id"] == 9 and runs == [True]
