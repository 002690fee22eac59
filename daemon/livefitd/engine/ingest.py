"""Deals a batch out to its streams."""

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Floats, Ints
from livefitd.engine.buckets import advance_clock, fold
from livefitd.engine.kept_rows import (
    add_to_totals,
    append_row,
    append_rows,
    fold_oldest,
    has_room,
    settle,
)
from livefitd.engine.layout import (
    NO_SLOT,
    REPORTED_SKIPS,
    Pool,
    Stream,
    pool_at,
    row_columns,
    stream_in,
    total_of,
    x_columns,
)
from livefitd.engine.sorting import in_order
from livefitd.native.jit import entry, kernel, long
from livefitd.native.memory import WORD, address_of, ints_at, prefetch
from livefitd.stats.rows import Rows, part, rows_of
from livefitd.stats.screen import ACCEPTED, FUTURE, REASON_COUNT, Screen, clean_stretch

_LONG_RUN = 16  # rows beyond `keep`, from which going straight to history is worth its checks
_LOOKAHEAD = 8  # streams, which is about as long as memory takes to answer


@entry
@long
def ingest(
    pool_address: int,
    slots: NDArray[np.int32],
    time: Ints,
    x: Floats,
    y: Floats,
    weight: Floats,
    latest: int,
    number: int,
    running: int,
) -> int:
    """Add change `number`, and return how many rows were skipped; the pool has the reasons.

    There is one slot for all rows or one for each. A time after `latest` is in the future.
    """
    pool, rows, size = pool_at(pool_address), rows_of(time, x, y, weight), len(y)
    assert len(time) == size and len(weight) in (0, size) and len(slots) in (1, size)
    for reason in range(REASON_COUNT):
        pool.skips[reason] = 0
    start = skipped = 0
    while start < size:
        slot, stop = int(slots[start]), size if len(slots) == 1 else start + 1
        while stop < size and slots[stop] == slot:
            stop += 1
        if stop + 2 * _LOOKAHEAD < len(slots):
            _prefetch(pool, slots[stop + 2 * _LOOKAHEAD], slots[stop + _LOOKAHEAD])
        reports = True
        while slot != NO_SLOT:
            stream = stream_in(pool, slot)
            if stream.shape == 0:
                break  # in a replay, a stream that was dropped later
            if stream.saved < number:
                assert len(x) == x_columns(stream) * size
                stream.changed, stream.received = number, running
                # Rows are taken in stretches without a skip; a long stretch is copied whole.
                screen = Screen(stream.shape, stream.rules, latest, stream.given, stream.reading)
                at, taken = start, 0
                while at < stop:
                    clean, reason = clean_stretch(rows, at, stop, screen)
                    if clean == 1 and has_room(stream, rows):
                        append_row(stream, rows, at)
                    elif clean:
                        _take(pool, stream, part(rows, at, clean))
                    at, taken = at + clean, taken + clean
                    if reason != ACCEPTED:
                        _skip(pool, stream, reason, at, reports)
                        at, skipped = at + 1, skipped + reports
                if taken:
                    stream.ahead = 0
            slot, reports = stream.twin, False
        start = stop
    return skipped


@kernel
def _prefetch(pool: Pool, later: int, sooner: int) -> None:
    """Interleaved streams miss the cache on every row: first their header, then its columns."""
    prefetch(address_of(stream_in(pool, later)))
    prefetch(address_of(stream_in(pool, later)) + 8 * WORD)
    stream = stream_in(pool, sooner)
    for column in range(min(row_columns(stream), 8)):
        prefetch(stream.rows + (column * stream.capacity + stream.end) * WORD)


@kernel
def _take(pool: Pool, stream: Stream, rows: Rows) -> None:
    passing = rows.size - max(stream.keep, 1)
    if passing > _LONG_RUN and in_order(rows.time, rows.size):
        settle(pool, stream)
        if ints_at(rows.time)[0] >= total_of(stream).last:
            # These would be folded as soon as they were kept, so they go straight to history.
            add_to_totals(pool, stream, part(rows, 0, passing))
            advance_clock(stream, rows)
            fold_oldest(pool, stream, stream.end - stream.head)
            fold(pool, stream, part(rows, 0, passing))
            rows = part(rows, passing, rows.size)
    append_rows(pool, stream, rows)


@kernel
def _skip(pool: Pool, stream: Stream, reason: int, row: int, reports: bool) -> None:
    stream.skipped[reason] += 1
    stream.ahead += reason == FUTURE
    if reports:
        if pool.skips[reason] < REPORTED_SKIPS:
            pool.skipped_rows[reason, pool.skips[reason]] = row
        pool.skips[reason] += 1
