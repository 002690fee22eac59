"""Queries of very many rows are answered beside the loop, and just as they would be in it."""

import threading
import time
import weakref
from contextlib import suppress

import msgpack
import numpy as np
import pytest

import livefit
from daemons import Wire, eventually
from livefit.results.stencil import collector_paused
from livefitd.server import long_queries, turns
from livefitd.server.query_handlers import QueryHandlers

T = 1_700_000_000


@pytest.fixture
def client(client, monkeypatch):
    monkeypatch.setattr(long_queries, "FEWEST_ROWS", 100)
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    client.configure("s", keep=2000, unit="V")
    client.add("s", np.r_[np.nan, x], np.r_[1, 9 + x + noise**3 / 9], time=T + np.arange(3001))
    client.configure("faded", keep=1500, half_life="10m")
    client.add("faded", y=x, weight=1 + noise**2, time=T + np.arange(3000))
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
        ("breaks", {}),
        ("relate", {"x": ["faded", "s"], "every": "10s", "shift": "20s"}),
        ("relate", {"x": "faded", "every": "1s", "last": 30}),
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


@pytest.fixture
def release(monkeypatch):
    """Fits wait for this."""
    event, handler = threading.Event(), QueryHandlers.fit
    monkeypatch.setattr(QueryHandlers, "fit", lambda *given: event.wait(60) and handler(*given))
    yield event
    event.set()


LONG = {"op": "fit", "stream": "s", "robust": True, "last": 500}


def test_others_are_served_meanwhile_and_the_asker_in_order(client, release):
    with Wire(client.endpoint) as wire:
        wire.send(LONG)
        wire.send({"op": "status", "id": 2})
        wire.send({**LONG, "id": 3})
        wire.send({"op": "drop", "pattern": "s", "reply": False})
        wire.send({"op": "status", "id": 4})
        eventually(lambda: client.status()["streams"] == 1)
        client.add("t", 1.0, 1.0)
        assert client.flush().added == 1 and not wire.socket.poll(0)
        release.set()
        replies = [msgpack.unpackb(wire.socket.recv()) for _ in range(4)]
    assert [reply.get("id") for reply in replies] == [None, 2, 3, 4]
    assert replies[0]["fit"]["end"] == replies[2]["fit"]["end"] == T + 3000


def test_replies_stay_in_order_past_the_limits(client, monkeypatch):
    monkeypatch.setattr(turns, "_MOST_HELD_BYTES", 600)
    with Wire(client.endpoint) as wire:
        for number in range(60):
            wire.send({**(LONG if number % 6 < 3 else {"op": "status"}), "id": number})
        replies = [msgpack.unpackb(wire.socket.recv()) for _ in range(60)]
    assert [(reply["id"], reply["ok"]) for reply in replies] == [(n, True) for n in range(60)]


@pytest.fixture
def reserved(monkeypatch):
    """Long queries wait for this before their streams are copied. It gives a way to start one."""
    began, event, reserve = threading.Event(), threading.Event(), long_queries.LongQuery.reserve

    def waiting(query):
        began.set()
        event.wait(60)
        reserve(query)

    def ask_during(wire, change):
        wire.send(LONG)
        assert began.wait(60)
        change()
        event.set()
        return msgpack.unpackb(wire.socket.recv())

    monkeypatch.setattr(long_queries.LongQuery, "reserve", waiting)
    yield ask_during
    event.set()


@pytest.mark.parametrize("settings", [{}, {"keep": 9000, "valid": {"y": (-1e3, 1e3)}}])
def test_another_client_may_change_the_stream_before_it_is_copied(client, reserved, settings):
    def change():
        if settings:
            client.configure("s", **settings)
        x = np.arange(800.0)
        client.add("s", x, x % 7, weight=2.0, time=T + 4000 + x)
        client.flush()
        changed_at.append(time.time())

    changed_at = []
    with Wire(client.endpoint) as wire:
        found = reserved(wire, change)["fit"]
    assert found["coef"] == client.fit("s", robust=True, last=500).coef
    assert found["end"] == T + 4799 and found["queried"] > changed_at[0]


def test_or_drop_it(client, reserved):
    with Wire(client.endpoint) as wire:
        assert reserved(wire, lambda: client.drop("s"))["error"]["code"] == "unknown_stream"
        assert wire.ask({"op": "status"})["ok"]


@pytest.mark.parametrize(
    "ask",
    [
        lambda client: client.relate("s", "faded", every="soon"),
        lambda client: client.fit("s", robust=True),
        lambda client: client.fit("s", robust=True, last=500),
    ],
)
def test_the_copies_are_freed_whatever_the_outcome(client, monkeypatch, ask):
    engines, copy = [], long_queries.LongQuery.copy

    def noting(query, now):
        engines.append(weakref.ref(query._copies.engine))
        copy(query, now)

    monkeypatch.setattr(long_queries.LongQuery, "copy", noting)
    with collector_paused():
        with suppress(livefit.Error):
            ask(client)
        assert len(engines) == 1
        eventually(lambda: engines[0]() is None, 5)
