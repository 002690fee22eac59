"""Copies a stream into another pool in two steps, of which only the quick one reads the original.

The system takes seven times as long to provide fresh pages as it takes to fill them.
"""

from livefitd.engine import layout
from livefitd.engine.layout import pool_at, reallocate, row_columns, rows_between, stream_in
from livefitd.native.jit import entry, long
from livefitd.native.memory import WORD, address_of, bytes_at, copy_bytes
from livefitd.stats import sums
from livefitd.stats.rows import copy_rows

_PAGE_BYTES = 4096


@entry
@long
def reserve_rows(pool_address: int, slot: int, size: int) -> None:
    pool = pool_at(pool_address)
    stream = stream_in(pool, slot)
    assert stream.capacity == 0
    capacity = size // (row_columns(stream) * WORD)
    size = capacity * row_columns(stream) * WORD
    stream.rows, stream.capacity = reallocate(pool, 0, 0, size), capacity
    for at in range(0, size, _PAGE_BYTES):
        bytes_at(stream.rows)[at] = 0


@entry
def clone_stream(pool_address: int, slot: int, source_address: int, source_slot: int) -> None:
    """The original is settled. The clone is empty, and has the same blueprint."""
    pool, original = pool_at(pool_address), stream_in(pool_at(source_address), source_slot)
    clone, size = stream_in(pool, slot), original.end - original.head
    assert clone.end == clone.bucket_capacity == 0 and original.settled == original.end
    assert layout.totals_bytes(clone) == layout.totals_bytes(original)
    reserved = clone.capacity * row_columns(clone) * WORD
    rows = reallocate(pool, clone.rows, reserved, size * row_columns(original) * WORD)
    clone.rows, clone.capacity, clone.weighted = rows, size, original.weighted
    history_bytes = original.bucket_count * sums.size_bytes(original.shape)
    buckets, totals = reallocate(pool, 0, 0, history_bytes), clone.totals
    # The header comes last, so that a failed allocation leaves nothing shared.
    copy_bytes(address_of(clone), address_of(original), layout.STREAM_BYTES)
    clone.rows, clone.buckets, clone.totals, clone.twin = rows, buckets, totals, layout.NO_SLOT
    clone.head, clone.settled, clone.end, clone.capacity = 0, size, size, size
    clone.bucket_capacity = original.bucket_count
    copy_rows(rows_between(clone, 0, size), rows_between(original, original.head, original.end))
    copy_bytes(buckets, original.buckets, history_bytes)
    copy_bytes(totals, original.totals, layout.totals_bytes(original))
