"""Runs `livefit predict` for the tests, in this process or as a live one."""

import csv
import io
import json
import signal

import numpy as np
from click.testing import CliRunner
from feeding import Live

from livefitd.cli.main import main

ADDED = ("predicted", "low", "high")


def add_line(client, stream, slope=2.0, count=50):
    """y is about `slope` × raw + 1."""
    random = np.random.default_rng(0)
    raw = random.uniform(0, 10, count)
    client.add(stream, {"raw": raw}, slope * raw + 1 + random.normal(0, 0.01, count))
    client.flush()
    return client.fit(stream)


class Predict:
    """Applies the frozen fit of the stream `s`, unless `fit` names another."""

    def __init__(self, feed):
        self.feed, self.client, self.path = feed, feed.client, feed.path.with_name("fit.json")
        self.freeze(add_line(self.client, "s"))

    def freeze(self, fit):
        self.fit = fit
        self.path.write_text(fit.to_json())

    def run(self, content, *args, fit=None, source=None, stdin=None, code=0):
        if content is not None:
            self.feed.write(content)
        source = source or (self.feed.path if stdin is None else "-")
        command = ["predict", fit or self.path, source, "--endpoint", self.client.endpoint, *args]
        result = CliRunner().invoke(main, list(map(str, command)), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def __call__(self, *args, **options):
        lines = self.run(*args, **options).stdout.split("\n")[:-1]
        return [json.loads(line, parse_constant=int) for line in lines]  # which refuses NaN

    def table(self, *args, **options):
        return list(csv.reader(io.StringIO(self.run(*args, "--csv", **options).stdout)))


def own(rows):
    return [{name: cell for name, cell in row.items() if name not in ADDED} for row in rows]


def rounded(rows, name="predicted"):
    return [row[name] and round(row[name]) for row in rows]


class LivePredict(Live):
    command = "predict"

    def read(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, line):
        self.write(line + "\n")
        return self.read()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(30) == 0, self.log
