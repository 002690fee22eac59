"""JSON whose records lie under a key."""

import json

import pytest
from feeding import XY, Live, count, skips
from predicting import own, rounded

from daemons import eventually

POINTS = [(x, 2 * x) for x in range(20)]
RECORDS = [{"x": x, "y": y} for x, y in POINTS]
POSITIONS = ("--x", "@1", "--y", "@2")


def lines(*documents):
    return "".join(json.dumps(each) + "\n" for each in documents)


@pytest.mark.parametrize("is_piped", [False, True])
@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("document", "options"),
    [
        ({"unit": "l", "data": RECORDS}, XY),
        ({"x": 5, "links": [{"x": 1}], "a": {"b": [{"c": RECORDS}]}}, XY),
        ([{"name": "a", "values": RECORDS}], XY),
        ({"a": {"b": [{"c": []}, {"c": RECORDS}]}, "d": RECORDS}, (*XY, "--records", "a.b.1.c")),
        ([{"c": RECORDS[:1]}, {"c": RECORDS}], (*XY, "--records", "1.c")),
        ({"n": 2, "m": 3, "columns": [{"name": "t", "type": "s"}], "rows": POINTS}, POSITIONS),
        (POINTS, POSITIONS),
    ],
)
def test_the_records_are_found(feed, small_chunks, document, options, indent, is_piped):
    text = json.dumps(document, indent=indent)
    summary = feed(None, *options, stdin=text) if is_piped else feed(text, *options)
    assert summary["read"] == 20 and feed.points(options[1]) == POINTS


def test_several_lists_are_named(feed):
    message = feed.refusal(lines({"a": RECORDS, "b": [{"c": RECORDS}]}), *XY)
    assert "'a', 'b.0.c'" in message and "--records" in message


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (lines({"data": RECORDS}), ("--records", "rows"), "the columns are in 'data'"),
        (lines(RECORDS), ("--records", "rows"), "itself the list"),
        (lines({"data": RECORDS}), ("--records", "data", "--format", "csv"), "is for JSON"),
        ("x,y\n1,2\n", ("--records", "data"), "only for JSON"),
        ('{"data": [\n{"x": 1, "y": 2},\n{"x": 2, "y": 4}\n', (), "cut short"),
        (lines({"data": RECORDS})[:-20], (), "cut short"),
        (lines({"data": [{"x": 1, "volts": 2}]}), (), "'data' has 'x', 'volts'"),
    ],
    ids=range(7),
)
def test_refusals(feed, content, options, cause):
    result = feed.run(content, *XY, *options)
    assert result.exit_code == 1 and cause in result.output


def test_json_lines_may_hold_lists(feed):
    record = {"x": 1, "y": 2, "history": RECORDS}
    summary = feed(lines(record), *XY)
    assert summary["added"] == 1 and "--records" in "".join(summary["notes"])
    summary = feed(lines({"history": RECORDS}, record), *XY, "--stream", "other")
    assert summary["added"] == 1 and skips(summary) == {"missing": [1]}
    assert feed(lines([1, 2], [3, 4]), *POSITIONS, "--stream", "lists")["added"] == 2


def test_pages_are_read_and_resumed_by_record(feed):
    pages = [{"data": RECORDS[:5]}, {"error": "busy"}, {"data": RECORDS[5:]}]
    assert skips(feed(lines(*pages[:2]), *XY, "--records", "data")) == {"malformed": [6]}
    assert feed(lines(*pages), *XY, "--records", "data")["added"] == 15
    assert feed.points() == POINTS


def test_a_document_is_fed_once(feed):
    assert feed(lines({"data": RECORDS}), *XY)["added"] == 20
    assert feed(None, *XY)["added"] == 0


@pytest.mark.slow
def test_a_pipe_that_stays_open_sends_each_page(feed, tmp_path):
    with Live(feed.client, tmp_path, "-", "--stream", "s", *XY, "--records", "data") as live:
        live.write(lines({"data": RECORDS}))
        eventually(lambda: count(feed.client, "s") == 20)


def test_predict_reads_it_too(predict):
    rows = predict(lines({"data": [{"raw": 1, "id": "a"}, {"raw": 2}]}))
    assert own(rows) == [{"raw": 1, "id": "a"}, {"raw": 2}] and rounded(rows) == [3, 5]
