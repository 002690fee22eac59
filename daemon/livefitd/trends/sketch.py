"""A few numbers that picture the recent past of a trace."""

import math

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.trends.trace import Trace, first_within

SKETCH_PARTS = 48
_RECENT_SECONDS = 7 * 86_400.0


@kernel
def sketch(trace: Trace, means: Floats) -> None:
    """The mean of y in equal parts of the last week, or NaN where there is no point.

    A slow sensor's goes back further, to have a point for each part. The last part is the newest
    point alone, so that a sudden change shows at its full height.
    """
    last, counts = trace.size - 1, trace.spare
    for part in range(SKETCH_PARTS):
        means[part] = counts[part] = 0.0
    first = max(min(first_within(trace, 0, _RECENT_SECONDS), trace.size - SKETCH_PARTS), 0)
    length = trace.time[max(last, 0)] - trace.time[first]
    for at in range(first, trace.size):
        elapsed = trace.time[at] - trace.time[first]
        share = elapsed / length if length > 0 else (at - first) / max(last - first, 1)
        part = min(int(share * (SKETCH_PARTS - 1)), SKETCH_PARTS - 2)
        part = SKETCH_PARTS - 1 if at == last else part
        means[part] += trace.count[at] * trace.y[at]
        counts[part] += trace.count[at]
    for part in range(SKETCH_PARTS):
        means[part] = means[part] / counts[part] if counts[part] else math.nan
