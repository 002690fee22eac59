"""A real Mosquitto on loopback."""

import getpass
import math
import os
import select
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from paho.mqtt import publish

from daemons import eventually, free_port


def program(name):
    if not (path := shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")):
        pytest.skip(f"{name} is not installed")
    return path


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true", log="all"):
        self.port, self._folder = free_port(), folder
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nlog_type {log}\nlog_type information\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )

    @property
    def log(self):
        return (self._folder / "mosquitto.log").read_text()

    def publish(self, topic, *payloads, retain=False, **options):
        messages = [(topic, payload, 1, retain) for payload in payloads]
        publish.multiple(messages, "127.0.0.1", self.port, **options)

    def flood(self, topic, payloads, per_second=math.inf):
        """QoS 1 from a bare socket, since a client library cannot publish fast enough."""
        name, began = len(topic).to_bytes(2) + topic.encode(), time.monotonic()
        with (
            socket.create_connection(("127.0.0.1", self.port)) as sender,
            sender.makefile("rb") as acks,
        ):
            sender.sendall(b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0")
            acks.read(4)
            for first in range(0, len(payloads), 20):
                time.sleep(max(began + first / per_second - time.monotonic(), 0))
                some = payloads[first : first + 20]
                bodies = (name + at.to_bytes(2) + each.encode() for at, each in enumerate(some, 1))
                sender.sendall(b"".join(bytes([0x32, len(body)]) + body for body in bodies))
                sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                acks.read(4 * len(some))

    def __enter__(self):
        command = [program("mosquitto"), "-c", self._folder / "mosquitto.conf"]
        with (self._folder / "mosquitto.log").open("w") as log:
            self._process = subprocess.Popen(command, stderr=log)
        eventually(lambda: "running" in self.log or self._process.poll() is not None)
        assert self._process.poll() is None, self.log
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()


@contextmanager
def old_broker(port):
    """The port of a front for a broker that refuses MQTT 5, as those made before 2019 do."""

    class Front(socketserver.BaseRequestHandler):
        def handle(self):
            if b"MQTT\x05" in (first := self.request.recv(1024)):
                return self.request.sendall(b"\x20\x02\x00\x01")
            with socket.create_connection(("127.0.0.1", port)) as back, suppress(OSError):
                back.sendall(first)
                other = {back: self.request, self.request: back}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Front) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
