"""Peers that do not read, and more of them than there are files."""

import os
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq

from daemons import Daemon, Wire, eventually, free_port
from livefitd.server import unread
from livefitd.server.listener import Listener

LARGE = {"op": "samples", "stream": "large"}  # its reply is 480 kB


@pytest.fixture
def stocked(client, monkeypatch):
    monkeypatch.setattr(unread, "PEER_BYTES", 2 << 20)
    client.configure("large", keep=20_000)
    client.add("large", np.arange(20_000), np.arange(20_000))
    client.flush()
    return client


class Sluggard(Wire):
    """Its ZeroMQ takes in no more than it is asked for."""

    def __init__(self, endpoint):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger, self.socket.rcvtimeo, self.socket.rcvhwm = 0, 30_000, 1
        self.socket.connect(endpoint)

    def count_replies(self):
        """Those that were queued: they come before the first answer to a new question."""
        count = 0
        while True:
            self.send({"op": "settings", "streams": [], "id": "last"})
            if self.socket.poll(100):
                if msgpack.unpackb(self.socket.recv()).get("id") == "last":
                    return count
                count += 1


def ask_unread(client, peer, request, count):
    """Returns once the daemon has served them all, and a sample that was sent after them."""
    name = f"after {id(peer)}"
    for _ in range(count):
        peer.send(request)
    peer.send({"op": "add", "stream": name, "y": 1, "reply": False})
    eventually(lambda: len(client.streams(name)))


@pytest.mark.parametrize("ends_the_wait", ["PATIENCE_SECONDS", "HELD_BYTES"])
@pytest.mark.parametrize(("rows", "count"), [(20_000, 40), (1000, 800)])
def test_a_peer_that_stops_reading_loses_replies_but_no_samples(
    stocked, monkeypatch, ends_the_wait, rows, count
):
    monkeypatch.setattr(unread, "PATIENCE_SECONDS", 1000)
    monkeypatch.setattr(unread, ends_the_wait, 0.05)
    with Sluggard(stocked.endpoint) as peer:
        ask_unread(stocked, peer, LARGE | {"last": rows}, count)
        dropped = stocked.status()["dropped_replies"]
        assert dropped > 0.75 * count
        assert peer.count_replies() == count - dropped


def test_a_slow_peer_gets_every_reply_in_order(stocked, monkeypatch):
    monkeypatch.setattr(unread, "PATIENCE_SECONDS", 1000)
    with Sluggard(stocked.endpoint) as peer:
        before = stocked.status()["requests"]
        for number in range(60):
            peer.send(LARGE | {"id": number})
        assert peer.socket.poll(30_000)
        for _ in range(20):
            status = stocked.status()
        assert status["requests"] - before < 40  # most of the peer's are held
        assert [msgpack.unpackb(peer.socket.recv())["id"] for _ in range(60)] == list(range(60))
    assert stocked.status()["dropped_replies"] == 0


def test_many_such_peers_share_a_bound_and_free_it_by_leaving(stocked, monkeypatch):
    monkeypatch.setattr(unread, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(unread, "PEER_BYTES", 100 << 20)
    monkeypatch.setattr(unread, "SHARED_BYTES", 2 << 20)
    with Wire(stocked.endpoint) as wire:
        with ExitStack() as peers:
            for _ in range(20):
                ask_unread(stocked, peers.enter_context(Sluggard(stocked.endpoint)), LARGE, 10)
            # Five replies fill the shared room. A peer then has one queued, and takes in three.
            assert stocked.status()["dropped_replies"] >= 200 - 5 - 20 * 4
            assert "columns" in wire.ask(LARGE)
            monkeypatch.setattr(unread, "TOTAL_BYTES", 1 << 20)
            wire.send(LARGE)
            assert "status" in wire.ask({"op": "status"})  # the large reply before it was dropped
        eventually(lambda: wire.send(LARGE) or wire.socket.poll(100))


@pytest.mark.slow
def test_a_large_reply_still_arrives_while_python_exits():
    script = """
import atexit, contextlib
atexit.register((stack := contextlib.ExitStack()).close)
import livefitd
client = stack.enter_context(livefitd.embedded())
client.configure("large", keep=20_000)
client.add("large", range(20_000), range(20_000))
stack.callback(lambda: print(len(client.samples("large"))))
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=200) == b"20000\n"


def is_idle(pid):
    """Whether every thread is seen asleep. One that spins never is, however busy the machine."""
    threads = Path(f"/proc/{pid}/task").glob("*/stat")
    return all(each.read_text().rpartition(") ")[2][0] == "S" for each in threads)


@pytest.mark.parametrize("scheme", ["tcp", "ipc"])
@pytest.mark.slow
def test_at_the_open_file_limit_new_clients_wait_and_the_others_go_on(tmp_path, scheme):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 100))

    if scheme == "tcp":
        family, address = socket.AF_INET, ("127.0.0.1", free_port())
        endpoint = "tcp://{}:{}".format(*address)
    else:
        family, address = socket.AF_UNIX, f"{tmp_path}/socket"
        endpoint = f"ipc://{address}"
    daemon = Daemon(tmp_path, endpoint=endpoint, preexec_fn=few_files)
    with daemon, daemon.client() as client:
        pid = client.status()["pid"]
        assert resource.prlimit(pid, resource.RLIMIT_NOFILE) == (100, 100)
        for flood in (1, 2):
            with ExitStack() as crowd:
                for _ in range(150):
                    crowd.enter_context(socket.socket(family)).connect(address)
                late = Wire(daemon.endpoint)
                late.send({"op": "add", "stream": "late", "y": 1})
                eventually(lambda: "limit of 100 open files" in daemon.log)
                eventually(lambda: is_idle(pid))
                assert len(os.listdir(f"/proc/{pid}/fd")) < 95
                client.add("early", y=1)
                assert client.flush().added == 1
            with late:
                assert msgpack.unpackb(late.socket.recv())["ok"]
            assert client.fit("late").n == flood
        assert daemon.log.count("open files") == 1


def test_the_listener_names_the_problem_while_it_lasts(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    listener = Listener(f"ipc://{tmp_path}/socket", None)
    try:
        with socket.socket(socket.AF_UNIX) as peer:
            assert not listener.problem
            resource.setrlimit(resource.RLIMIT_NOFILE, (16, limits[1]))
            try:
                peer.connect(f"{tmp_path}/socket")
                eventually(lambda: "open files" in listener.problem)
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, limits)
            eventually(lambda: not listener.problem)
            assert peer.recv(1)
    finally:
        listener.close()
