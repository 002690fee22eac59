"""Real sessions, core and SQLite, joined by a network that loses, repeats and reorders."""

import random
import sqlite3
from collections import Counter

import msgpack
import pytest

import livefit
from exact import T
from livefit.delivery.session import Session
from livefitd.server.core import Core
from livefitd.server.roles import LOCAL
from livefitd.storage import journal, store
from livefitd.streams.spans import read_rows

NOW = (T + 10**6) * 10**9


class Machine:
    """The daemon's steps, any of which a crash may come before."""

    def __init__(self, path, rng):
        self.path, self.rng = path, rng
        self.crashes, self.trims = Counter(), 0
        store.create(path)
        self.boot()

    def boot(self):
        self.core = Core(2**40, NOW)
        with store.reading(self.path) as reader:
            self.core.restore(reader)
        self.store = store.Store(self.path)
        self.store._connection.execute("PRAGMA synchronous = OFF")  # no real power is cut
        self.committed, self.commit, self.stage, self.waiting = self.core.number, None, "idle", []

    def crash(self):
        self.crashes[self.stage] += 1
        self.store.close()
        self.boot()

    def step_commit(self):
        if self.stage == "idle":
            self.commit, self.stage = self.core.commit(), "cut"
        elif self.stage == "cut":
            statements = iter(range(self.rng.randrange(400) if self.rng.random() < 0.15 else 10**9))
            self.store._connection.set_progress_handler(
                lambda: next(statements, None) is None and not setattr(self, "stage", "torn"), 1
            )
            try:
                self.store.write(self.commit)
            except sqlite3.OperationalError:
                self.crash()
            else:
                self.stage, self.trims = "written", self.trims + bool(self.commit.trim_log)
        else:
            self.committed, self.stage = self.commit.number, "idle"

    def take_replies(self):
        ready = [item[1:] for item in self.waiting if item[0] <= self.committed]
        self.waiting = [item for item in self.waiting if item[0] > self.committed]
        return ready


def deliver(queue, rng, faulty):
    message = queue.pop(rng.randrange(min(len(queue), 3)) if faulty and rng.random() < 0.2 else 0)
    if faulty and rng.random() < 0.1:
        queue.append(message)
    return None if faulty and rng.random() < 0.1 else message


@pytest.mark.parametrize("seed", range(8))
def test_exactly_the_samples_sent_are_kept(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(journal, "SMALLEST_SWEPT_LOG_BYTES", 0)
    monkeypatch.setattr(journal, "_SLICE_BYTES", 1)
    rng = random.Random(seed)
    machine, sessions = Machine(tmp_path / "livefit.db", rng), [Session() for _ in range(3)]
    expected, requests, replies, refusals = {}, [], [], []
    for step in range(100_000):
        faulty, now, who = step < 2500, step / 50, rng.randrange(3)
        if faulty and rng.random() < 0.1:
            names, action = (
                [f"{who}/{rng.randrange(4)}" for _ in range(rng.randint(1, 4))],
                rng.random(),
            )
            if action < 0.04:
                request = {"op": "drop", "pattern": names[0]}
                expected.pop(names[0], None)
            elif action < 0.08:
                request = {"op": "delete", "stream": names[0], "end": T + step // 2}
                expected.get(names[0], [])[:] = [
                    y for y in expected.get(names[0], []) if y >= step // 2
                ]
            elif action < 0.12:
                request = {
                    "op": "configure",
                    "pattern": f"{who}/*",
                    "settings": {"keep": 1024 + step},
                }
            elif action < 0.16:
                request = {"op": "add", "stream": names[0], "y": "refused"}
            else:
                request = {"op": "add", "stream": names, "y": [step] * len(names), "time": T + step}
                for name in names:
                    expected.setdefault(name, []).append(step)
            change = sessions[who].queue(request, 100, 1, True)
            refusals += [change] if request.get("y") == "refused" else []
        sessions[who].transmit(
            lambda message, who=who: not requests.append((who, msgpack.packb(message))), now
        )
        for _ in range(min(len(requests), 4)):
            if message := deliver(requests, rng, faulty):
                reply, needs = machine.core.handle(message[1], LOCAL, NOW)
                machine.waiting.append((needs, message[0], reply))
        if rng.random() < 0.3:
            machine.step_commit()
        if faulty and rng.random() < 0.012:
            machine.crash()
        replies += machine.take_replies()
        for _ in range(min(len(replies), 4)):
            if message := deliver(replies, rng, faulty):
                sessions[message[0]].receive(message[1], now)
        if not faulty and not any(session.held for session in sessions):
            break
    machine.crash()
    registry, kept = machine.core.registry, {}
    for name, slot in registry.slot_of.items():
        registry.engine.state(slot)
        header = registry.engine.headers[slot]
        kept[name] = read_rows(registry.engine, slot, header["head"], header["end"]).y.tolist()
    assert kept == expected
    assert all(change.error.code == "bad_request" for change in refusals)
    assert set(machine.crashes) == {"idle", "cut", "torn", "written"} and machine.trims


def session_after_loss_of_its_producer(sends):
    session, sent = Session(), []
    send = lambda message: not sent.append(message)  # noqa: E731
    session.queue({"op": "add"}, 1, 5, False)
    session.transmit(send, 0)
    session.receive({"id": 0, "ok": True, "producer": b"old"}, 0)
    for _ in range(sends):
        session.rewind()
        session.transmit(send, 0)
    session.queue({"op": "add"}, 1, 7, False)
    session.receive(
        {"id": sent[-1]["id"], "ok": False, "error": {"code": "unknown_producer", "message": ""}}, 0
    )
    return session


def test_what_a_forgotten_producer_may_have_delivered_is_reported_not_resent():
    session = session_after_loss_of_its_producer(sends=2)
    assert session.held_samples == 7
    with pytest.raises(livefit.Refused, match="5 samples are unconfirmed"):
        session.raise_refusal()


def test_what_it_cannot_have_delivered_is_resent():
    session = session_after_loss_of_its_producer(sends=1)
    session.raise_refusal()
    assert (session.held_samples, session.producer) == (12, None)
