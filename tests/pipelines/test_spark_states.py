"""The executors' and the driver's parts of the Spark feed, called as Spark calls them."""

import pickle
from time import time_ns

import pyarrow as pa
import pytest
from direct_feed import MAPPING, add_directly, assert_same_streams, configure, readings

import livefit
from livefit.frames.mapping import FrameMapping
from livefitd.feeds.spark import delivery, folding
from livefitd.feeds.spark.delivery import Progress, deliver, settings_of
from livefitd.feeds.spark.folding import Folding, rows_of

SPARK = FrameMapping("spark/{id}", **MAPPING)


def fold(client, table, partitions, names=None):
    """The states of all partitions, and the folding with those merged by stream."""
    settings = settings_of(client, names or SPARK.streams(table, len(table))[0])
    folding = Folding(SPARK, table.schema, settings, time_ns(), time_ns())
    folding, size = pickle.loads(pickle.dumps(folding)), -(-len(table) // partitions)
    states = pa.Table.from_batches(
        batch
        for start in range(0, len(table), size)
        for batch in folding.fold(table.slice(start, size).to_batches(500))
    )
    return states, (folding, list(rows_of(folding.merge(states.sort_by("name").to_batches(2)))))


@pytest.mark.parametrize("partitions", [1, 3, 100])
def test_any_partitioning_equals_a_direct_feed(client, partitions):
    configure(client)
    for seed in range(2):  # the second is merged into streams that hold samples
        table = readings(3000, seed=seed)
        receipt = deliver(client, *fold(client, table, partitions)[1], None)
        assert receipt == add_directly(client, table)
        assert_same_streams(client)


def test_a_task_that_outgrows_its_memory_hands_its_states_on(client, monkeypatch):
    monkeypatch.setattr(folding, "_ROWS_AT_ONCE", 1000)
    monkeypatch.setattr(folding, "_TASK_MEMORY_BYTES", 0)
    configure(client)
    table = readings(3000)
    states, merged = fold(client, table, 1)
    assert states["name"].to_pylist().count("spark/0") == 3
    assert deliver(client, *merged, None) == add_directly(client, table)
    assert_same_streams(client)


def test_a_second_attempt_goes_on_where_the_first_stopped(client, monkeypatch):
    monkeypatch.setattr(delivery, "_MESSAGE_BYTES", 1)
    configure(client)
    table = readings(3000, keys=4)
    client.add("spark/2", 1, 1)  # its inputs differ, so the third message is refused
    with pytest.raises(livefit.Refused, match="streams before 'spark/2' have their samples"):
        deliver(client, *fold(client, table, 2)[1], Progress(client, "key", b"job"))
    client.drop("spark/2")
    progress = Progress(client, "key", b"job")
    assert not progress.finished
    receipt = deliver(client, *fold(client, table, 5)[1], progress)
    ids = table["id"].to_pylist()
    assert receipt.repeated == ids.count(0) + ids.count(1)
    assert receipt.added + receipt.skipped + receipt.repeated == len(table)
    assert Progress(client, "key", b"job").finished
    assert not Progress(client, "key", b"next job").finished
    add_directly(client, table)
    assert_same_streams(client)


def test_of_two_drivers_with_one_job_only_one_counts(client):
    table = readings(1000)
    merged = fold(client, table, 2)[1]
    first, second = (Progress(client, "key", b"job") for _ in range(2))
    added = deliver(client, *merged, first).added
    with pytest.raises(livefit.Refused, match="not at the expected position"):
        deliver(client, *merged, second)
    assert client.fits()["n"].sum() == added


def test_a_stream_whose_settings_were_not_looked_up_stops_the_job(client):
    merged = fold(client, readings(100), 2, names=["spark/0", "spark/1"])[1]
    with pytest.raises(livefit.Refused, match="'spark/2' was not in the frame"):
        deliver(client, *merged, None)
    assert len(client.streams()) == 0


def test_a_state_too_large_for_a_message_stops_the_job(client, monkeypatch):
    monkeypatch.setattr(delivery, "_LARGEST_STATE_BYTES", 1000)
    with pytest.raises(livefit.Refused, match="lower its keep"):
        deliver(client, *fold(client, readings(1000), 2)[1], None)
    assert len(client.streams()) == 0
