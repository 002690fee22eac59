"""A client holds the samples that the daemon has no memory for, and lets all else go on."""

import numpy as np
import pytest

import livefit
from daemons import Daemon, eventually
from exact import T
from filling import fill
from livefit.values import limits


@pytest.fixture(scope="module")
def small_daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("small"), "--memory-limit", "4MB") as daemon:
        yield daemon


@pytest.fixture
def other(small_daemon):
    """A client of a daemon that `filler/*` has filled. `old` needs no more memory."""
    with small_daemon.client() as client:
        client.drop("*")
        client.add("old", 0.0, 0.0)
        fill(client)
        yield client


@pytest.fixture
def client(other):
    with livefit.Client(other.endpoint) as client:
        yield client


def times_out(client, call, *args, match="memory_limit"):
    client.streams()  # by which the daemon has said what it has no room for
    client._connection.timeout = 0.1
    with pytest.raises(livefit.Timeout, match=match):
        call(*args)
    client._connection.timeout = 10


@pytest.mark.slow
def test_held_samples_stop_nothing_else_and_arrive_once_in_order(client):
    for y in range(3):
        client.add(["new", "old"], [0, 0], [y, y], time=T)
        client.add("named", {"a": 1, "b": 2}, y, weight=2)
        assert client.fit("old").n == y + 2
    assert not client.status()["healthy"] and len(client.streams("n*")) == 0
    times_out(client, client.flush, match="memory_limit.* 6 samples are unconfirmed")
    times_out(client, client.fit, "new")
    times_out(client, client.fits, "n*")
    client.drop("filler/*")
    assert client.samples("new")["y"].tolist() == [0, 1, 2]
    assert client.flush() == livefit.Receipt(added=9)
    assert client.samples("named")["weight"].tolist() == [2, 2, 2]


def test_an_add_only_client_logs_once_and_resends_by_itself(client, other, caplog):
    caplog.clear()
    for _ in range(3):
        client.add("new", 1.0, 1.0)
        client.streams()
    other.drop("filler/*")
    eventually(lambda: other.streams("new")["n"].sum() == 3)
    assert caplog.text.count("holds samples") == 1


def test_what_this_client_drops_or_deletes_does_not_come_back(client):
    client.add(["gone/1", "kept"], [0, 0], [0, 0])
    client.streams()
    client.add("gone/2", 0, 0)
    client.add("old", np.zeros(900), np.zeros(900), time=T + np.arange(900))
    client.delete("old", start=T, end=T + 800)
    client.drop("gone/*")
    client.drop("filler/*")
    client.flush()
    assert [(row["stream"], row["n"]) for row in client.streams()] == [("kept", 1), ("old", 101)]


def test_a_day_is_deleted_from_held_samples_in_the_streams_zone(client):
    client.configure("old", tz="+05:30", until_dropped=True)
    midnight = np.datetime64("2023-12-31T18:30:00")
    client.add("old", np.zeros(900), np.zeros(900), time=midnight + np.arange(-800, 100))
    client.delete("old", end="2024-01-01")
    client.drop("filler/*")
    client.flush()
    assert client.fit("old").n == 101


def test_held_samples_fill_the_buffer_but_a_drop_still_passes(client, monkeypatch):
    monkeypatch.setattr(limits, "CLIENT_BUFFER_BYTES", 1_000_000)
    x = np.arange(100_000.0)
    client.add("new", x[:1], x[:1])
    times_out(client, client.add, "new", x[1:], x[1:])
    client.drop("filler/*")
    assert client.flush().added == len(x) == client.fit("new").n


@pytest.mark.slow
def test_a_once_add_is_held_whole(client, other):
    client.add("new", [1, 2], [1, 2], once="job")
    times_out(client, client.flush)
    assert not client.status()["healthy"]
    other.drop("filler/*")
    assert client.flush().added == 2 == client.fit("new").n
