"""What a client does when the daemon no longer knows its producer id."""

import pytest

import livefit
from livefit.delivery.session import Session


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
