"""A notifier process, and a webhook on loopback."""

import json
import signal
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from daemons import LIVEFIT, eventually


class Webhook:
    def __init__(self, status=200):
        self.status, self.messages, self.attempts = status, [], 0
        self.answering = threading.Event()
        self.answering.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = hook.status
                hook.attempts += 1
                hook.answering.wait(60)
                if status == 200:
                    hook.messages.append(message)
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"json://{self.address}/hook"

    @property
    def titles(self):
        return [message["title"].removeprefix("livefit: ") for message in self.messages]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()


class Notifier:
    """Its output adds up over restarts."""

    def __init__(self, folder, endpoint, *arguments, every="0.05s", **popen):
        self.state_dir, self._folder, self._popen = folder / "state", folder, popen
        self.arguments = ["alert", *arguments, "--every", every, "--endpoint", endpoint]
        self.arguments += ["--state-dir", self.state_dir]

    @property
    def log(self):
        return (self._folder / "alert.log").read_text()

    @property
    def lines(self):
        return list(map(json.loads, (self._folder / "alert.out").read_text().split("\n")[:-1]))

    @property
    def told(self):
        return [(line["stream"], line["state"]) for line in self.lines]

    def start(self):
        """Returns once it has looked."""
        with (self._folder / "alert.out").open("a") as out:
            with (self._folder / "alert.log").open("a") as log:
                before, command = self.log, [*LIVEFIT, *self.arguments]
                self.process = subprocess.Popen(command, stdout=out, stderr=log, **self._popen)
            eventually(lambda: self.log != before)
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)


class Tank:
    """A reading a minute, which began a day ago."""

    def __init__(self, client, name="tank"):
        self._client, self._name, self._time = client, name, time.time() - 86_400
        self._rng = np.random.default_rng(0)

    def read(self, *levels):
        times = self._time + 60 * np.arange(1, len(levels) + 1)
        self._time = times[-1]
        self._client.add(self._name, y=levels + self._rng.normal(0, 0.1, len(levels)), time=times)
        self._client.flush()

    def fill(self):
        self.read(*[90] * 60)

    def leak(self):
        self.read(*np.linspace(90, 2, 60))
