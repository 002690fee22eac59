"""Runs `livefit feed` for the tests, in this process or as a live one."""

import json
import os
import signal
import subprocess

from click.testing import CliRunner

from daemons import LIVEFIT, eventually
from livefit import UnknownStream
from livefitd.cli.main import main

XY = ("--x", "x", "--y", "y")
TREND = ("--time", "t", "--y", "y")


class Feed:
    """Feeds files of a folder to the stream `s`, unless the arguments name another."""

    def __init__(self, client, folder):
        self.client, self.path = client, folder / "log.csv"

    def write(self, content):
        self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        # Old enough that a last line with no newline is not waited for.
        os.utime(self.path, (0, 0))

    def run(self, content, *args, stdin=None):
        if content is not None:
            self.write(content)
        source = self.path if stdin is None else "-"
        command = ["feed", source, "--endpoint", self.client.endpoint, "--stream", "s", *args]
        return CliRunner().invoke(main, list(map(str, command)), stdin, catch_exceptions=False)

    def __call__(self, content, *args, **options):
        result = self.run(content, *args, "--json", **options)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def refusal(self, content, *args, code=1, **options):
        result = self.run(content, *args, **options)
        assert result.exit_code == code, result.output
        return result.stderr

    def column(self, name, stream="s"):
        return self.client.samples(stream)[name].tolist()

    def points(self, x="x"):
        return list(zip(self.column(x), self.column("y"), strict=True))


def skips(summary):
    return {reason: found["lines"] for reason, found in summary["skips"].items()}


def count(client, stream):
    try:
        return client.fit(stream).n
    except UnknownStream:
        return 0


class Live:
    """A feed in a process of its own."""

    command = "feed"

    def __init__(self, client, folder, *args, **popen):
        self._log = folder / f"{self.command}.log"
        command = [*LIVEFIT, self.command, *map(str, args), "--endpoint", client.endpoint, "--json"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, **popen
            )

    @property
    def log(self):
        return self._log.read_text()

    def logs(self, text):
        eventually(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log

    def write(self, text):
        self.process.stdin.write(text.encode())
        self.process.stdin.flush()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        output = self.process.stdout.read()
        assert self.process.wait(30) == 0, self.log
        return json.loads(output)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.kill()
        self.process.__exit__(*failure)
