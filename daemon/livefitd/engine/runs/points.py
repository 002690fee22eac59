"""A selection as one series of points: its buckets, by their means, and then its rows."""

import math

from livefitd.engine.layout import Stream, bucket, row_time, rows_between
from livefitd.engine.spans import Selection
from livefitd.native.jit import kernel
from livefitd.native.memory import floats_at
from livefitd.stats import sums
from livefitd.stats.rows import split_time


@kernel
def point(stream: Stream, found: Selection, at: int) -> tuple[float, float]:
    """y against the one input, or against time if there are several."""
    inputs = sums.inputs_of(stream.shape)
    if found.first_bucket + at < found.stop_bucket:
        summed = bucket(stream, found.first_bucket + at)
        middle = split_time(summed.first + (summed.last - summed.first) // 2)
        return sums.mean(summed, 0) if inputs == 1 else middle[0] + middle[1], sums.mean(
            summed, inputs
        )
    row = found.first_row + at - (found.stop_bucket - found.first_bucket)
    rows = rows_between(stream, row, row + 1)
    whole, fraction = split_time(row_time(stream, row))
    return floats_at(rows.x)[0] if rows.x and inputs == 1 else whole + fraction, floats_at(rows.y)[
        0
    ]


@kernel
def stray_reach(stream: Stream, found: Selection, at: int) -> float:
    """How far a few stray readings may have moved a bucket's mean. For a row, 0.

    One stray of size s moves the mean by s/n, and adds about s² to the squares.
    """
    if found.first_bucket + at >= found.stop_bucket:
        return 0.0
    summed = bucket(stream, found.first_bucket + at)
    y = sums.columns_of(summed.shape) - 1
    return math.sqrt(3 * abs(sums.product(summed, y, y)[0]) / (sums.weight(summed) * summed.count))
