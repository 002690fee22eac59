"""No row of a file counts twice, and none is lost."""

import hashlib
import json
import threading
import zlib

import msgpack
import pytest
from feeding import TREND, XY, skips

from livefit.calls import Cursor
from livefit.values.batch import make_batch
from livefitd.feeds.feeder import Feeder
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.samples import Converter
from livefitd.feeds.sources.disk import File
from livefitd.feeds.sources.files import feed_file
from livefitd.feeds.tally import Tally

START = "x,y\n1,2\n2,4\n"


def test_the_same_file_adds_nothing_and_says_so(feed):
    feed(START + "3,", *XY)
    result = feed.run(None, *XY)
    assert result.exit_code == 0 and "nothing new" in result.stdout
    assert feed.column("x") == [1, 2]
    assert feed(None, *XY, "--stream", "other")["added"] == 2


def test_a_grown_file_adds_its_new_rows(feed):
    feed(START, *XY)
    summary = feed(START + "oops,1\n3,6\n", *XY)
    assert (summary["read"], summary["added"], skips(summary)) == (2, 1, {"not_a_number": [4]})
    assert feed.column("x") == [1, 2, 3]


def test_new_rows_are_read_as_the_old_ones_were(feed):
    old = "t;y\n31/01/2024;0,5\n"
    feed(old, *TREND)
    feed(old + "01/02/2024;1,234\n", *TREND)
    assert (feed.column("time"), feed.column("y")) == ([1706659200, 1706745600], [0.5, 1.234])


@pytest.mark.parametrize(
    ("content", "args", "cause"),
    [
        (START.replace("4", "5") + "3,6\n", [], "file has changed"),
        (START[:-4], [], "file has changed"),
        (START, ["--missing", "4"], "options have changed"),
    ],
)
def test_a_change_is_refused_until_drop_or_again(feed, content, args, cause):
    feed(START, *XY)
    message = feed.refusal(content, *XY, *args)
    assert cause in message and "livefit drop 's'" in message and "--again" in message
    added = feed(None, *XY, *args, "--again")["added"]
    assert feed.client.fit("s").n == 2 + added > 2
    assert feed(None, *XY, *args)["added"] == 0
    feed.client.drop("s")
    assert feed(None, *XY, *args)["fit"]["n"] == added


def test_dropping_some_of_the_streams_is_refused(feed):
    feed(START, *XY, "--stream", "s/{x}")
    feed.client.drop("s/1")
    assert "livefit drop 's/*'" in feed.refusal(None, *XY, "--stream", "s/{x}")


def test_each_output_has_its_own_place(feed):
    args = ["--stream", "s/{y}", "--x", "x", "--y", "a"]
    feed("x,a,b\n1,2,3\n", *args)
    assert feed("x,a,b\n1,2,3\n2,4,6\n", *args, "--y", "b")["added"] == 3
    assert (feed.column("y", "s/a"), feed.column("y", "s/b")) == ([2, 4], [3, 6])


def test_an_interrupted_feed_resumes(feed, small_chunks):
    feed.write("x,y\n" + "".join(f"{x},1\n" for x in range(100)))
    mapping, stop, tally = Mapping("s", ("y",), ("x",)), threading.Event(), Tally()
    feeder = Feeder(feed.client, mapping, tally)
    file = File(feed.path, mapping)
    feed_file(
        file, Converter(mapping), feeder, again=False, stop=stop, progress=lambda _: stop.set()
    )
    assert tally.interrupted and 0 < tally.added < 100
    assert feed(None, *XY)["added"] == 100 - tally.added
    assert feed.column("x") == list(range(100))


@pytest.mark.skipif("sys.platform != 'linux'", reason="only Linux tells who is writing")
def test_a_last_line_waits_while_the_file_is_open_for_writing(feed):
    with feed.path.open("wb", buffering=0) as logger:
        logger.write(START.encode() + b"3,6")
        assert "being written" in feed(None, *XY)["notes"][0]
        logger.write(b".5\n4,8")
        assert feed(None, *XY)["added"] == 1
    feed.write(feed.path.read_bytes())
    assert feed(None, *XY)["added"] == 1
    assert feed.column("y") == [2, 4, 6.5, 8]


def test_a_last_line_that_was_taken_may_end_but_not_grow(feed):
    feed(START + "3,6", *XY)
    assert "line 4, then the last, has grown" in feed.refusal(START + "3,6.5\n", *XY)
    feed(START + "3,6\n4,8\n", *XY)
    assert feed.column("y") == [2, 4, 6, 8]


def test_a_last_line_that_was_cut_short_is_taken_once_whole(feed):
    assert skips(feed(START + "3", *XY)) == {"ragged": [4]}
    feed(START + "3,6\n", *XY)
    assert feed.column("y") == [2, 4, 6]


def test_a_failed_feed_does_not_bind_the_options(feed):
    feed.refusal(START, *XY, "--valid", "y=10:")
    assert feed(None, *XY)["added"] == 2


def test_a_refusal_by_the_daemon_moves_nothing(feed):
    feed.client.add("s", {"other": 1.0}, 1.0)
    feed.client.flush()
    assert "its inputs are 'other'" in feed.refusal(START, *XY)
    feed.client.drop("s")
    assert feed(None, *XY)["added"] == 2


def test_a_bookmark_of_the_first_release_is_honoured(feed):
    """Its rows include a code that was not asked about then."""
    fed = b"x,y\n1,1\n2,99\n3,99\n"
    options = hashlib.sha256(b'{"x": ["x"], "y": "y"}').digest()[:16]
    place = msgpack.packb([options, len(fed), zlib.crc32(fed), 4, True, False])
    cursor = Cursor("feed:" + json.dumps([str(feed.path.resolve()), "s"]), None, place)
    feed.client.submit(make_batch("s", {"x": [1, 2, 3]}, [1, 99, 99], None, 0), cursor)
    feed.client.flush()
    assert feed(fed, *XY)["added"] == 0
    assert feed(fed + b"4,2\n", *XY)["added"] == 1
