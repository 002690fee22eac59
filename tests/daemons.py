"""Real daemon processes and commands, on loopback."""

import signal
import socket
import subprocess
import sys
import time

import msgpack
import zmq

import livefit

LIVEFIT = [sys.executable, "-m", "livefitd"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run(*args, **options):
    """Run the livefit command to its end."""
    command = [*LIVEFIT, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


class Daemon:
    def __init__(self, folder, *args, endpoint=None, **popen):
        self.data_dir, self.log_path = folder / "data", folder / "daemon.log"
        self.endpoint = endpoint or f"tcp://127.0.0.1:{free_port()}"
        self._args, self._popen = args, popen
        self.process = None

    @property
    def log(self):
        return self.log_path.read_text()

    def start(self):
        command = [*LIVEFIT, "serve", "--endpoint", self.endpoint, "--data-dir", self.data_dir]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen([*command, *self._args], stderr=log, **self._popen)
        eventually(lambda: "listening on" in self.log or self.process.poll() is not None, 200)
        assert self.process.poll() is None, self.log
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)

    def kill(self):
        self.stop(signal.SIGKILL)

    def client(self, **options):
        return livefit.Client(self.endpoint, **options)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Wire:
    """A bare socket, as a sensor in another language would use."""

    def __init__(self, endpoint, kind=zmq.DEALER):
        self.socket = zmq.Context.instance().socket(kind)
        self.socket.linger, self.socket.rcvtimeo = 0, 30_000
        self.socket.connect(endpoint)

    def send(self, request):
        self.socket.send(request if isinstance(request, bytes) else msgpack.packb(request))

    def ask(self, request):
        self.send(request)
        return msgpack.unpackb(self.socket.recv())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


def whole_state(client):
    """Every stream's state, byte for byte: an export without the number of the last change."""
    content = msgpack.unpackb(client.export()[len(b"livefit") + 5 :])
    del content["revisions"]
    return content
