"""Finds the buckets and rows that lie inside a span."""

from typing import NamedTuple

from msgspec import Struct

from livefit.values.times import DAY
from livefit.values.times import OPEN_START as OPEN_START
from livefitd.engine.buckets import buckets_ending_before
from livefitd.engine.layout import Stream, bucket, row_time, total_of
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, dtype_of, struct_at
from livefitd.stats.order import count_before

OPEN_END = 2**63 - 1
AFTER_NEWEST = OPEN_END - 1

ANSWERED, STRADDLED, PAST_KEEP, NEEDS_ROWS = range(4)
_MOST_LOST = 0.1

# The year 1970 and January 2000, with a day on each side for time zones.
_UNSET_CLOCKS = ((-DAY, 366 * DAY), (10_956 * DAY, 10_989 * DAY))
_UNSET_GAP = 3654 * DAY  # over ten years, however many are leap years


class Span(NamedTuple):
    """A span as it was asked for."""

    start: int = OPEN_START
    end: int = OPEN_END
    duration: int = 0
    """If not 0, the start is this long before the end."""
    newest: int = 0
    """If not 0, only the newest so many samples."""
    run: bool = False
    whole: bool = False
    """No span was given."""


WHOLE = Span(whole=True)


class Selection(Struct):
    """A span as it falls on one stream."""

    refusal: int
    first_bucket: int
    stop_bucket: int
    first_row: int
    stop_row: int
    omitted: int
    start: int
    end: int
    wider_start: int
    """The nearest span around it that splits no bucket."""
    wider_end: int
    newest: int
    """The time of the stream's newest sample, inside the span or not."""
    skipped: int
    discounted: int
    unset: int
    """How many samples were left out for coming from an unset clock. `omitted` excludes them."""
    oldest: int


span_at = struct_at(Span)
selection_at = struct_at(Selection)
SELECTION_BYTES = dtype_of(Selection).itemsize


@kernel
def select(stream: Stream, span: Span, found: Selection) -> None:
    """Place a span on a stream that is settled and coarsened. It does not look for a run."""
    total = total_of(stream)
    end = span.end
    if end == AFTER_NEWEST:
        end = total.last + 1 if total.count else 0
    start = max(end, OPEN_START + span.duration) - span.duration if span.duration else span.start
    end = max(start, end)
    found.refusal, found.omitted, found.discounted, found.newest = ANSWERED, 0, 0, total.last
    found.unset, found.oldest = 0, total.first
    found.start = found.wider_start = start
    found.end = found.wider_end = end
    found.skipped = 0
    for skipped in stream.skipped:
        found.skipped += skipped
    if span.whole:
        found.first_row, found.stop_row = stream.head, stream.end
        found.first_bucket, found.stop_bucket = 0, stream.bucket_count
        if stream.timed:
            _omit_unset(stream, found)
        return
    times, size = stream.rows + stream.head * WORD, stream.end - stream.head
    found.first_row = stream.head + count_before(times, size, start)
    found.stop_row = stream.head + count_before(times, size, end)
    lost = _select_buckets(stream, found)
    if span.newest:
        reaches_history = found.stop_bucket > found.first_bucket or found.omitted > 0
        if found.stop_row - found.first_row < span.newest and reaches_history:
            found.refusal = PAST_KEEP
        found.first_row = max(found.first_row, found.stop_row - span.newest)
        found.first_bucket, found.omitted = found.stop_bucket, 0
    elif found.omitted and lost > _MOST_LOST * (min(end, total.last + 1) - max(start, total.first)):
        found.refusal = STRADDLED


@kernel
def _omit_unset(stream: Stream, found: Selection) -> None:
    """Leave out oldest samples that are dated where clocks start, long before the next one."""
    first, size = found.oldest, stream.end - stream.head
    for earliest, end in _UNSET_CLOCKS:
        if earliest <= first < end and found.newest - first > _UNSET_GAP:
            buckets = buckets_ending_before(stream, end)
            row = stream.head + count_before(stream.rows + stream.head * WORD, size, end)
            if buckets < stream.bucket_count:
                after = bucket(stream, buckets).first
                before = bucket(stream, buckets - 1).last if buckets else after
            else:
                after = row_time(stream, row)
                before = row_time(stream, row - 1) if row > stream.head else stream.horizon
            unset = row - stream.head
            for at in range(buckets):
                unset += bucket(stream, at).count
            spacing = (found.newest - after) // max(total_of(stream).count - unset - 1, 1)
            if after - before > _UNSET_GAP and (after - before) // 2 > spacing:
                found.first_bucket, found.first_row, found.start, first = buckets, row, after, after
                found.unset = unset


@kernel
def omit_ties(stream: Stream, found: Selection) -> None:
    """Rows at the last moment of an omitted bucket go with it, so that a fit has all or none."""
    if found.omitted and found.first_bucket == stream.bucket_count:
        times, size = stream.rows + found.first_row * WORD, found.stop_row - found.first_row
        ties = count_before(times, size, stream.horizon + 1)
        found.first_row, found.omitted = found.first_row + ties, found.omitted + ties


@kernel
def _select_buckets(stream: Stream, found: Selection) -> int:
    """Returns how much of the span lies in buckets that straddle its edges."""
    start, end = found.start, found.end
    first, stop = buckets_ending_before(stream, start), buckets_ending_before(stream, end)
    found.first_bucket, found.stop_bucket = first, stop
    lost = 0
    for at in (first, stop if stop > first else stream.bucket_count):
        if at < stream.bucket_count and start < end:
            edge = bucket(stream, at)
            if edge.first < start or edge.first < end <= edge.last:
                lost += min(edge.last + 1, end) - max(edge.first, start)
                found.omitted += edge.count
                found.wider_start = min(found.wider_start, edge.first)
                found.wider_end = max(found.wider_end, edge.last + 1)
                found.first_bucket += at < stop
    return lost
