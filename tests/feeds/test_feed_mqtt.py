import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from brokers import Mosquitto, program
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
        args = [f"mqtt://127.0.0.1:{broker.port}/a", *VALUE, "--timeout", "1"]
        with Live(client, tmp_path, *args) as live:
            live.logs("subscribed")
            daemon.stop(signal.SIGKILL)
            broker.publish("a", "1")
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
        batches = subscription.receive(stop, Pace(lambda: False, lambda: None))  # no commit comes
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
