"""History: sums of older samples, in time buckets that widen with age.

A sample's bucket depends only on its time and on the stream's clock. The widths nest, so a bucket
made earlier is always part of the one that is due later, and coarsening can wait for a query.
The clock is the time of a recent sample, but not the newest: joined buckets cannot be split again,
so a few wrong times must not age the others.
"""

from livefit.values.times import DAY, EARLIEST, SECOND
from livefitd.engine.layout import Pool, Stream, bucket, faded_history, reallocate, row_time
from livefitd.native.jit import kernel
from livefitd.native.memory import address_of, copy_bytes, ints_at, release, resize
from livefitd.stats import sums
from livefitd.stats.accumulate import add_rows, tiles_at
from livefitd.stats.fading import add_fading_rows
from livefitd.stats.order import count_before
from livefitd.stats.rows import Rows, part
from livefitd.stats.sums import Sums, sums_at

WIDTHS = (
    DAY,
    *(minutes * 60 * SECOND for minutes in (360, 180, 60, 30, 15, 5, 1)),
    *(seconds * SECOND for seconds in (30, 15, 5, 1)),
    *(milliseconds * 10**6 for milliseconds in (500, 100, 20, 5, 1)),
)
AGE_PER_WIDTH = 20
BASELINE_CELLS = 48
"""A baseline keeps its edges and so many parts for ever, so that its fit and noise stay known."""
_FEWEST_DOUBTED = 64
"""Even with a small `keep`, a burst of this many wrong times costs no history."""


@kernel
def _doubted(stream: Stream) -> int:
    """How many of the newest samples do not move the clock."""
    return max(stream.keep // 8, _FEWEST_DOUBTED)


@kernel
def set_clock(stream: Stream) -> None:
    """For a settled stream. It depends on the samples alone, so a delete may move it back."""
    passed, at = _doubted(stream) - (stream.end - stream.head), stream.bucket_count
    if passed < 0:
        stream.clock = row_time(stream, stream.end - 1 - _doubted(stream))
        return
    while at and passed >= 0:
        at -= 1
        passed -= bucket(stream, at).count
    stream.clock = bucket(stream, at).first if passed < 0 else EARLIEST


@kernel
def advance_clock(stream: Stream, rows: Rows) -> None:
    """Move it on to these sorted rows, so that they fold into no more buckets than need be."""
    if rows.size > _doubted(stream):
        stream.clock = max(stream.clock, ints_at(rows.time)[rows.size - 1 - _doubted(stream)])


@kernel
def bucket_end(stream: Stream, clock: int, time: int) -> int:
    """Where the widest bucket ends that may hold this time."""
    end, start, stop = _aged_end(stream, clock, time), stream.baseline_start, stream.baseline_end
    if start == stop or time >= stop:
        return end
    if time < start or start < EARLIEST:
        return min(end, start if time < start else stop)
    width = (stop - start) // BASELINE_CELLS + 1
    return min(end, stop, time + width - (time - start) % width)


@kernel
def _aged_end(stream: Stream, clock: int, time: int) -> int:
    for width in WIDTHS:
        age = AGE_PER_WIDTH * width
        if width > stream.resolution:
            age = max(age, stream.retain)
        if clock - time > age and clock - (time // width + 1) * width >= age:
            return (time // width + 1) * width
    return (time // WIDTHS[-1] + 1) * WIDTHS[-1]


@kernel
def buckets_under(stream: Stream, settings: Stream, clock: int) -> int:
    """How many buckets the stream would be left with under these settings and this clock."""
    count, end = 0, sums.NO_TIME
    for at in range(stream.bucket_count):
        first = bucket(stream, at).first
        if first >= end:
            count, end = count + 1, bucket_end(settings, clock, first)
    return count


@kernel
def history_growth(stream: Stream, arriving: int, earliest: int, latest: int) -> int:
    """About how many more bytes a settled stream's buckets take, for samples between two times."""
    size = stream.end - stream.head
    folding, clock = size + arriving - stream.keep, stream.clock
    if stream.bucket_count + folding <= stream.bucket_capacity:
        return 0
    if arriving > _doubted(stream):
        clock = max(clock, latest - (latest - earliest) // arriving * _doubted(stream))
    time = min(earliest, row_time(stream, stream.head)) if size else earliest
    last = row_time(stream, stream.head + folding - 1) if 0 < folding <= size else latest
    added = _doubted(stream) if last > clock else 0  # these lie after the clock, one to a bucket
    while time <= min(last, clock) and added < folding:
        added, time = added + 1, bucket_end(stream, clock, time)
    count = stream.bucket_count + min(added, folding)
    if count > stream.bucket_capacity:
        count = min(count, buckets_under(stream, stream, clock) + min(added, folding))
    grown = _roomiest(count) - stream.bucket_capacity if count > stream.bucket_capacity else 0
    return grown * sums.size_bytes(stream.shape)


@kernel
def fold(pool: Pool, stream: Stream, rows: Rows) -> None:
    """Move rows, which are in time order, into history."""
    if rows.size == 0:
        return
    tiles, earlier, capacity = tiles_at(pool.tiles), stream.bucket_count, stream.bucket_capacity
    start = 0
    while start < rows.size:
        rest = part(rows, start, rows.size)
        size = count_before(
            rest.time, rest.size, bucket_end(stream, stream.clock, ints_at(rest.time)[0])
        )
        add_rows(new_bucket(pool, stream), part(rest, 0, size), tiles)
        start += size
    if stream.half_life:
        add_fading_rows(faded_history(stream), rows, stream.half_life, tiles)
    place_new_buckets(stream, earlier)
    if stream.bucket_capacity > capacity:
        coarsen(pool, stream)
        if pool.frugal and stream.bucket_count <= capacity:
            _set_capacity(pool, stream, capacity)


@kernel
def new_bucket(pool: Pool, stream: Stream) -> Sums:
    """An empty bucket after the others. `place_new_buckets` must follow."""
    if stream.bucket_count == stream.bucket_capacity:
        _set_capacity(pool, stream, _roomy(stream.bucket_count))
    stream.bucket_count += 1
    added = bucket(stream, stream.bucket_count - 1)
    sums.clear(added, stream.shape)
    return added


@kernel
def place_new_buckets(stream: Stream, earlier: int) -> None:
    """Sort the buckets after the first `earlier` in among those, and join the ones that meet."""
    added, size = stream.bucket_count - earlier, sums.size_bytes(stream.shape)
    if added and earlier and bucket(stream, earlier).first < bucket(stream, earlier - 1).first:
        waiting = resize(0, added * size)
        copy_bytes(waiting, address_of(bucket(stream, earlier)), added * size)
        for left in range(added, 0, -1):
            incoming, later = sums_at(waiting + (left - 1) * size), earlier
            while earlier and bucket(stream, earlier - 1).first > incoming.first:
                earlier -= 1
            _move(stream, earlier + left, earlier, later - earlier)
            sums.copy(bucket(stream, earlier + left - 1), incoming)
        release(waiting)
    _join_from(stream, max(earlier - 1, 0))
    _set_horizon(stream)


@kernel
def coarsen(pool: Pool, stream: Stream) -> None:
    if stream.coarsened != stream.clock:
        stream.coarsened = stream.clock
        _join_from(stream, 0)
    if stream.bucket_capacity > _roomiest(stream.bucket_count):
        _set_capacity(pool, stream, _roomy(stream.bucket_count))


@kernel
def remove_buckets(stream: Stream, start: int, stop: int) -> None:
    _move(stream, start, stop, stream.bucket_count - stop)
    stream.bucket_count -= stop - start
    _set_horizon(stream)


@kernel
def _set_horizon(stream: Stream) -> None:
    count = stream.bucket_count
    stream.horizon = bucket(stream, count - 1).last if count else sums.NO_TIME


@kernel
def buckets_ending_before(stream: Stream, time: int) -> int:
    low, high = 0, stream.bucket_count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if bucket(stream, middle).last < time else (low, middle)
    return low


@kernel
def _join_from(stream: Stream, start: int) -> None:
    kept, limit = start, sums.NO_TIME
    for at in range(start, stream.bucket_count):
        incoming = bucket(stream, at)
        if incoming.first < limit:
            sums.merge(bucket(stream, kept - 1), incoming)
        else:
            limit = bucket_end(stream, stream.clock, incoming.first)
            _move(stream, kept, at, 1)
            kept += 1
        # A bucket that was made under coarser settings reaches past that end.
        limit = max(limit, bucket(stream, kept - 1).last + 1)
    stream.bucket_count = kept


@kernel
def _move(stream: Stream, target: int, source: int, count: int) -> None:
    if count and target != source:
        size = count * sums.size_bytes(stream.shape)
        copy_bytes(address_of(bucket(stream, target)), address_of(bucket(stream, source)), size)


@kernel
def _roomy(count: int) -> int:
    return count + count // 8 + 4


@kernel
def _roomiest(count: int) -> int:
    return _roomy(count) + count // 16


@kernel
def _set_capacity(pool: Pool, stream: Stream, capacity: int) -> None:
    size = sums.size_bytes(stream.shape)
    old_bytes = stream.bucket_capacity * size
    stream.buckets = reallocate(pool, stream.buckets, old_bytes, capacity * size)
    stream.bucket_capacity = capacity
