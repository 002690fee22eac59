"""The entries that open, settle, describe, trim and close streams."""

import numpy as np
from numpy.typing import NDArray

from livefitd.engine.buckets import coarsen, remove_buckets
from livefitd.engine.kept_rows import add_to_totals, remove_rows, settle
from livefitd.engine.layout import (
    NO_SLOT,
    Stream,
    bucket,
    faded_history,
    faded_total,
    fading_bytes,
    memory_bytes,
    pool_at,
    reallocate,
    row_columns,
    rows_between,
    stream_in,
    total_of,
    totals_bytes,
)
from livefitd.engine.spans import selection_at
from livefitd.engine.summing import add_stored
from livefitd.native.jit import entry
from livefitd.native.memory import (
    WORD,
    address_of,
    copy_bytes,
    dtype_of,
    floats_at,
    struct_at,
    zero_words,
)
from livefitd.stats import fading, sums
from livefitd.stats.sums import NO_TIME


class Size:
    n: int
    rows: int
    buckets: int
    first: int
    last: int
    bytes: int


_size_at = struct_at(Size)
_SIZE_BYTES = dtype_of(Size).itemsize
_STREAM_BYTES = dtype_of(Stream).itemsize


@entry
def open_streams(pool_address: int, slots: NDArray[np.int32], blueprint: int) -> None:
    """Start empty streams with the settings in `blueprint`, a `Stream` that has nothing else."""
    pool = pool_at(pool_address)
    for slot in slots:
        stream = stream_in(pool, slot)
        copy_bytes(address_of(stream), blueprint, _STREAM_BYTES)
        stream.twin = NO_SLOT
        stream.horizon = stream.clock = stream.coarsened = NO_TIME
        stream.totals = reallocate(pool, 0, 0, totals_bytes(stream))
        sums.clear(total_of(stream), stream.shape)
        if stream.half_life:
            fading.clear(faded_total(stream), stream.shape)
            fading.clear(faded_history(stream), stream.shape)


@entry
def close_streams(pool_address: int, slots: NDArray[np.int32]) -> None:
    pool = pool_at(pool_address)
    for slot in slots:
        stream = stream_in(pool, slot)
        reallocate(pool, stream.rows, stream.capacity * row_columns(stream) * WORD, 0)
        reallocate(pool, stream.buckets, stream.bucket_capacity * sums.size_bytes(stream.shape), 0)
        reallocate(pool, stream.totals, totals_bytes(stream), 0)
        zero_words(address_of(stream), _STREAM_BYTES // WORD)


@entry
def settle_streams(pool_address: int, slots: NDArray[np.int32], with_buckets: bool) -> None:
    """Every reader starts here. One that needs only the totals can leave the buckets alone."""
    pool = pool_at(pool_address)
    for slot in slots:
        stream = stream_in(pool, slot)
        settle(pool, stream)
        if with_buckets:
            coarsen(pool, stream)


@entry
def measure_streams(pool_address: int, slots: NDArray[np.int32], sizes: int) -> None:
    for at in range(len(slots)):
        stream = stream_in(pool_at(pool_address), slots[at])
        size = _size_at(sizes + at * _SIZE_BYTES)
        size.n = total_of(stream).count
        size.first = total_of(stream).first
        size.last = total_of(stream).last
        size.rows = stream.end - stream.head
        size.buckets = stream.bucket_count
        size.bytes = memory_bytes(stream)


@entry
def bucket_means(pool_address: int, slot: int, first: int, stop: int, out: int) -> None:
    """For each bucket in the range: its weight, then the mean of each input and of y."""
    stream = stream_in(pool_at(pool_address), slot)
    variables = sums.inputs_of(stream.shape) + 1
    for at in range(first, stop):
        row = floats_at(out + (at - first) * (variables + 1) * WORD)
        row[0] = sums.weight(bucket(stream, at))
        for variable in range(variables):
            row[variable + 1] = sums.mean(bucket(stream, at), variable)


@entry
def remove_selection(pool_address: int, slot: int, selection: int) -> None:
    """Remove whole buckets and rows, and sum what is left afresh: nothing is subtracted."""
    pool, found = pool_at(pool_address), selection_at(selection)
    stream = stream_in(pool, slot)
    remove_buckets(stream, found.first_bucket, found.stop_bucket)
    remove_rows(stream, found.first_row, found.stop_row)
    sums.clear(total_of(stream), stream.shape)
    for at in range(stream.bucket_count):
        add_stored(pool, total_of(stream), bucket(stream, at), 1.0)
    if stream.half_life:
        copy_bytes(
            address_of(faded_total(stream)),
            address_of(faded_history(stream)),
            fading_bytes(stream.shape),
        )
    add_to_totals(pool, stream, rows_between(stream, stream.head, stream.end))
