"""The connection's states, driven by scripted events in place of a socket."""

from collections import deque
from itertools import product
from types import SimpleNamespace
from typing import get_args

import msgpack
import numpy as np
import pytest

import livefit
from daemons import Wire
from livefit.delivery import connection as connection_module
from livefit.delivery.connection import (
    CLOSED,
    CONNECTED,
    CONNECTING,
    DENIED,
    IDLE,
    PROBE,
    TRANSITIONS,
    Connection,
    State,
)
from livefit.delivery.outbox import Outbox
from livefit.delivery.socket import SocketEvent

SOCKET_EVENTS = get_args(SocketEvent)


@pytest.fixture
def events(monkeypatch):
    """What the socket reports next. It takes no message, and receives none."""
    script = deque()

    class Scripted:
        def __init__(self, endpoint, key):
            self.fd = -1

        def events(self):
            while script:
                yield script.popleft()

        def send(self, message):
            return False

        def receive(self):
            return ()

        def close(self, linger_ms=0):
            pass

    monkeypatch.setattr(connection_module, "Socket", Scripted)
    return script


@pytest.fixture
def outbox(events):
    return Outbox(Connection("tcp://scripted", 1.0, None))


def test_every_state_can_be_reached_closed_and_forked():
    reached = {IDLE}
    for _ in State:
        reached |= {after for state in reached for after in TRANSITIONS[state].values()}
    assert reached == set(State)
    for state in State:
        assert TRANSITIONS[state]["close"] is CLOSED
        assert TRANSITIONS[state]["start"] is (CLOSED if state is CLOSED else IDLE)


def test_closed_is_final_and_denied_needs_a_new_socket():
    assert set(TRANSITIONS[CLOSED].values()) == {CLOSED}
    assert {state for state in State if "open" in TRANSITIONS[state]} == {IDLE, DENIED}
    for state, event in product(State, SOCKET_EVENTS):
        assert (event in TRANSITIONS[state]) == (state in (CONNECTING, CONNECTED))


def test_after_any_events_there_is_a_socket_exactly_when_the_state_says_so(events):
    for steps in product((*SOCKET_EVENTS, "close", "fork"), repeat=4):
        outbox = Outbox(connection := Connection("tcp://scripted", 1.0, None))
        expected = IDLE
        for step in steps:
            if step == "close":
                connection.close()
                expected = CLOSED
            elif step == "fork":
                outbox.start()
                expected = CLOSED if expected is CLOSED else IDLE
            elif expected is CLOSED:
                with pytest.raises(livefit.Refused, match="closed"):
                    connection.pump()
            else:
                events.append(step)
                connection._events_due = 0.0
                connection.pump()
                expected = {"connected": CONNECTED, "denied": DENIED}.get(step, CONNECTING)
            assert connection.state is expected, steps
            assert (connection.fd is not None) == (expected in (CONNECTING, CONNECTED)), steps


@pytest.mark.parametrize(
    ("script", "kind", "cause"),
    [
        ([], livefit.Timeout, "no daemon answers"),
        (["connected"], livefit.Timeout, "did not answer within"),
        (["connected", "disconnected"], livefit.Timeout, "no daemon answers"),
        (["denied"], livefit.Denied, "needs a key;"),
        (["hung up"], livefit.Timeout, "no daemon answers"),
        (["hung up", "disconnected", "hung up"], livefit.Denied, "hangs up on every greeting"),
        (["connected", "hung up", "hung up"], livefit.Timeout, "no daemon answers"),
    ],
)
def test_a_failure_names_its_cause_and_counts_buffered_samples(outbox, events, script, kind, cause):
    events.extend(script)
    outbox.session.queue({"op": "add"}, 1, 5, False)
    outbox.singles += ("s", ((), 2.0), 1.0, 0, None)
    outbox.singles += ("s", None, 1.0, 0, None)
    with pytest.raises(kind, match=f"{cause}.* 7 samples are unconfirmed"):
        next(outbox.connection.wait(lambda: False, 0))


@pytest.fixture
def asking(outbox, monkeypatch):
    """A query under way. Each `wait` lets more than a third of the timeout pass."""
    connection, sent, replies, clock = outbox.connection, [], deque(), SimpleNamespace(now=0.0)

    def wait(*answered):
        replies.extend({"id": message["id"], "ok": True} for message in answered)
        clock.now += 0.4
        outbox.session.replies += 1  # progress elsewhere, which puts off the timeout
        next(steps)

    monkeypatch.setattr(connection_module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    socket = connection._open()
    socket.send = lambda message: not sent.append({**message})
    socket.receive = lambda: [replies.popleft() for _ in range(len(replies))]
    next(steps := connection.ask({"op": "fit"}))
    return wait, sent


def queries(sent):
    return sum(message["op"] == "fit" for message in sent)


def test_a_slow_query_is_sent_once(outbox, asking):
    wait, sent = asking
    for _ in range(5):
        wait()
    with pytest.raises(StopIteration) as stop:
        wait(*sent)
    assert (queries(sent), stop.value.value["id"]) == (1, sent[0]["id"])
    assert not outbox.connection._answers


def test_a_lost_query_is_sent_again_once_although_a_probe_is_lost_and_another_is_late(asking):
    wait, sent = asking
    for _ in range(3):
        wait()
    _, _lost, answered, late = sent
    wait(answered)
    assert queries(sent) == 2
    wait()
    wait(late)
    assert queries(sent) == 2
    wait(sent[-1])
    assert queries(sent) == 3


def test_a_query_is_sent_again_after_a_reconnection(events, asking):
    wait, sent = asking
    events.extend(["connected", "disconnected", "connected"])
    wait()
    assert sent == [sent[0]] * 2


def test_the_daemon_never_answers_a_probe_before_a_long_query(client):
    x = np.random.default_rng(1).normal(size=200_000)
    client.configure("s", keep=len(x))
    client.add("s", x, x**3)
    client.flush()
    query = {"op": "fit", "stream": "s", "last": len(x), "robust": True}
    with Wire(client.endpoint) as wire:
        wire.send({**query, "id": 1})
        wire.send({**PROBE, "id": 2})
        replies = [msgpack.unpackb(wire.socket.recv()) for _ in range(2)]
    assert [(reply["id"], reply["ok"]) for reply in replies] == [(1, True), (2, True)]
