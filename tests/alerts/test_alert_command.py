"""`livefit alert` as a process, with real daemons, webhooks and brokers."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path
from unittest import mock

import pytest
from alerting import Notifier, Tank, Webhook
from paho.mqtt import client as paho

from daemons import LIVEFIT, Daemon, eventually, free_port, run
from feeds.brokers import Mosquitto, program
from livefit import Timeout
from livefitd.alerts.notifier import _Lookout
from livefitd.alerts.policy import Policy

SECRET = "hunter2hunter2"
CONFIG = Path(__file__).parents[2] / "config"


@contextlib.contextmanager
def subscribed(broker):
    received, ready, client = [], [], paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: received.append(message.payload.decode())
    client.on_subscribe = lambda *_: ready.append(True)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("alerts", qos=1)
    client.loop_start()
    eventually(lambda: ready)
    yield received
    client.disconnect()


@pytest.mark.integration
def test_a_leak_is_told_once_and_so_is_its_refill_across_kills(tmp_path):
    with (
        Daemon(tmp_path) as daemon,
        daemon.client() as client,
        Webhook() as hook,
        Mosquitto(tmp_path) as broker,
        subscribed(broker) as published,
    ):
        client.configure("*", floor=10, unit="L")
        tank, mqtt = Tank(client), f"mqtt://127.0.0.1:{broker.port}/alerts"
        tank.fill()
        with Notifier(tmp_path, daemon.endpoint, "--to", hook.url, "--to", mqtt) as notifier:
            tank.leak()
            eventually(lambda: hook.messages and published)
            daemon.kill()
            daemon.start()
            notifier.stop(signal.SIGKILL)
            notifier.start()
            for _ in range(10):
                tank.read(90)
                time.sleep(0.06)
            eventually(lambda: len(hook.messages) > 1 and len(published) > 1)
            assert notifier.stop() == 0
    assert notifier.told == [("tank", "critical"), ("tank", "ok")]
    assert hook.titles == ["tank is critical", "tank is ok"]
    assert published == [message["message"] for message in hook.messages]
    assert "floor of 10 L" in published[0]


@pytest.mark.integration
def test_a_broker_that_refuses_the_password_has_not_taken_the_message(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous false") as broker:
        result = run("alert", "--test", "--to", f"mqtt://me:{SECRET}@127.0.0.1:{broker.port}/a")
    assert result.returncode == 1 and "refused the user or password" in result.stderr
    assert SECRET not in result.stderr


@pytest.mark.slow
def test_what_a_url_missed_arrives_in_order_after_a_kill(client, tmp_path):
    client.configure("*", floor=10)
    tank = Tank(client)
    tank.fill()
    with Webhook() as good, Webhook(503) as dead, Webhook() as slow:
        slow.answering.clear()
        urls = [f"json://me:{SECRET}@{each.address}/{SECRET}" for each in (slow, dead, good)]
        (tmp_path / "urls").write_text("# on call\n\n" + "\n".join(urls))
        with Notifier(tmp_path, client.endpoint, "--to-file", tmp_path / "urls") as notifier:
            tank.leak()
            eventually(lambda: good.messages)
            tank.fill()
            eventually(lambda: len(good.messages) == 2 and dead.attempts > 2)
            assert "already running" in run(*notifier.arguments).stderr
            notifier.stop(signal.SIGKILL)
            tank.leak()
            dead.status = 200
            notifier.start()
            eventually(lambda: len(good.messages) == len(dead.messages) == 3)
            assert notifier.stop() == 0 and not slow.messages
    assert good.titles == dead.titles == ["tank is critical", "tank is ok", "tank is critical"]
    assert [state for _, state in notifier.told] == ["critical", "ok", "critical"]
    assert "URL 2 (json://…): it answered with status 503" in notifier.log
    assert SECRET not in notifier.log
    assert not any(SECRET.encode() in each.read_bytes() for each in notifier.state_dir.iterdir())


def test_a_digest_an_unhealthy_daemon_and_removed_limits(client, tmp_path):
    names = [f"tank/{at}" for at in range(200)]
    for _ in range(5):
        client.add(names, y=[5.0] * 200)
    client.flush()
    with Webhook() as hook:
        environment = os.environ | {"LIVEFIT_ALERT_URLS": hook.url}
        with Notifier(tmp_path, client.endpoint, "tank/*", env=environment) as notifier:
            assert "has limits yet" in notifier.log
            for count, floor in enumerate([10, None], 1):
                client.configure("tank/*", floor=floor)
                eventually(lambda count=count: len(hook.messages) == count)
            client.add(names, y=[5.0] * 200, time=time.time() + 7200)
            eventually(lambda: len(hook.messages) == 3)
            assert notifier.stop() == 0
    assert hook.titles == ["200 critical", "200 ok", "the daemon is critical"]
    assert all(f"{name} is critical" in hook.messages[0]["message"] for name in names)
    assert sorted(notifier.told[:200]) == [(name, "critical") for name in sorted(names)]
    assert len(notifier.lines) == 401 and "clock" in notifier.lines[-1]["reason"]


def test_a_daemon_that_cannot_check_counts_as_away(client, monkeypatch):
    monkeypatch.setattr("livefitd.alerts.policy.GRACE_SECONDS", 0)
    lookout = _Lookout(client, "*", Policy(600, {}))
    with monkeypatch.context() as patch:
        patch.setattr(client, "check", mock.Mock(side_effect=Timeout("too slow")))
        assert [change.state for change in lookout.look(True)] == ["critical"]
        assert not lookout.look(False)  # it still gives its status, which is no recovery
    assert [change.state for change in lookout.look(False)] == ["ok"]


@pytest.mark.slow
def test_a_full_disk_does_not_silence_it(client, tmp_path):
    client.configure("*", floor=10)
    with Webhook() as hook, Notifier(tmp_path, client.endpoint, "--to", hook.url) as notifier:
        resource.prlimit(notifier.process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
        Tank(client).leak()
        eventually(lambda: hook.messages)
        assert notifier.stop() == 0
    assert hook.titles == ["tank is critical"] and "cannot write" in notifier.log


@pytest.mark.slow
def test_patterns_do_not_share_state_and_a_closed_pipe_ends_it(client, tmp_path):
    client.configure("*", floor=10)
    Tank(client).leak()
    for count, pattern in enumerate(["*", "t*"], 1):
        with Notifier(tmp_path, client.endpoint, pattern) as notifier:
            eventually(lambda count=count: len(notifier.lines) == count)
    reader, writer = os.pipe()
    os.close(reader)
    arguments = Notifier(tmp_path, client.endpoint, "ta*").arguments
    ended = subprocess.run([*LIVEFIT, *arguments], stdout=writer, stderr=-1, timeout=60)
    os.close(writer)
    assert b"Traceback" not in ended.stderr


def test_a_trial_says_which_urls_took_it():
    with Webhook() as hook:
        assert run("alert", "--test", "--to", hook.url).returncode == 0
        closed = f"json://me:{SECRET}@127.0.0.1:{free_port()}/{SECRET}"
        result = run("alert", "--test", "--to", closed, "--to", hook.url)
    assert result.returncode == 1 and hook.titles == ["a test"] * 2
    assert "URL 1 (json://…): the connection was refused" in result.stderr
    assert "URL 2 (json://…) took" in result.stderr and SECRET not in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--to", f"jsno://{SECRET}@127.0.0.1"], "URL 1 (jsno://…) is not"),
        (["--to", SECRET], "URL 1 is not"),
        (["--to", f"mqtt://me:{SECRET}@127.0.0.1"], "mqtt://HOST/TOPIC"),
        (["--to-file", f"json://{SECRET}@127.0.0.1"], "cannot read --to-file"),
        (["--to-file", os.devnull], "holds no URL"),
        ([f"json://{SECRET}@127.0.0.1"], "--to before each URL"),
        (["*", f"json://{SECRET}@127.0.0.1"], "--to before each URL"),
        (["--every", "0"], "--every"),
        (["--test"], "--test needs"),
    ],
)
def test_a_mistake_is_refused_at_the_start(arguments, cause, tmp_path):
    result = run(*Notifier(tmp_path, f"ipc://{tmp_path}/none").arguments, *arguments)
    assert result.returncode == 2 and cause in result.stderr and SECRET not in result.stderr


def test_every_unit_is_sandboxed_like_the_daemons():
    def sandbox(path):
        lines = path.read_text().partition("CapabilityBoundingSet")[2].splitlines()
        return [line for line in lines if not line.startswith("#")]

    units = list(CONFIG.glob("livefit-*.service"))
    assert len(units) == 3
    assert all(sandbox(unit) == sandbox(CONFIG / "livefit.service") != [] for unit in units)


@pytest.mark.integration
def test_systemd_accepts_the_units(tmp_path):
    for unit in CONFIG.glob("*.service"):
        text = unit.read_text().replace("/opt/livefit/bin/livefit", shutil.which("true"))
        (tmp_path / unit.name).write_text(text)
    command = [program("systemd-analyze"), "verify", *tmp_path.iterdir()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "livefit" not in result.stderr, result.stderr
