"""Binding an ipc:// path takes it from nobody."""

import socket
import tempfile
from pathlib import Path

import pytest
import zmq
from feeding import XY

from livefit import Refused
from livefitd.feeds.sources.sockets import attached
from livefitd.server.listener import claim


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # shorter than tmp_path, as a socket's must be
        yield Path(folder) / "s"


@pytest.fixture
def pull():
    with zmq.Context() as context, context.socket(zmq.PULL) as pull:
        yield pull


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_live_socket_is_refused_by_both_commands(predict, path, kind):
    with socket.socket(socket.AF_UNIX, kind) as live:
        live.bind(str(path))
        if kind == socket.SOCK_STREAM:
            live.listen()
        before, url = path.stat().st_ino, f"ipc://{path}"
        assert "in use" in predict.run("raw\n1\n", "--to", url, "--to-bind", code=1).stderr
        predict.feed.path = url
        assert "in use" in predict.feed.refusal(None, *XY, "--pull", "--bind")
        assert path.stat().st_ino == before


def test_a_daemon_that_is_still_starting_keeps_its_path(pull, path):
    url = f"ipc://{path}"
    refused = pytest.raises(Refused, match="in use by the daemon")
    with claim(url, False), refused, attached(pull, url, bind=True):
        pass


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("gone")])
def test_what_is_no_socket_is_left_alone(pull, path, make):
    make(path)
    with pytest.raises(Refused, match="not a socket"), attached(pull, f"ipc://{path}", bind=True):
        pass
    assert list(path.parent.iterdir()) == [path]


def test_a_stale_socket_is_replaced(pull, path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    with attached(pull, f"ipc://{path}", bind=True), socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(path))
