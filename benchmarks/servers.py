"""The peers' servers, started on loopback. Each gives None where its program is not installed."""

import glob
import multiprocessing
import os
import shutil
import subprocess
from contextlib import contextmanager

import psycopg
import valkey
import zmq

from daemons import eventually, free_port
from harness import scratch_folder


@contextmanager
def _process(command, **options):
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def _once_up(connect, error):
    def attempt():
        try:
            return connect()
        except error:
            return None

    return eventually(attempt)


@contextmanager
def valkey_server():
    """With no persistence, which favours it. Redis stands in if there is no Valkey."""
    if not (program := shutil.which("valkey-server") or shutil.which("redis-server")):
        yield None
        return
    port = free_port()
    with _process([program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]):
        connection = valkey.Valkey("127.0.0.1", port)
        _once_up(connection.ping, valkey.ConnectionError)
        yield connection


@contextmanager
def postgres_server():
    initdb = shutil.which("initdb") or max(
        glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=""
    )
    if not initdb:
        yield None
        return
    port, user = free_port(), {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses root
    with scratch_folder() as folder:
        if user:
            shutil.chown(folder, "nobody")
        subprocess.run(
            [initdb, "-D", folder, "-U", "bench", "-A", "trust"],
            check=True,
            capture_output=True,
            cwd="/",
            **user,
        )
        server = [os.path.join(os.path.dirname(initdb), "postgres"), "-D", folder]
        with _process([*server, "-h", "127.0.0.1", "-p", str(port), "-k", ""], cwd="/", **user):
            address = f"host=127.0.0.1 port={port} user=bench dbname=postgres"
            with _once_up(
                lambda: psycopg.connect(address, autocommit=True), psycopg.OperationalError
            ) as connection:
                yield connection


def _serve_bare(endpoint):
    router = zmq.Context().socket(zmq.ROUTER)
    router.bind(endpoint)
    while True:
        peer, body = router.recv(), router.recv()
        if body[:1] == b"?":
            router.send(peer, zmq.SNDMORE)
            router.send(body)


@contextmanager
def bare_pyzmq():
    """A socket to a process that only receives, and echoes a message that starts with "?"."""
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    process = multiprocessing.get_context("spawn").Process(
        target=_serve_bare, args=(endpoint,), daemon=True
    )
    process.start()
    try:
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.linger = 0
            socket.connect(endpoint)
            yield socket
    finally:
        process.kill()
