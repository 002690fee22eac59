"""The entries that open, settle, read, trim and close streams."""

import math
from typing import Annotated

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from livefit.values.floats import Ints
from livefit.values.times import EARLIEST
from livefitd.engine import layout
from livefitd.engine.buckets import (
    buckets_under,
    coarsen,
    history_growth,
    remove_buckets,
    set_clock,
)
from livefitd.engine.kept_rows import add_to_totals, growth_bytes, remove_rows, settle
from livefitd.engine.layout import bucket, pool_at, reallocate, rows_between, stream_in, total_of
from livefitd.engine.summing import add_stored
from livefitd.native import memory
from livefitd.native.jit import entry, long
from livefitd.native.memory import WORD, address_of, copy_bytes, dtype_of, floats_at, ints_at
from livefitd.stats import fading, sums
from livefitd.stats.rows import column_of, copy_rows
from livefitd.stats.screen import REASON_COUNT
from livefitd.stats.sums import NO_TIME


class Inventory(Struct):
    """What a settled stream holds. `horizon` is as in `Stream`."""

    n: int
    rows: int
    buckets: int
    first: int
    last: int
    horizon: int
    bytes: int
    skipped: Annotated[Ints, REASON_COUNT]


_inventory_at = memory.struct_at(Inventory)
_INVENTORY_BYTES = dtype_of(Inventory).itemsize


@entry
def open_streams(pool_address: int, slots: NDArray[np.int32], blueprint: int) -> None:
    """Start empty streams with the settings in `blueprint`, a `Stream` that has nothing else."""
    pool = pool_at(pool_address)
    for slot in slots:
        stream = stream_in(pool, slot)
        copy_bytes(address_of(stream), blueprint, layout.STREAM_BYTES)
        stream.twin = layout.NO_SLOT
        stream.horizon = stream.coarsened = NO_TIME
        stream.clock = EARLIEST
        stream.totals = reallocate(pool, 0, 0, layout.totals_bytes(stream))
        sums.clear(total_of(stream), stream.shape)
        if stream.half_life:
            fading.clear(layout.faded_total(stream), stream.shape)
            fading.clear(layout.faded_history(stream), stream.shape)


@entry
def close_streams(pool_address: int, slots: NDArray[np.int32]) -> None:
    pool = pool_at(pool_address)
    for slot in slots:
        stream = stream_in(pool, slot)
        reallocate(pool, stream.rows, stream.capacity * layout.row_columns(stream) * WORD, 0)
        reallocate(pool, stream.buckets, stream.bucket_capacity * sums.size_bytes(stream.shape), 0)
        reallocate(pool, stream.totals, layout.totals_bytes(stream), 0)
        memory.zero_words(address_of(stream), layout.STREAM_BYTES // WORD)


@entry
@long
def settle_streams(pool_address: int, slots: NDArray[np.int32], with_buckets: bool) -> None:
    """Every reader starts here. One that needs only the totals can leave the buckets alone."""
    pool = pool_at(pool_address)
    for slot in slots:
        stream = stream_in(pool, slot)
        settle(pool, stream)
        if with_buckets and stream.bucket_capacity:
            set_clock(stream)
            coarsen(pool, stream)


@entry
def take_inventories(pool_address: int, slots: NDArray[np.int32], out: int) -> None:
    for at in range(len(slots)):
        stream = stream_in(pool_at(pool_address), slots[at])
        held, total = _inventory_at(out + at * _INVENTORY_BYTES), total_of(stream)
        held.n, held.first, held.last = total.count, total.first, total.last
        held.rows, held.buckets = stream.end - stream.head, stream.bucket_count
        held.horizon, held.bytes = stream.horizon, layout.memory_bytes(stream)
        copy_bytes(address_of(held.skipped), address_of(stream.skipped), REASON_COUNT * WORD)


@entry
def measure_growth(
    pool_address: int,
    slots: NDArray[np.int32],
    arriving: Ints,
    weighted: bool,
    times: Ints,
    out: int,
) -> None:
    """Add, to two columns, what the rows grow by; and the history, if `times` gives their range."""
    pool = pool_at(pool_address)
    for at in range(len(slots)):
        slot = int(slots[at])
        while slot != layout.NO_SLOT:
            stream = stream_in(pool, slot)
            ints_at(out)[at] += growth_bytes(pool, stream, arriving[at], weighted)
            if len(times):
                grown = history_growth(stream, arriving[at], times[0], times[1])
                ints_at(out)[len(slots) + at] += grown
            slot = stream.twin


@entry
def count_buckets(pool_address: int, slot: int, blueprint: int) -> int:
    """How many buckets these settings leave a stream, once its clock is at its newest sample."""
    stream = stream_in(pool_at(pool_address), slot)
    return buckets_under(stream, layout.stream_at(blueprint), total_of(stream).last)


@entry
@long
def read_rows(pool_address: int, slot: int, first: int, stop: int, out: int) -> None:
    """Copy the rows' columns end to end, with weights of 1 if the stream has none."""
    stream, size = stream_in(pool_at(pool_address), slot), stop - first
    copied = layout.column_rows(out, size * WORD, size, layout.x_columns(stream), True)
    copy_rows(copied, rows_between(stream, first, stop))


@entry
@long
def read_times(pool_address: int, slot: int, first: int, stop: int, out: int) -> None:
    rows = rows_between(stream_in(pool_at(pool_address), slot), first, stop)
    copy_bytes(out, rows.time, rows.size * WORD)


@entry
def read_newest(
    pool_address: int, slots: NDArray[np.int32], stop_rows: Ints, count: int, out: int
) -> None:
    """Write each stream's y as it came, for so many rows before its stop. NaN pads the start."""
    for at in range(len(slots)):
        stream = stream_in(pool_at(pool_address), slots[at])
        rows = rows_between(stream, max(stop_rows[at] - count, stream.head), stop_rows[at])
        y = floats_at(column_of(rows, stream.reading, sums.inputs_of(stream.shape)))
        for place in range(count):
            row = place + rows.size - count
            floats_at(out)[at * count + place] = y[row] if row >= 0 else math.nan


@entry
def read_buckets(pool_address: int, slot: int, first: int, stop: int, out: int) -> None:
    """Write columns end to end: count, first, last, weight, and the mean of each input and y."""
    stream, size = stream_in(pool_at(pool_address), slot), stop - first
    for at in range(size):
        summed, words = bucket(stream, first + at), ints_at(out + at * WORD)
        words[0], words[size], words[2 * size] = summed.count, summed.first, summed.last
        floats_at(out)[3 * size + at] = sums.weight(summed)
        for variable in range(sums.inputs_of(stream.shape) + 1):
            floats_at(out)[(4 + variable) * size + at] = sums.mean(summed, variable)


@entry
def remove_samples(
    pool_address: int, slot: int, first_bucket: int, stop_bucket: int, first_row: int, stop_row: int
) -> None:
    """Remove whole buckets and rows, and sum what is left afresh: nothing is subtracted."""
    pool = pool_at(pool_address)
    stream = stream_in(pool, slot)
    remove_buckets(stream, first_bucket, stop_bucket)
    remove_rows(stream, first_row, stop_row)
    set_clock(stream)
    sums.clear(total_of(stream), stream.shape)
    for at in range(stream.bucket_count):
        add_stored(pool, total_of(stream), bucket(stream, at), 1.0)
    if stream.half_life:
        total, history = layout.faded_total(stream), layout.faded_history(stream)
        copy_bytes(address_of(total), address_of(history), layout.fading_bytes(stream.shape))
    add_to_totals(pool, stream, rows_between(stream, stream.head, stream.end))
