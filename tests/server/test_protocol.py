"""The wire, spoken with bare sockets."""

import socket
from contextlib import suppress
from datetime import UTC, datetime

import msgpack
import numpy as np
import pytest
import zmq

from daemons import Wire, eventually, whole_state
from exact import T
from livefit.values import limits


@pytest.fixture
def wire(client):
    with Wire(client.endpoint) as wire:
        yield wire


@pytest.mark.parametrize("kind", [zmq.DEALER, zmq.REQ])
def test_a_simple_sensor(daemon, kind):
    with Wire(daemon.endpoint, kind) as wire:
        for x in range(2):
            reply = wire.ask({"op": "add", "stream": "oven", "x": x, "y": 2.0 * x, "id": x})
            assert reply == {"id": x, "ok": True, "added": 1, "skipped": 0}
        assert wire.ask({"op": "fit", "stream": "oven", "id": "q"})["fit"]["slope"] == 2


def test_bulk_columns_and_every_form_of_time(client, wire):
    values = np.arange(3.0).tobytes()
    add = {
        "op": "add",
        "stream": ["unused", "s"],
        "index": np.ones(3, "<i4").tobytes(),
        "x": {"a": values},
        "y": values,
    }
    stamp = msgpack.Timestamp.from_datetime(datetime.fromtimestamp(T, UTC))
    for time in (
        {"time": np.full(3, T, float).tobytes()},
        {"time": [T, T + 0.0, "2023-11-14T22:13:20Z"]},
        {"time": stamp},
        {"time_ns": T * 10**9},
    ):
        assert wire.ask(add | time)["added"] == 3
    assert client.streams()["stream"].tolist() == ["s"]
    assert client.samples("s")["time"].tolist() == [T] * 12


def test_samples_that_want_no_reply_are_seen_by_the_next_query(wire):
    for at in range(500):
        wire.send(
            {
                "op": "add",
                "stream": "s",
                "x": at,
                "y": None if at == 7 else 2.0 * at,
                "reply": False,
            }
        )
        wire.send({"op": "add", "stream": "t", "y": at, "time": T + at, "reply": False})
    wire.send({"op": "add", "stream": "s", "y": 1.0, "reply": False})
    wire.send({"op": "add", "stream": "s", "x": None, "y": 1.0, "reply": False})
    fits = [wire.ask({"op": "fit", "stream": name})["fit"] for name in "st"]
    assert [(fit["n"], fit["skipped"], fit["slope"]) for fit in fits] == [(499, 2, 2), (500, 0, 1)]
    assert wire.ask({"op": "status"})["status"]["refused"] == {"inputs": 1}


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (b"", "bad_request"),
        (b"\xc1", "bad_request"),
        (b'{"op": "status"}', "bad_request"),
        (b"\x91" * 100_000, "limit"),
        (b"\xdd\xff\xff\xff\xff" + bytes(200), "limit"),
        (b"\xdd\x00\x10\x00\x00" + b"\x80" * 2**20, "limit"),
        ({"op": "explode"}, "bad_request"),
        ({"op": "fit", "stream": "absent"}, "unknown_stream"),
        ({"op": "fit", "stream": "s", "level": 2}, "bad_request"),
        ({"op": "add", "stream": "new", "x": 1, "y": 1, "wieght": 2}, "bad_request"),
        ({"op": "add", "stream": "new", "x": 1, "y": "1"}, "bad_request"),
        ({"op": "add", "stream": "new", "x": b"123", "y": b"123"}, "bad_request"),
        ({"op": "add", "stream": "new", "x": [0] * 65, "y": 1}, "limit"),
        ({"op": "add", "stream": ["new", "s"], "y": [1, 2]}, "inputs"),
        ({"op": "add", "stream": ["new"], "index": b"\x01\0\0\0", "y": [1]}, "bad_request"),
        (
            {"op": "add", "stream": "s", "x": 1, "y": 1, "producer": b"?", "seq": 1},
            "unknown_producer",
        ),
        (
            {
                "op": "add",
                "stream": "s",
                "x": 1,
                "y": 1,
                "cursor": {"key": "k", "expected": b"1", "value": b"2"},
            },
            "cursor_moved",
        ),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_a_bad_request_gets_a_code_and_changes_nothing(client, wire, request_, code):
    client.add("s", [0, 1], [0, 1])
    before = whole_state(client)
    assert wire.ask(request_)["error"]["code"] == code
    assert whole_state(client) == before


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"op": "fit"}, "stream is missing"),
        ({"op": "fit", "stream": 7}, "stream must be text, not 7"),
        ({"op": "fit", "stream": "s", "lats": 3}, "fit has no field 'lats'"),
        ({"op": "fit", "stream": "s", "last": 0}, "last must be a count above 0, a duration"),
        ({"op": "fit", "stream": "s", "degree": True}, "degree must be a whole number"),
        ({"op": "fit", "stream": "s", "level": 95}, "level must be between 0 and 1"),
        ({"op": "fit", "stream": "s", "errors": "hac"}, '"classic" or "blocks", not \'hac\''),
        ({"op": "fits", "crossing": float("nan")}, "crossing must be a finite number, not nan"),
        ({"op": "merge", "data": "bGl2ZWZpdA=="}, "data must be bytes"),
        ({"op": "add", "stream": "s", "y": 1, "once": {"key": "k"}}, "digest is missing"),
        ({"op": "add", "stream": "s", "y": 1, "seq": "1"}, "seq must be a whole number"),
    ],
)
def test_a_wrong_field_is_named_in_a_reply_that_has_the_id(wire, fields, message):
    reply = wire.ask({"id": 5, **fields})
    assert (reply["id"], reply["error"]["code"]) == (5, "bad_request")
    assert message in reply["error"]["message"]


def test_nil_means_the_default(wire):
    add = {"op": "add", "stream": "s", "x": [0, 1], "y": [1, 3], "partial": None, "reply": None}
    assert wire.ask(add)["added"] == 2
    fit = wire.ask({"op": "fit", "stream": "s", "intercept": None, "robust": None})["fit"]
    assert fit["coef"] == {"intercept": 1, "x": 2}


def test_a_message_over_the_limit_gets_a_reply(wire):
    error = wire.ask(bytes(limits.MESSAGE_BYTES + 1))["error"]
    assert error["code"] == "limit" and f"{limits.MESSAGE_BYTES:,}" in error["message"]


def test_too_many_frames(wire):
    wire.socket.send_multipart([b"hop"] * 100 + [msgpack.packb({"op": "status"})])
    *envelope, body = wire.socket.recv_multipart()
    assert (
        len(envelope) == limits.ENVELOPE_FRAMES
        and msgpack.unpackb(body)["error"]["code"] == "limit"
    )


@pytest.mark.parametrize("wrong", [{"y": "bad"}, {"y": 1, "partial": 3}, {"y": 1, "why": 1}])
def test_only_the_next_number_is_applied_and_a_refusal_is_repeated(wire, wrong):
    add = {"op": "add", "stream": "s", "producer": wire.ask({"op": "hello"})["producer"]}
    assert wire.ask({**add, "seq": 2, "y": 1})["error"]["code"] == "out_of_order"
    refusal = wire.ask({**add, "seq": 1, **wrong})
    assert wire.ask({**add, "seq": 2, "y": 1})["added"] == 1
    assert wire.ask({**add, "seq": 1, "y": 1}) == refusal and not refusal["ok"]


def test_a_forgotten_producer_is_refused(wire, monkeypatch):
    monkeypatch.setattr(limits, "PRODUCERS", 3)
    producers = [wire.ask({"op": "hello"})["producer"] for _ in range(4)]
    replies = [
        wire.ask({"op": "add", "stream": "s", "y": 1, "producer": each, "seq": 1})
        for each in producers
    ]
    assert [reply["ok"] for reply in replies] == [False, True, True, True]


def test_limits_on_streams_and_cursors(wire, monkeypatch):
    monkeypatch.setattr(limits, "STREAMS", 2)
    monkeypatch.setattr(limits, "CURSORS", 1)
    assert wire.ask(
        {"op": "add", "stream": ["a", "b"], "y": [1, 1], "once": {"key": "1", "digest": b""}}
    )["ok"]
    assert "number of streams" in wire.ask({"op": "add", "stream": "c", "y": 1})["error"]["message"]
    assert (
        "once keys"
        in wire.ask({"op": "add", "stream": "a", "y": 1, "once": {"key": "2", "digest": b""}})[
            "error"
        ]["message"]
    )


def test_a_peer_that_never_reads_does_not_stall_the_daemon(client, wire):
    client.add("s", np.arange(100), np.arange(100))
    for _ in range(15_000):
        wire.send({"op": "fit", "stream": "s"})
    assert eventually(lambda: client.status()["dropped_replies"])


def test_a_web_page_cannot_reach_the_socket(daemon):
    """An HTTP request passes for ZeroMQ 1.0, whose frames its body could spell out."""
    body = msgpack.packb({"op": "add", "stream": "planted", "y": 1})
    head = b"POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: text/plain\r\n\r\n".ljust(
        1 + ord("P")
    )
    with (
        daemon.client() as client,
        socket.create_connection(
            ("127.0.0.1", int(daemon.endpoint.rpartition(":")[2])), 30
        ) as page,
    ):
        requests = client.status()["requests"]
        page.sendall(head + bytes([len(body) + 1, 0]) + body)
        with suppress(ConnectionResetError):
            while page.recv(4096):
                pass
        assert client.status()["requests"] == requests + 1


def test_timestamps_keep_their_nanoseconds(daemon):
    times = [T * 10**9 + at for at in (1, 2, 999_999_999)]
    stamps = list(map(msgpack.Timestamp.from_unix_nano, times))
    with Wire(daemon.endpoint) as wire, daemon.client() as client:
        wire.ask({"op": "add", "stream": "s", "y": 1, "time": stamps[0]})
        wire.ask({"op": "add", "stream": "s", "y": [2, 3, 4], "time": [*stamps[1:], None]})
        assert client.samples("s")["time_ns"].tolist() == times
        assert wire.ask({"op": "fit", "stream": "s", "start": stamps[1]})["fit"]["n"] == 2
        assert wire.ask({"op": "delete", "stream": "s", "end": stamps[1]})["deleted"] == 1
        far = {"op": "add", "stream": "s", "y": 1, "time": msgpack.Timestamp(10**11)}
        assert wire.ask(far)["error"]["code"] == "bad_request"


def test_a_first_reading_with_no_x_does_not_make_a_trend(daemon):
    with Wire(daemon.endpoint) as wire:
        assert wire.ask({"op": "add", "stream": "s", "x": None, "y": 1})["skipped"] == 1
        assert wire.ask({"op": "add", "stream": "s", "x": 1, "y": 1})["added"] == 1
