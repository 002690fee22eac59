"""The usual codes for "no reading", such as 99.00 or -9999, which need little proof."""

import numpy as np
import polars as pl

from livefit.values.floats import Floats, Ints
from livefitd.feeds.values.outlying import NEAR, usual_range

_WRITTEN = [
    f"{sign}{'9' * whole}.{'9' * decimals}"
    for sign in "+-"
    for whole in range(2, 11)
    for decimals in range(6)
]
CODES = {float(np.float32(text)): float(text) for text in _WRITTEN if text.count("9") < 8} | {
    float(text): float(text) for text in _WRITTEN
}
"""The code that each value stands for. float32 holds 99.9 only roughly."""

_NEIGHBOURS = 0.05
"""A real value has at least this many readings near it for each time that it occurs."""
_DROPPED_BITS = np.uint64(47)
"""Five bits of a float's fraction are left, so that readings fall into few bins."""
BINS = 1 << 17


def bins_of(values: Floats) -> Ints:
    return (values.view(np.uint64) >> _DROPPED_BITS).view(np.int64)


_HAS_CODES = np.isin(np.arange(BINS), bins_of(np.array(list(CODES))))


def places_of_codes(values: Floats) -> Ints:
    likely = np.flatnonzero(_HAS_CODES.take(bins_of(values)))
    return likely.compress(pl.Series(values[likely]).is_in(list(CODES)).to_numpy())


def is_far(code: float, rows: int, values: Floats, counts: Ints) -> bool:
    """Whether a code of nines, which occurs in so many rows, stands apart from these readings."""
    reach = NEAR * abs(code)
    if counts[np.abs(values - code) < reach].sum() >= _NEIGHBOURS * rows:
        return False
    low, high = usual_range(values, counts)
    gap = max(low - code, code - high)
    return gap >= max(reach, (high - low) / 2) or code < 0 <= low
