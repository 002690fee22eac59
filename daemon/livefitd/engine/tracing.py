"""Turns a selection into a trace, to find its last run, or to forecast or sketch it."""

import math

import numpy as np
from numpy.typing import NDArray

from livefitd.engine.layout import Pool, Stream, bucket, pool_at, row_time, rows_between, stream_in
from livefitd.engine.spans import PAST_KEEP, SELECTION_BYTES, Selection, selection_at
from livefitd.engine.summing import selected_count
from livefitd.native.jit import entry, kernel, long
from livefitd.native.memory import WORD, dtype_of, floats_at, struct_at
from livefitd.stats import sums
from livefitd.stats.order import median
from livefitd.stats.rows import column_of
from livefitd.stats.sums import Sums
from livefitd.trends.cleaning import clean
from livefitd.trends.cycles import Cycle
from livefitd.trends.jumps import Steps
from livefitd.trends.motion import Cells
from livefitd.trends.paths import Draft
from livefitd.trends.projection import Projection, project
from livefitd.trends.runs import find_runs, runs_at
from livefitd.trends.sketch import SKETCH_PARTS, sketch
from livefitd.trends.trace import MOST_POINTS, Trace, move_point, probes, rate_between, trace_at

# Of the rows, and again of the buckets, a trace holds all the newest, then fewer as they age,
# and at most so many of the oldest.
_ALL_NEWEST, _PER_AGE, _MOST_OLDEST = 1024, 256, 2048
_AGE_PER_GROUP, _MEDIAN_REACH = 32, 7  # about as wide as buckets; 15 rows of each are read

_STRAYS = 3  # in one bucket, all to one side
_NOISIER = 4.0  # times the variance of the calmest bucket nearby

_steps_at, _cycle_at = struct_at(Steps), struct_at(Cycle)
_cells_at, _draft_at, _projection_at = struct_at(Cells), struct_at(Draft), struct_at(Projection)
_PROJECTION_BYTES = dtype_of(Projection).itemsize


@kernel
def _is_empty(found: Selection) -> bool:
    return found.stop_bucket <= found.first_bucket and found.stop_row <= found.first_row


@kernel
def _newest_time(stream: Stream, found: Selection) -> int:
    if found.stop_row > found.first_row:
        return row_time(stream, found.stop_row - 1)
    return bucket(stream, found.stop_bucket - 1).last


@kernel
def _trace_runs(pool: Pool, stream: Stream, found: Selection, against_x: bool) -> Trace:
    """Fill the pool's trace, steps, cycle and runs from a selection that is not empty."""
    trace = trace_at(pool.trace)
    _fill(trace, stream, found)
    if stream.trend:
        _undo_strays(trace, stream, found)
    elif against_x:
        _relate_to_x(trace, stream, found)
    clean(trace)
    find_runs(
        trace, not against_x, _steps_at(pool.steps), _cycle_at(pool.cycle), runs_at(pool.runs)
    )
    return trace


@kernel
def narrow_to_run(pool: Pool, stream: Stream, found: Selection) -> None:
    if not _is_empty(found):
        trace = _trace_runs(pool, stream, found, not stream.trend)
        _keep_last_run(pool, stream, found, trace)


@kernel
def _keep_last_run(pool: Pool, stream: Stream, found: Selection, trace: Trace) -> None:
    """Narrow the selection from which the pool's runs were found."""
    runs, buckets = runs_at(pool.runs), found.stop_bucket - found.first_bucket
    first = runs.first[runs.count - 1]
    if runs.count == 1 and not _follows_strays(trace, stream, found):
        return
    start = trace.place[first]
    before, steps = trace.place[max(first - 1, 0)], _steps_at(pool.steps)
    for at in range(steps.count if start - before > 1 else 0):
        before = trace.place[steps.before[at]] if steps.after[at] == first else before
    # The trace may have left out rows here, so look among them for the jump itself.
    while stream.trend and start >= buckets and start - max(before, buckets - 1) > 1:
        middle = (max(before, buckets - 1) + start) // 2
        y = _point(stream, found, middle)[2]
        is_after = abs(y - _point(stream, found, start)[2]) < abs(
            y - _point(stream, found, before)[2]
        )
        before, start = (before, middle) if is_after else (middle, start)
    found.first_bucket += min(start, buckets)
    found.first_row += max(start - buckets, 0)


@kernel
def _follows_strays(trace: Trace, stream: Stream, found: Selection) -> bool:
    """Whether cleaning dropped points from long before the others."""
    oldest = (_point(stream, found, 0)[0] - _newest_time(stream, found)) / 1e9
    return stream.trend and oldest < 2 * trace.time[0] and trace.size > 2


@kernel
def _point(stream: Stream, found: Selection, place: int) -> tuple[int, float, float, int]:
    """The time, first input, y and count at a place. Places number the buckets, then the rows."""
    inputs = sums.inputs_of(stream.shape)
    if found.first_bucket + place < found.stop_bucket:
        summed = bucket(stream, found.first_bucket + place)
        x = sums.mean(summed, inputs - 1 if stream.trend else 0)
        y = sums.mean(summed, stream.reading)
        middle = summed.first + (summed.last - summed.first) // 2
        time = (
            min(max(int(x * sums.TIME_UNIT), summed.first), summed.last) if stream.trend else middle
        )
        return time, x, y, summed.count
    at = found.first_row + place - (found.stop_bucket - found.first_bucket)
    row = rows_between(stream, at, at + 1)
    y = floats_at(column_of(row, stream.reading, inputs))[0]
    return row_time(stream, at), floats_at(row.x)[0] if row.x else 0.0, y, 1


@kernel
def _fill(trace: Trace, stream: Stream, found: Selection) -> None:
    buckets, newest = found.stop_bucket - found.first_bucket, _newest_time(stream, found)
    at = MOST_POINTS
    for first, size in ((buckets, found.stop_row - found.first_row), (0, buckets)):
        age, widest = 0, size // _MOST_OLDEST + 1
        while age < size:
            at, place = at - 1, first + size - 1 - age
            assert at >= 0
            time, _, trace.y[at], trace.count[at] = _point(stream, found, place)
            stride = 1 if age < _ALL_NEWEST else min(age // _PER_AGE, widest)
            if stream.trend and place >= buckets and age >= _ALL_NEWEST:
                share = min(1 / _AGE_PER_GROUP, stream.resolution / max(newest - time, 1))
                group = min(int(age * share), size - age)
                if group > max(stride, 2):
                    stride, place = group, place - group // 2
                    time = _point(stream, found, place)[0]
                    trace.count[at] = group
                    trace.y[at] = _median_around(trace, stream, found, place, group)
            trace.time[at], trace.place[at] = (time - newest) / 1e9, place
            age += stride
    trace.size = MOST_POINTS - at
    for target in range(trace.size):
        move_point(trace, target, at + target)


@kernel
def _median_around(trace: Trace, stream: Stream, found: Selection, place: int, size: int) -> float:
    """Stands in for the bucket that so many rows would be, so that `keep` matters little."""
    reach = min((size - 1) // 2, _MEDIAN_REACH)
    for at in range(-reach, reach + 1):
        trace.spare[reach + at] = _point(stream, found, place + at * (size // (2 * reach + 1)))[2]
    return median(trace.spare, 2 * reach + 1)


@kernel
def _undo_strays(trace: Trace, stream: Stream, found: Selection) -> None:
    """Move each bucket's mean towards its neighbours', as far as wild readings may have moved it.

    One of size s moves the mean of n by s/n, and adds about s²/n to their variance.
    """
    buckets, variance = 0, trace.spare
    while buckets < trace.size and found.first_bucket + trace.place[buckets] < found.stop_bucket:
        variance[buckets] = _variance_about_line(
            bucket(stream, found.first_bucket + trace.place[buckets]), stream.reading
        )
        buckets += 1
    for at in range(min(buckets, trace.size - 1)):
        calm = variance[at]
        for near in range(max(at - 2, 0), min(at + 3, buckets)):
            calm = min(calm, variance[near])
        excess = max(variance[at] - _NOISIER * calm, 0.0)
        reach, calmest = math.sqrt(_STRAYS * excess / trace.count[at]), at + 1
        if reach > 0:
            while calmest + 1 < min(at + 4, buckets) and variance[calmest] > _NOISIER * calm:
                calmest += 1
            rate = (
                rate_between(trace, at - 1, calmest)
                if at
                else rate_between(trace, calmest, min(calmest + 3, trace.size - 1))
            )
            between = trace.y[calmest] + rate * (trace.time[at] - trace.time[calmest])
            trace.y[at] = min(max(between, trace.y[at] - reach), trace.y[at] + reach)


@kernel
def _variance_about_line(summed: Sums, reading: int) -> float:
    """The variance of the readings in a trend's bucket, around their own line."""
    t = sums.first_column(summed.shape, sums.inputs_of(summed.shape) - 1)
    y = sums.first_column(summed.shape, reading)
    tt, ty = sums.product(summed, t, t)[0], sums.product(summed, t, y)[0]
    squares = sums.product(summed, y, y)[0] - (ty / tt * ty if tt > 0 else 0.0)
    return float(max(squares, 0.0) / sums.weight(summed))


@kernel
def _relate_to_x(trace: Trace, stream: Stream, found: Selection) -> None:
    """For a stream with inputs: order alone stands for time, and one input's effect is removed."""
    count, has_one = 0, sums.inputs_of(stream.shape) == 1
    for at in range(*probes(trace, 1, trace.size)):
        run = (
            _point(stream, found, trace.place[at])[1]
            - _point(stream, found, trace.place[at - 1])[1]
        )
        trace.spare[count] = (trace.y[at] - trace.y[at - 1]) / run
        count += abs(trace.spare[count]) < 1e100
    slope = median(trace.spare, count) * has_one
    for at in range(trace.size):
        trace.y[at] -= slope * _point(stream, found, trace.place[at])[1]
        trace.time[at] = trace.place[at] - trace.place[trace.size - 1]


@entry
@long
def forecast_selections(
    pool_address: int, slots: NDArray[np.int32], selections: int, z: float, out: int
) -> None:
    """Write a `Projection`, into zeroed memory, of what `select_spans` found in each stream."""
    pool = pool_at(pool_address)
    runs, cycle = runs_at(pool.runs), _cycle_at(pool.cycle)
    for at in range(len(slots)):
        stream, found = stream_in(pool, slots[at]), selection_at(selections + at * SELECTION_BYTES)
        projection = _projection_at(out + at * _PROJECTION_BYTES)
        if _is_empty(found) or found.refusal == PAST_KEEP:
            continue
        trace = _trace_runs(pool, stream, found, False)
        project(trace, runs, cycle, _cells_at(pool.cells), _draft_at(pool.draft), z, projection)
        projection.reading = _point(stream, found, trace.place[trace.size - 1])[2]
        newest = found.stop_bucket - found.first_bucket + found.stop_row - found.first_row - 1
        is_kept = trace.place[trace.size - 1] == newest
        projection.doubted = math.nan if is_kept else _point(stream, found, newest)[2]
        projection.end = _newest_time(stream, found)
        _keep_last_run(pool, stream, found, trace)
        projection.n = selected_count(stream, found)
        if found.stop_bucket > found.first_bucket:
            projection.since = bucket(stream, found.first_bucket).first
        else:
            projection.since = row_time(stream, found.first_row)


@entry
def sketch_selections(
    pool_address: int, slots: NDArray[np.int32], selections: int, out: int
) -> None:
    """Write a `sketch` of what `select_spans` found in each stream."""
    pool = pool_at(pool_address)
    trace = trace_at(pool.trace)
    for at in range(len(slots)):
        stream, found = stream_in(pool, slots[at]), selection_at(selections + at * SELECTION_BYTES)
        trace.size = 0
        if not _is_empty(found):
            _fill(trace, stream, found)
        sketch(trace, floats_at(out + at * SKETCH_PARTS * WORD))
