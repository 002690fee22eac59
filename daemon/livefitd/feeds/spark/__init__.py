"""Feeds a daemon from Apache Spark: a batch DataFrame, or a Structured Streaming query.

Executors fold their partitions into states, Spark merges the states by stream, and the driver
merges the result into the daemon. Only the driver talks to the daemon, and only after the whole
job has succeeded, so a task that Spark runs again cannot count twice.
"""

import logging
from collections.abc import Callable, Sequence
from time import time_ns
from typing import TYPE_CHECKING

from livefit import Client, Receipt
from livefit.delivery.adding import digest
from livefit.errors import BadRequest, Refused, shown
from livefit.frames.mapping import FrameMapping, Label, XColumns, YColumns
from livefit.frames.series import position_of
from livefit.values.names import check_text
from livefit.values.times import SECOND
from livefitd.feeds.spark.delivery import Progress, deliver, settings_of
from livefitd.feeds.spark.folding import SCHEMA, Folded, Folding, rows_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger("livefit")


def add_frame(
    client: Client,
    frame: "DataFrame",
    stream: str,
    *,
    x: XColumns = None,
    y: YColumns,
    time: str | None = None,
    weight: str | None = None,
    once: str | None = None,
) -> Receipt:
    """`Client.add_frame` for a Spark DataFrame. Returns when the samples are on disk."""
    mapping = FrameMapping(stream, x, y, time, weight)
    if frame.isStreaming:
        raise BadRequest("for a streaming DataFrame, pass `sink(...)` to writeStream.foreachBatch")
    frame = _select(frame, mapping.columns)
    progress = None
    if once is not None:
        # A sum of hashes does not depend on how the rows are partitioned.
        hashes = "sum(cast(xxhash64(*) as decimal(38)))"
        count, total = frame.selectExpr("count(*)", hashes).first()
        job = digest([repr((mapping, count, total)).encode()])
        progress = Progress(client, f"spark once:{check_text(once, 'once')}", job)
        if progress.stored_job not in (None, job):
            raise Refused(f"the once key {shown(once)} was used for other data", "once_conflict")
        if progress.finished:
            return Receipt(repeated=count * len(mapping.y))
    return deliver(client, *_fold(client, frame, mapping), progress)


def sink(
    client: Client,
    stream: str,
    *,
    x: XColumns = None,
    y: YColumns,
    time: str | None = None,
    weight: str | None = None,
) -> Callable[["DataFrame", int], None]:
    """A function for `writeStream.foreachBatch` that counts each micro-batch once."""
    mapping = FrameMapping(stream, x, y, time, weight)

    def add_micro_batch(frame: "DataFrame", batch_id: int) -> None:
        # A query keeps its id, and so its cursor, for as long as it keeps its checkpoint.
        query = frame.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")
        if query is None:
            raise BadRequest("a sink works only inside foreachBatch; use add_frame for a batch")
        job = batch_id.to_bytes(8, "big")  # so that bytes compare as the numbers do
        progress = Progress(client, f"spark query:{query}:{stream}:{mapping.y}", job)
        if progress.finished or (progress.stored_job or b"") > job:
            log.warning(
                "micro-batch %d of %r was added before, so it is left out", batch_id, stream
            )
            # A stateful query commits its state only as its rows are read, and fails without that.
            frame.write.format("noop").mode("append").save()
            return
        # Naming the streams is a pass of its own, which must not read the source again.
        frame = _select(frame, mapping.columns).persist()
        try:
            deliver(client, *_fold(client, frame, mapping), progress)
        finally:
            frame.unpersist()

    return add_micro_batch


def _fold(
    client: Client, frame: "DataFrame", mapping: FrameMapping
) -> tuple[Folding, list[Folded]]:
    """One state for each stream, and how they were made."""
    # A state depends on its stream's settings, so the executors need those first.
    keys = _select(frame, mapping.keys).distinct().toArrow() if mapping.keys else None
    names, _ = mapping.streams(keys, 1 if keys is None else len(keys))
    folding = Folding(
        mapping,
        frame.limit(0).toArrow().schema,
        settings_of(client, names),
        called=time_ns(),
        daemon_clock=int(client.status()["time"] * SECOND),
    )
    numbered = frame.toDF(*map(str, range(len(frame.columns))))  # mapInArrow trips over dots
    states = (
        numbered.mapInArrow(folding.fold, SCHEMA)
        # Rows with equal times stay in the frame's order, as they would in a direct feed.
        .selectExpr("*", "monotonically_increasing_id() as position")
        .repartition("name")
        .sortWithinPartitions("name", "position")
        .drop("position")
        .mapInArrow(folding.merge, SCHEMA)
    )
    return folding, list(rows_of(states.toArrow().to_batches()))


def _select(frame: "DataFrame", columns: Sequence[Label]) -> "DataFrame":
    present = frame.columns
    names = [present[position_of(column, present)] for column in columns]
    return frame.select([f"`{name.replace('`', '``')}`" for name in names])
