import os
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from brokers import Mosquitto, old_broker, program
from feeding import Live, count, skips

from daemons import Daemon, eventually
from livefitd.feeds.broker import parse_broker
from livefitd.feeds.sources.mqtt import Subscription
from livefitd.feeds.sources.pace import Pace

pytestmark = pytest.mark.integration

VALUE = ("--stream", "{topic}", "--y", "value")


def test_json_bare_numbers_and_retained_messages(feed, tmp_path):
    with Mosquitto(tmp_path) as broker:
        broker.publish("home/a", "99", retain=True)
        with Live(feed.client, tmp_path, f"mqtt://127.0.0.1:{broker.port}/home/#", *VALUE) as live:
            live.logs("(retained)")
            broker.publish("home/a", "1.5", "unavailable", b"\xff\x00", '{"value": 2.5}')
            broker.publish("home/b", "3", retain=True)
            eventually(lambda: count(feed.client, "home/b"))
            summary = live.stop()
    assert feed.column("y", "home/a") == [1.5, 2.5]
    assert skips(summary) == {"retained": [1], "missing": [3], "malformed": [4]}


def test_a_restart_gets_what_it_missed_and_no_retained_message_twice(feed, tmp_path):
    with Mosquitto(tmp_path) as broker:
        args = [f"mqtt://127.0.0.1:{broker.port}/a", *VALUE, "--time", "t"]
        broker.publish("a", '{"t": 1700000000, "value": 1}', retain=True)
        with Live(feed.client, tmp_path, *args) as live:
            eventually(lambda: count(feed.client, "a"))
            live.stop()
        broker.publish("a", *(f'{{"t": {1700000000 + y}, "value": {y}}}' for y in range(2, 100)))
        with Live(feed.client, tmp_path, *args) as live:
            live.logs("(retained)")
            eventually(lambda: count(feed.client, "a") >= 99)
            live.stop()
    assert feed.column("y", "a") == list(range(1, 100))


def test_a_message_is_acknowledged_only_after_the_commit(tmp_path):
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path) as daemon, daemon.client() as client:
        args = [f"mqtt://127.0.0.1:{broker.port}/a", *VALUE, "--timeout", "1", "--time", "t"]
        with Live(client, tmp_path, *args) as live:
            live.logs("subscribed")
            daemon.stop(signal.SIGKILL)
            broker.publish("a", '{"t": 1700000000, "value": 1}')
            live.logs("still trying")
            assert "Received PUBACK" not in broker.log
        daemon.start()
        with Live(client, tmp_path, *args):
            eventually(lambda: "Received PUBACK" in broker.log)
            assert client.fit("a").n == 1


def test_a_feed_outlasts_its_broker(feed, tmp_path):
    broker = Mosquitto(tmp_path)
    with ExitStack() as later:
        with broker:
            url = f"mqtt://127.0.0.1:{broker.port}/a"
            live = later.enter_context(Live(feed.client, tmp_path, url, *VALUE))
            live.logs("subscribed")
        with broker:
            eventually(lambda: live.log.count("subscribed") == 2)
            broker.publish("a", "1")
            eventually(lambda: count(feed.client, "a"))
            assert live.stop()["added"] == 1


def test_a_message_that_comes_again_after_a_reconnection_counts_once(tmp_path):
    got, stop = [], threading.Event()
    with Mosquitto(tmp_path) as broker:
        address = parse_broker(f"mqtt://127.0.0.1:{broker.port}/a", None, None, None)
        subscription = Subscription(address, "session", timed=False)
        batches = subscription.receive(stop, Pace(lambda: False, lambda: None, lambda: None))
        with ThreadPoolExecutor() as pool:
            pool.submit(lambda: [got.extend(each.record for each in some) for some in batches])
            try:
                eventually(lambda: "Sending SUBACK" in broker.log)
                broker.publish("a", "1")
                eventually(lambda: got)
                subscription._client.socket().shutdown(socket.SHUT_RDWR)
                eventually(lambda: broker.log.count("Sending SUBACK") == 2)
                broker.publish("a", "2")
                eventually(lambda: 2 in got)
            finally:
                stop.set()
        assert got == [1, 2] and "Sending PUBLISH to session (d1" in broker.log


def test_credentials_and_tls(feed, tmp_path):
    cert, key, users = (tmp_path / name for name in ("cert.pem", "key.pem", "users"))
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-keyout", key, "-out", cert], check=True)
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", users, "ann", "s/cret"], check=True)
    with Mosquitto(tmp_path, f"certfile {cert}\nkeyfile {key}\npassword_file {users}") as broker:
        place, trust = f"127.0.0.1:{broker.port}/a", ["--tls-ca", cert]
        for source, args, cause in [
            (f"mqtts://ann:s%2Fcret@{place}", [], "certificate verify failed"),
            (f"mqtts://ann:wr0ng@{place}", trust, "Not authorized"),
            (f"mqtt://ann:s%2Fcret@{place}", [], "mqtts://"),
        ]:
            feed.path = source
            message = feed.refusal(None, *VALUE, *args)
            assert cause in message and "cret" not in message and "wr0ng" not in message
        env = {**os.environ, "LIVEFIT_MQTT_PASSWORD": "s/cret"}
        with Live(feed.client, tmp_path, f"mqtts://ann@{place}", *VALUE, *trust, env=env) as live:
            live.logs("subscribed")
            auth = {"username": "ann", "password": "s/cret"}
            broker.publish("a", "1", auth=auth, tls={"ca_certs": str(cert)})
            eventually(lambda: count(feed.client, "a"))
            assert live.stop()["added"] == 1


def test_a_flood_far_beyond_the_brokers_queue_loses_nothing(feed, tmp_path):
    with Mosquitto(tmp_path, log="error") as broker:
        url = f"mqtt://127.0.0.1:{broker.port}/a"
        with Live(feed.client, tmp_path, url, *VALUE, "--x", "x", "--keep", "all") as live:
            live.logs("subscribed")
            broker.flood("a", [f'{{"x": {at}, "value": 1}}' for at in range(30_000)])
            eventually(lambda: count(feed.client, "a") >= 30_000)
            assert live.stop()["skipped"] == 0
    assert feed.column("x", "a") == list(range(30_000))


@pytest.mark.parametrize("version", [5, 3])
@pytest.mark.parametrize("absence", [signal.SIGTERM, signal.SIGSTOP], ids=["ended", "frozen"])
def test_messages_that_waited_get_no_made_up_time(feed, tmp_path, version, absence):
    with Mosquitto(tmp_path) as broker, ExitStack() as stack:
        port = broker.port if version == 5 else stack.enter_context(old_broker(broker.port))
        args = feed.client, tmp_path, f"mqtt://127.0.0.1:{port}/a", *VALUE
        live = stack.enter_context(Live(*args))
        live.logs("subscribed")
        broker.publish("a", "1")
        eventually(lambda: count(feed.client, "a"))
        live.stop() if absence == signal.SIGTERM else live.process.send_signal(absence)
        broker.publish("a", *["99"] * 130)
        if absence == signal.SIGTERM:
            live = stack.enter_context(Live(*args))
        else:
            time.sleep(2.2)
            live.process.send_signal(signal.SIGCONT)
        eventually(lambda: broker.log.count("Received PUBACK from livefit") >= 131)
        eventually(lambda: broker.publish("a", "2") or count(feed.client, "a") > 1)
        summary = live.stop()
        assert (f"(p{version if version == 5 else 2}, c0") in broker.log
    assert summary["skips"]["queued"]["count"] >= 130
    assert set(feed.column("y", "a")) == {1, 2}


def test_messages_that_waited_are_kept_if_they_have_a_time_or_need_none(feed, tmp_path):
    with Mosquitto(tmp_path) as broker:
        url = f"mqtt://127.0.0.1:{broker.port}/"
        for topic, args, payloads in [
            ("line", ("--y", "v"), ["m v=1 1700000000000000000\nm v=2 1700000001000000000"]),
            ("pair", ("--y", "v", "--x", "x"), ['{"x": 1, "v": 1}', "m x=2,v=2"]),
        ]:
            command = feed.client, tmp_path, url + topic, "--stream", "{topic}", *args
            with Live(*command) as live:
                live.logs("subscribed")
                live.stop()
            broker.publish(topic, *payloads)
            with Live(*command) as live:
                eventually(lambda topic=topic: count(feed.client, topic) == 2)
            assert feed.client.fit(topic).slope == 1


def test_messages_keep_their_times_of_arrival_while_the_daemon_is_away(tmp_path):
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path) as daemon, daemon.client() as client:
        with Live(client, tmp_path, f"mqtt://127.0.0.1:{broker.port}/a", *VALUE) as live:
            live.logs("subscribed")
            daemon.stop(signal.SIGKILL)
            broker.publish("a", *["1"] * 50)
            live.logs("still trying")
            sent = time.time()
            broker.publish("a", "2")
            daemon.start()
            eventually(lambda: count(client, "a") == 51)
        times = client.samples("a")["time"]
        assert np.all(times[:50] < sent) and times[50] > sent


@pytest.mark.parametrize(
    ("old", "new"), [("home/#", "home/+/temp"), ("home/a/temp", "home/+/temp")]
)
def test_a_changed_topic_ends_the_sessions_old_subscription(feed, tmp_path, old, new):
    with Mosquitto(tmp_path) as broker:
        url = f"mqtt://127.0.0.1:{broker.port}/"
        args = "--client-id", "mine", "--stream", "temp", "--x", "x", "--y", "value"

        def publish(x):
            broker.publish("home/a/humidity", '{"x": 0, "value": 80}')
            broker.publish("home/a/temp", *[f'{{"x": {x}, "value": 20}}'] * 2)

        with Live(feed.client, tmp_path, url + old, *args) as live:
            live.logs("subscribed")
            live.stop()
        for restart in range(2):
            publish(10 * restart)
            with Live(feed.client, tmp_path, url + new, *args) as live:
                live.logs("subscribed")
                publish(10 * restart + 1)
                eventually(lambda restart=restart: count(feed.client, "temp") >= 4 * restart + 4)
                sent = broker.log.count("Sending PUBLISH to mine")
                publish(10 * restart + 2) if restart else None
                eventually(lambda restart=restart: count(feed.client, "temp") >= 6 * restart + 4)
                live.stop()
        assert broker.log.count("Sending PUBLISH to mine") == sent + 2
    assert feed.column("x", "temp") == [0, 0, 1, 1, 10, 10, 11, 11, 12, 12]
