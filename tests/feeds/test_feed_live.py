"""Standard input and ZeroMQ."""

import msgpack
import zmq
from feeding import XY, Live, count, skips

from daemons import eventually, free_port


def test_piped_text_is_read_as_a_file_is(feed):
    summary = feed(None, *XY, stdin="title\nx;y\n1,5;2\n2,5;oops\n3;4")
    assert (feed.points(), skips(summary)) == ([(1.5, 2), (3, 4)], {"not_a_number": [4]})
    assert "--decimal" in feed.refusal(None, *XY, stdin="x;y\n1;1,234\n")


def test_bare_numbers_are_a_trend_in_arrival_time(feed):
    assert feed(None, "--y", "value", stdin="20.5\n21\n")["fit"]["trend"]
    assert feed.column("y") == [20.5, 21]


def test_a_live_pipe_shows_each_sample_and_logs_skips_at_once(feed, tmp_path):
    with Live(feed.client, tmp_path, "-", "--stream", "s", *XY) as live:
        live.write("booting\nx,y\n1,2\n2,")
        eventually(lambda: count(feed.client, "s") == 1)
        live.write("4\n3,oops\n")
        live.logs("skipped line 5 (not_a_number)")
        live.write('4,oops\n5,"cut\n6,12\n')
        eventually(lambda: count(feed.client, "s") == 3)
        summary = live.stop()
    assert feed.points() == [(1, 2), (2, 4), (6, 12)]
    assert skips(summary) == {"not_a_number": [5, 6], "ragged": [7]}
    assert live.log.count("not_a_number") == 1


def test_sub(feed, tmp_path):
    with zmq.Context() as context, context.socket(zmq.XPUB) as sensor:
        sensor.linger, sensor.rcvtimeo = 0, 30_000
        source = f"tcp://127.0.0.1:{sensor.bind_to_random_port('tcp://127.0.0.1')}"
        args = ["--sub", source, "--topic", "rig/", "--stream", "{topic[1]}", "--y", "value"]
        with Live(feed.client, tmp_path, *args) as live:
            assert sensor.recv() == b"\x01rig/"
            sensor.send_multipart([b"other/a", b"9"])
            sensor.send_multipart([b"rig/a", msgpack.packb({"value": 1.5})])
            sensor.send_multipart([b"rig/a", b"\xc1"])
            sensor.send_multipart([b"rig/a", b"1,234"])
            sensor.send_multipart([b"rig/a", msgpack.packb(3)])
            sensor.send(b'rig/a {"value": 2.5}')
            sensor.send(b"rig/b 7,5")
            eventually(lambda: count(feed.client, "b"))
            summary = live.stop()
    assert (feed.column("y", "a"), feed.column("y", "b")) == ([1.5, 3, 2.5], [7.5])
    assert skips(summary) == {"malformed": [2], "ambiguous": [3]}


def test_pull_with_bind(feed, tmp_path):
    source = f"tcp://127.0.0.1:{free_port()}"
    args = ["--pull", source, "--bind", "--stream", "s", "--time", "t", *XY]
    moment = msgpack.Timestamp(1_700_000_000)
    with (
        zmq.Context() as context,
        context.socket(zmq.PUSH) as sensor,
        Live(feed.client, tmp_path, *args) as live,
    ):
        sensor.linger = 0
        sensor.connect(source)
        sensor.send(msgpack.packb([{"t": moment, "x": 1, "y": 2}, {"t": moment, "x": 2}]))
        sensor.send(b"[" * 100_000)
        sensor.send(b'{"t": 1700000001000, "x": 3, "y": 6}')
        eventually(lambda: count(feed.client, "s") == 2)
        summary = live.stop()
    assert feed.column("time") == [1_700_000_000, 1_700_000_001]
    assert skips(summary) == {"missing": [1], "malformed": [2]}
