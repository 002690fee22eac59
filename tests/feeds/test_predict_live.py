"""`livefit predict` on pipes, sockets and brokers, following a live fit."""

import json
import queue
from contextlib import ExitStack, contextmanager

import msgpack
import pytest
import zmq
from brokers import Mosquitto
from feeding import Live, count
from predicting import LivePredict, add_line, own, rounded

import livefitd
from daemons import eventually, free_port
from livefitd.feeds.broker import parse_broker


@pytest.mark.slow
def test_a_pipe_follows_the_fit_and_outlasts_the_daemon(tmp_path):
    daemon = livefitd.embedded()
    client = daemon.__enter__()
    with LivePredict(client, tmp_path, "s", "-", "--x", "raw", "--timeout", 1) as live:
        try:
            assert live.ask("n,raw\n1,2")["predicted"] is None
            for slope in (2, 10):
                client.drop("s")
                add_line(client, "s", slope)
                eventually(lambda s=slope: rounded([live.ask("2,2")]) == [2 * s + 1])
        finally:
            daemon.__exit__(None, None, None)
        assert rounded([live.ask("3,3")]) == [31]
        live.logs("going on with the last fit")
        assert rounded([live.ask("4,4")]) == [41]
        live.stop()


def test_messages_wait_for_no_stream(feed, tmp_path):
    source = f"tcp://127.0.0.1:{free_port()}"
    with (
        zmq.Context() as context,
        context.socket(zmq.PUSH) as sensor,
        LivePredict(feed.client, tmp_path, "cal/{topic}", source, "--pull", "--bind") as live,
    ):

        def ask(topic, payload):
            sensor.send_multipart([topic, payload])
            return live.read()

        sensor.linger = 0
        sensor.connect(source)
        assert own([ask(b"a", b"2")]) == [{"value": 2, "topic": "a"}]
        add_line(feed.client, "cal/a")
        eventually(lambda: rounded([ask(b"a", b"2")]) == [5])
        assert rounded([ask(b"a", msgpack.packb({"raw": 3, "id": b"x"})), ask(b"b", b"3")]) == [
            7,
            None,
        ]
        assert ask(b"a", b"{cut")["unparsed"] == "{cut"
        feed.client.add("cal/tank", y=[1.0, 2.0, 3.1, 4.0], time=[1.7e9 + n for n in range(4)])
        feed.client.flush()
        eventually(lambda: rounded([ask(b"tank", b'{"time": 1700000004}')]) == [5])
        assert ask(b"tank", b"{}")["predicted"] > 1e6  # at its time of arrival
        live.stop()


@pytest.mark.parametrize(
    ("reader", "writer"), [(["--pull", "--bind"], []), (["--sub"], ["--to-pub", "--to-bind"])]
)
def test_feed_gets_every_row_over_zeromq(predict, tmp_path, reader, writer):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    args = [endpoint, *reader, "--stream", "back", "--x", "raw", "--y", "predicted"]
    with Live(predict.client, tmp_path, *args):
        predict.run("raw\n" + "1\n2\n" * 2500, "--to", endpoint, *writer)
        eventually(lambda: count(predict.client, "back") == 5000)


@pytest.mark.parametrize(
    ("source", "to", "flags"),
    [
        ("mqtt://127.0.0.1:{port}/home/#", "mqtt://localhost:{port}/home/out", []),
        ("mqtt://127.0.0.1:{port}/$share/g/+/out", "mqtt://127.0.0.1:{port}/home/out", []),
        ("tcp://127.0.0.1:{port}", "tcp://localhost:{port}", ["--pull", "--bind"]),
    ],
)
def test_it_does_not_publish_into_what_it_reads(predict, source, to, flags):
    source, to = (each.format(port=port) for port in [free_port()] for each in (source, to))
    assert " read" in predict.run(None, "--to", to, *flags, source=source, code=2).stderr


@contextmanager
def listening(url):
    broker, arrivals = parse_broker(url, None, None, None), queue.Queue()
    client = broker.client()
    client.on_connect = lambda *_: client.subscribe(broker.topic)
    client.on_subscribe = lambda *_: arrivals.put(None)
    client.on_message = lambda _, __, message: arrivals.put(json.loads(message.payload))
    broker.connect(client)
    client.loop_start()
    try:
        arrivals.get(timeout=30)
        yield lambda count: [arrivals.get(timeout=30) for _ in range(count)]
    finally:
        client.disconnect()
        client.loop_stop()


@pytest.mark.integration
def test_a_raw_reading_comes_back_corrected_also_across_a_restart(predict, tmp_path):
    with Mosquitto(tmp_path) as broker:
        url = f"mqtt://u:secret@127.0.0.1:{broker.port}"
        args = [predict.path, f"{url}/raw/+", "--to", f"{url}/out"]
        with listening(f"{url}/out") as receive:
            with LivePredict(predict.client, tmp_path, *args) as live:
                live.logs("subscribed")
                broker.publish("raw/a", "2", "unavailable", '{"raw": 3, "id": "07"}')
                rows = receive(3)
                live.stop()
            assert (rounded(rows), "secret" in live.log) == ([5, None, 7], False)
            assert own(rows)[2] == {"raw": 3, "id": "07", "topic": "raw/a"}
            broker.publish("raw/a", *map(str, range(300)))
            with LivePredict(predict.client, tmp_path, *args):
                assert [row["value"] for row in receive(300)] == list(range(300))
            predict.run("raw\n" + "1\n" * 500, "--to", f"{url}/out")
            assert rounded(receive(500)) == [3] * 500


@pytest.mark.integration
def test_rows_outlast_an_outage_of_the_broker(predict, tmp_path):
    broker = Mosquitto(tmp_path)
    url = f"mqtt://127.0.0.1:{broker.port}/out"
    with ExitStack() as stack:
        with broker:
            args = [predict.path, "-", "--to", url]
            live = stack.enter_context(LivePredict(predict.client, tmp_path, *args))
            live.logs("publishing")
        live.logs("lost the broker")
        live.write("raw\n1\n2\n")
        live.process.stdin.close()
        with broker:
            assert live.process.wait(30) == 0
            assert broker.log.count("Received PUBLISH") == 2


@pytest.mark.integration
def test_a_broker_that_refuses(predict, tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous false") as broker:
        url = f"mqtt://u:secret@127.0.0.1:{broker.port}/out"
        error = predict.run("raw\n1\n", "--to", url, code=1).stderr
    assert "refused" in error and "secret" not in error
