"""What the tests of views share."""

import http.client
import json
import shutil
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

import livefit
from livefitd.cli.main import main
from livefitd.server.config import Config
from livefitd.server.loop import Server

ALERTS = Path(__file__).parents[1] / "config" / "alerts.yml"
ODD_NAME = '<img src=x onerror=alert(1)>[bold]$\\frac$|"&#?\n\x1b[31m'


def command(client, *arguments):
    return CliRunner().invoke(main, [*map(str, arguments), "--endpoint", client.endpoint])


def get(url, path, method="GET", headers=None, **query):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, f"{path}?{urlencode(query, doseq=True)}", headers=headers or {})
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def get_json(url, path, **query):
    return json.loads(get(url, path, **query).text)


def scrape(url):
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(get(url, "/metrics").text)
        for sample in family.samples
    }


def add_hourly(client, stream, levels, hours_ago=0):
    """A trend whose last level was read `hours_ago`."""
    ages = np.arange(len(levels))[::-1] + hours_ago
    client.add(stream, y=levels, time=round(time.time()) - 3600 * ages)
    client.flush()


def add_ramps(client, stream, *ramps, hours_ago=0):
    """Like `add_hourly` for each list of levels in turn, with readings enough for a forecast."""
    levels = np.concatenate([np.linspace(each[0], each[-1], 12 * len(each) - 11) for each in ramps])
    ages = 300 * np.arange(len(levels))[::-1] + 3600 * hours_ago
    client.add(stream, y=levels, time=round(time.time()) - ages)
    client.flush()


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@contextmanager
def daemon_at(endpoint, folder):
    """A daemon that can be stopped and started again at one address, without a new process."""
    server = Server(Config(endpoint, folder))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        with livefit.Client(endpoint) as client:
            yield client
    finally:
        server.stop()
        thread.join()
