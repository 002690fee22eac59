"""Kept rows. Arriving rows are only appended; `settle` does the rest, for many at once."""

from livefitd.engine.buckets import advance_clock, fold, set_clock
from livefitd.engine.layout import (
    Pool,
    Stream,
    column_rows,
    faded_total,
    reallocate,
    row_columns,
    row_time,
    rows_between,
    total_of,
    x_columns,
)
from livefitd.engine.sorting import interleave_new_rows, sort_new_rows
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, floats_at, ints_at
from livefitd.stats.accumulate import add_rows, tiles_at
from livefitd.stats.fading import add_fading_rows
from livefitd.stats.order import count_before
from livefitd.stats.rows import Rows, copy_rows, part

_SMALLEST_CAPACITY = 8
_LEAST_SLACK = 256
"""Rows that may wait beyond a small `keep`, since folding a few at a time is slow."""
_LARGEST_BURST = 16_384
"""Rows of one addition that may wait beyond `keep` until that addition ends."""


@kernel
def add_to_totals(pool: Pool, stream: Stream, rows: Rows) -> None:
    """Count rows that are in time order."""
    if rows.size:
        add_rows(total_of(stream), rows, tiles_at(pool.tiles))
        if stream.half_life:
            add_fading_rows(faded_total(stream), rows, stream.half_life, tiles_at(pool.tiles))


@kernel
def settle(pool: Pool, stream: Stream) -> None:
    """Bring the totals up to date, order the rows, and fold all but the newest `keep`."""
    if stream.end > stream.settled:
        sort_new_rows(stream)
        add_to_totals(pool, stream, rows_between(stream, stream.settled, stream.end))
        interleave_new_rows(stream)
        stream.settled = stream.end
    size = stream.end - stream.head
    if size > stream.keep or (size and row_time(stream, stream.head) < stream.horizon):
        too_old = count_before(stream.rows + stream.head * WORD, size, stream.horizon)
        advance_clock(stream, rows_between(stream, stream.head, stream.end))
        fold_oldest(pool, stream, max(size - stream.keep, too_old))
        set_clock(stream)


@kernel
def fold_oldest(pool: Pool, stream: Stream, count: int) -> None:
    fold(pool, stream, rows_between(stream, stream.head, stream.head + count))
    stream.head += count


@kernel
def append_row(stream: Stream, rows: Rows, at: int) -> None:
    assert has_room(stream, rows) and 0 <= at < rows.size
    target, stride = stream.rows + stream.end * WORD, stream.capacity * WORD
    ints_at(target)[0] = ints_at(rows.time)[at]
    for column in range(x_columns(stream)):
        target += stride
        floats_at(target)[0] = floats_at(rows.x + column * rows.stride)[at]
    floats_at(target + stride)[0] = floats_at(rows.y)[at]
    if stream.weighted:
        floats_at(target + 2 * stride)[0] = floats_at(rows.weight)[at] if rows.weight else 1.0
    stream.end += 1


@kernel
def has_room(stream: Stream, rows: Rows) -> bool:
    return stream.end < stream.capacity and (stream.weighted or not rows.weight)


@kernel
def append_rows(pool: Pool, stream: Stream, rows: Rows) -> None:
    # Late rows are far cheaper to sort and fold many at a time, so a burst borrows room.
    done, burst = 0, min(rows.size, _LARGEST_BURST)
    slack = _allowed_slack(pool, stream)
    slack = burst if burst > 4 * slack and not pool.frugal else slack
    while done < rows.size:
        if not has_room(stream, rows):
            _make_room(pool, stream, rows.size - done, rows.weight != 0, slack)
        source = part(rows, done, stream.capacity - stream.end)
        copy_rows(rows_between(stream, stream.end, stream.capacity), source)
        stream.end += source.size
        done += source.size
    if stream.capacity > stream.keep + _slack(stream):
        _make_room(pool, stream, 0, False, _slack(stream))


@kernel
def _slack(stream: Stream) -> int:
    """How many rows may wait beyond `keep`."""
    return max(stream.keep // 2, _LEAST_SLACK)


@kernel
def _allowed_slack(pool: Pool, stream: Stream) -> int:
    spare = stream.capacity - stream.keep
    return spare if pool.frugal and spare > 0 else _slack(stream)


@kernel
def growth_bytes(pool: Pool, stream: Stream, arriving: int, weighted: bool) -> int:
    """About how much more memory its rows take once so many more have come."""
    capacity, columns = stream.capacity, row_columns(stream)
    if stream.end + arriving > capacity:
        rest = stream.end + arriving - capacity
        size, slack = min(capacity, stream.keep), _allowed_slack(pool, stream)
        capacity = _next_capacity(stream, size, rest, slack)
    grown = capacity * (columns + (weighted and not stream.weighted))
    return max(grown - stream.capacity * columns, 0) * WORD


@kernel
def _next_capacity(stream: Stream, size: int, wanted: int, slack: int) -> int:
    capacity = max(2 * size, size + wanted, stream.capacity, _SMALLEST_CAPACITY)
    if capacity >= stream.keep:  # so that a stream which is full needs no more
        capacity = max(capacity, stream.keep + stream.keep // 2 + _SMALLEST_CAPACITY)
    return min(capacity, stream.keep + slack)


@kernel
def remove_rows(stream: Stream, start: int, stop: int) -> None:
    """Remove rows from a settled stream. The caller mends the totals."""
    later = rows_between(stream, stop, stream.end)
    copy_rows(rows_between(stream, start, stream.end), later)
    stream.end = stream.settled = stream.end - (stop - start)


@kernel
def _make_room(pool: Pool, stream: Stream, wanted: int, weighted: bool, slack: int) -> None:
    settle(pool, stream)
    size, columns = stream.end - stream.head, row_columns(stream)
    capacity = _next_capacity(stream, size, wanted, slack)
    adds_weights = weighted and not stream.weighted
    target = stream.rows
    if capacity != stream.capacity or adds_weights:
        target = reallocate(pool, 0, 0, capacity * (columns + adds_weights) * WORD)
    inputs, kept = x_columns(stream), rows_between(stream, stream.head, stream.end)
    stream.weighted |= weighted
    copy_rows(column_rows(target, capacity * WORD, capacity, inputs, stream.weighted), kept)
    if target != stream.rows:
        reallocate(pool, stream.rows, stream.capacity * columns * WORD, 0)
    stream.rows, stream.capacity, stream.head = target, capacity, 0
    stream.end = stream.settled = size
