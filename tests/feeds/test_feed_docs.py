"""Runs the recipes of docs/feeds.md and live.md as they are written, on ports of its own."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from brokers import Mosquitto
from feeding import Live, count

from daemons import eventually, free_port

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join((DOCS / name).read_text() + "## end\n" for name in ("feeds.md", "live.md"))
RECIPES = dict(re.findall(r"^### (.+)\n((?:(?!^##).*\n)+)", PAGE, re.MULTILINE))
HTTP = "InfluxDB's API and HTTP"
LIVE = (HTTP, "MQTT", "ZeroMQ")


def chunks(recipe):
    return dict(re.findall(r"^```(.+?)\n(.*?)^```", recipe, re.MULTILINE | re.DOTALL))


def shell(script, client, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "LIVEFIT_ENDPOINT": client.endpoint}
    return subprocess.check_output(
        ["sh", "-ec", script], cwd=folder, env=env, text=True, timeout=60
    )


@pytest.mark.parametrize("title", [title for title in RECIPES if title not in LIVE])
@pytest.mark.slow
def test_recipe(feed, tmp_path, title):
    parts = chunks(RECIPES[title])
    script, expected = parts.pop("sh"), parts.pop("text output")
    for label, content in parts.items():
        (tmp_path / label.split()[1]).write_text(content)
    assert expected in shell(script, feed.client, tmp_path)


def run_live(recipe, ready, stream, client, folder):
    parts = chunks(recipe)
    with Live(client, folder, *shlex.split(parts["sh live"])[2:]) as live:
        live.logs(ready)
        shell(parts["sh"], client, folder)
        eventually(lambda: count(client, stream))
        return live.stop()


def test_zeromq_recipe(feed, tmp_path):
    recipe = RECIPES["ZeroMQ"].replace("5556", str(free_port()))
    assert run_live(recipe, "listening", "rig/a", feed.client, tmp_path)["added"] == 1


@pytest.mark.integration
def test_http_recipe(feed, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    recipe = RECIPES[HTTP].replace("8086", str(free_port()))
    assert run_live(recipe, "listening", "cellar/temp", feed.client, tmp_path)["added"] == 3


@pytest.mark.integration
def test_mqtt_recipe(feed, tmp_path):
    with Mosquitto(tmp_path) as broker:
        recipe = RECIPES["MQTT"].replace("1883", str(broker.port))
        assert run_live(recipe, "subscribed", "temp/attic", feed.client, tmp_path)["added"] == 1
