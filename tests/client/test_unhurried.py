"""Only a caller who waits asks the daemon for a commit."""

import numpy as np
import pytest

import livefit
from livefit.delivery.session import Session
from livefit.values import limits
from livefitd.server import loop


@pytest.fixture
def lazy(client, monkeypatch):
    """A client whose daemon commits only when asked, and which never resends."""
    monkeypatch.setattr(loop, "_UNHURRIED_COMMIT_SECONDS", 1000.0)
    monkeypatch.setattr("livefit.delivery.session.RETRY_SECONDS", 1000.0)
    client.drop("nothing")
    return client


def test_adds_and_queries_ask_for_no_commit(lazy):
    for count in range(1, 20):
        lazy.add("s", 1.0, 1.0)
        assert lazy.fit("s").n == count
    assert lazy._outbox.session.held_samples == 19
    assert lazy.flush().added == 19


def test_whoever_waits_gets_the_commit(lazy, monkeypatch):
    lazy.add("s", 1.0, 1.0)
    lazy.fit("s")
    assert lazy.drop("s") == 1
    for count in range(1, 2 * limits.CHANGES_IN_FLIGHT):
        lazy.add("s", 1.0, 1.0)
        assert lazy.fit("s").n == count
    lazy.add("s", y=1.0)
    with pytest.raises(livefit.Refused, match="its inputs"):
        lazy.fit("s")
    monkeypatch.setattr(limits, "CLIENT_BUFFER_BYTES", 100_000)
    for _ in range(5):
        lazy.add("s", np.zeros(5000), np.zeros(5000))
    lazy.add("s", 1.0, 1.0)
    lazy.fit("s")
    lazy.close()


def test_a_session_resends_only_after_the_commit_was_due_and_hurries_again_for_a_waiter():
    def transmit(now):
        sent = []
        session.transmit(lambda message: not sent.append(message), now)
        return [(message["op"], message.get("hurry")) for message in sent]

    session = Session()
    session.producer = b"p"
    session.queue({"op": "add"}, 1, 1, False)
    assert (transmit(0), transmit(1.9), transmit(2)) == ([("add", False)], [], [("add", False)])
    session.hurry()
    assert (transmit(2), transmit(2)) == ([("flush", None)], [])
    session.rewind()
    assert transmit(2) == [("add", True)]
