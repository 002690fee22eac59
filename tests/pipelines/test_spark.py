"""`livefitd.feeds.spark` on real local Spark."""

import os
import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from direct_feed import MAPPING, T, add_directly, assert_same_streams, configure, readings
from pipelines_page import blocks

import livefit
from livefitd.engine.state import header_of
from livefitd.feeds import spark as feed
from livefitd.streams import exchange

pytestmark = pytest.mark.integration

RESULT_LIMIT_BYTES = 4 << 20


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        pytest.skip("Spark needs java, which is not installed")
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": "local[2,3]",  # two threads, and three attempts at each task
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.maxResultSize": RESULT_LIMIT_BYTES,
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "America/New_York",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture
def frame_of(spark, tmp_path):
    def frame_of(table, partitions=4):
        """Its partitions hold the table's rows in order."""
        size, frame = -(-len(table) // partitions), None
        for at in range(partitions):
            path = tmp_path / f"{len(os.listdir(tmp_path))}.parquet"
            pq.write_table(table.slice(at * size, size), path)
            part = spark.read.parquet(str(path))
            frame = part if frame is None else frame.union(part)
        return frame

    return frame_of


def failing(frame, markers, attempts):
    """The frame, but the first attempts at partition 1 die after they have passed on its rows."""

    def pass_on(batches):
        from pyspark import TaskContext

        yield from batches
        task = TaskContext.get()
        if task.partitionId() == 1 and task.attemptNumber() < attempts:
            (markers / str(task.taskAttemptId())).touch()
            raise RuntimeError("injected failure")

    markers.mkdir()
    return frame.mapInArrow(pass_on, frame.schema)


def test_a_batch_equals_a_direct_feed_though_tasks_fail(client, frame_of, tmp_path):
    configure(client)
    table = readings(40_000)
    frame = failing(frame_of(table), tmp_path / "failures", attempts=2)
    receipt = feed.add_frame(client, frame, "spark/{id}", **MAPPING)
    # Two in the pass that names the streams, and two in the pass that folds.
    assert len(os.listdir(tmp_path / "failures")) == 4
    assert receipt == add_directly(client, table)
    assert receipt.reasons.keys() == {"missing", "invalid"}
    assert_same_streams(client)


def test_a_job_that_fails_adds_nothing(client, frame_of, tmp_path):
    frame = failing(frame_of(readings(1000)), tmp_path / "failures", attempts=3)
    with pytest.raises(Exception, match="injected failure"):
        feed.add_frame(client, frame, "a", **MAPPING)
    assert len(client.streams()) == 0


def test_only_the_kept_rows_reach_the_driver(client, spark, monkeypatch):
    rows = 6_000_000
    frame = spark.range(rows, numPartitions=8).selectExpr(
        "id % 2 as key", "rand(1) as x", "3 * x as y", f"{T} + id / 10 as ts"
    )
    assert 8 * rows > 10 * RESULT_LIMIT_BYTES  # Spark would refuse to hand over the rows
    parts, merge = [], client.merge

    def spy(data, **options):
        parts.extend(exchange.decode_parts(data))
        return merge(data, **options)

    monkeypatch.setattr(client, "merge", spy)
    assert feed.add_frame(client, frame, "{key}", x="x", y="y", time="ts").added == rows
    assert [header_of(part.state).rows for part in parts] == [10_000, 10_000]
    assert client.fits()["n"].tolist() == [rows // 2] * 2
    assert client.fits()["slope"] == pytest.approx([3, 3], rel=1e-14)


def test_once_knows_the_data_in_any_partitioning(client, frame_of):
    table = readings(1000)
    frame, call = frame_of(table, 2), {"stream": "spark/{id}", **MAPPING, "once": "job"}
    assert feed.add_frame(client, frame, **call) == add_directly(client, table)
    assert feed.add_frame(client, frame.repartition(3), **call) == livefit.Receipt(repeated=1000)
    for other, change in ((frame.withColumn("t", frame.t + 1), {}), (frame, {"stream": "b/{id}"})):
        with pytest.raises(livefit.Refused, match="used for other data"):
            feed.add_frame(client, other, **call | change)
    assert_same_streams(client)
    client.drop("spark/*")
    assert feed.add_frame(client, frame, **call).added > 0


def test_sparks_types_and_odd_names(client, spark):
    frame = spark.range(4).selectExpr(
        "cast(id as decimal(5, 2)) as `a.b`",
        "cast(2 * id as float) as `c d`",
        f"timestamp_seconds({T} + id) as zoned",
        "timestamp_ntz '2023-11-14 22:13:20' + make_dt_interval(0, 0, 0, id) as naive",
    )
    feed.add_frame(client, frame, "{zoned:%H}h/{y}", y=["a.b", "c d"], time="zoned")
    feed.add_frame(client, frame, "naive", y="a.b", time="naive")
    assert [(row["stream"], row["slope"], row["start"]) for row in client.fits()] == [
        ("22h/a.b", 1, T),
        ("22h/c d", 2, T),
        ("naive", 1, T),
    ]
    assert feed.add_frame(client, frame.limit(0), "{naive}", x="a.b", y="c d") == livefit.Receipt()


def test_bad_input_raises_livefits_error_and_adds_nothing(client, spark):
    frame = spark.range(100, numPartitions=2).selectExpr(
        "id", "string(id) as text", f"if(id = 99, 1000, 1) * {T}L as ts"
    )
    for wrong, message in (
        ({"y": "absent"}, "no column 'absent'; it has 'id', 'text', 'ts'"),
        ({"y": "text"}, "the column 'text' must be a number"),
        ({"time": "ts"}, "the column 'ts' must be Unix seconds"),
        ({"frame": spark.readStream.format("rate").load()}, "foreachBatch"),
    ):
        with pytest.raises(livefit.BadRequest, match=message):
            feed.add_frame(client, **{"frame": frame, "stream": "a", "x": "id", "y": "id", **wrong})
    with pytest.raises(livefit.BadRequest, match="only inside foreachBatch"):
        feed.sink(client, "a", x="id", y="id")(frame, 0)
    assert len(client.streams()) == 0


def test_a_replayed_micro_batch_counts_once(client, spark, tmp_path, caplog):
    from pyspark.errors import StreamingQueryException

    configure(client)
    tables, source = [readings(3000, seed=seed) for seed in range(3)], tmp_path / "source"
    source.mkdir()
    for at, table in enumerate(tables):
        pq.write_table(table, source / f"{at}.parquet")
        os.utime(source / f"{at}.parquet", (T + at, T + at))  # Spark takes the oldest first
    schema, seen = spark.read.parquet(str(source)).schema, []

    def run(checkpoint):
        sink = feed.sink(client, "spark/{id}", **MAPPING)

        def crash_once(frame, batch_id):
            sink(frame, batch_id)
            seen.append(batch_id)
            if seen == [0, 1]:
                raise RuntimeError("the daemon has the batch, but Spark has not noted that")

        rows = spark.readStream.schema(schema).option("maxFilesPerTrigger", 1).parquet(str(source))
        writer = rows.writeStream.foreachBatch(crash_once).trigger(availableNow=True)
        query = writer.start(checkpointLocation=str(tmp_path / checkpoint))
        assert query.awaitTermination(200)

    with pytest.raises(StreamingQueryException, match="Spark has not noted"):
        run("checkpoint")
    run("checkpoint")
    assert seen == [0, 1, 1, 2]
    assert caplog.text.count("was added before") == 1
    add_directly(client, pa.concat_tables(tables))
    assert_same_streams(client)

    run("another checkpoint")  # another query, whose batch ids start again
    add_directly(client, pa.concat_tables(tables))
    assert_same_streams(client)


def test_a_stateful_query_outlasts_a_replay(client, spark, tmp_path):
    from pyspark.errors import StreamingQueryException

    source, seen = tmp_path / "source", []
    source.mkdir()
    for at, x in enumerate([[1.0, 2.0], [2.0, 3.0], [3.0, 4.0]]):
        pq.write_table(pa.table({"x": x, "y": x}), source / f"{at}.parquet")
        os.utime(source / f"{at}.parquet", (T + at, T + at))
    sink = feed.sink(client, "unique", x="x", y="y")

    def crash_once(frame, batch_id):
        sink(frame, batch_id)
        seen.append(batch_id)
        if seen == [0, 1]:
            raise RuntimeError("the daemon has the batch, but Spark has not noted that")

    def run():
        session = spark.newSession()
        session.conf.set("spark.sql.shuffle.partitions", 2)
        reader = session.readStream.schema("x double, y double").option("maxFilesPerTrigger", 1)
        rows = reader.parquet(str(source)).dropDuplicates(["x"])
        writer = rows.writeStream.foreachBatch(crash_once).trigger(availableNow=True)
        assert writer.start(checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination(200)

    with pytest.raises(StreamingQueryException, match="Spark has not noted"):
        run()
    run()
    assert seen == [0, 1, 1, 2]
    assert client.fit("unique").n == 4


def test_the_recipes(client, spark, tmp_path, monkeypatch):
    monkeypatch.setenv("LIVEFIT_ENDPOINT", client.endpoint)
    names = {"spark": spark, "folder": str(tmp_path)}
    batch, streaming = blocks("Spark", "python")
    exec(batch, names)
    assert names["receipt"].added == client.fits("mote/*")["n"].sum() == 100_000
    exec(streaming, names)
    assert client.fits("live/*")["n"].sum() == 100_000
    assert client.fit("live/3").slope == pytest.approx(0.02)
