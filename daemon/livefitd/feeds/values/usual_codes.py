"""The usual codes for "no reading", such as 99.00, -9999 or 65535, which need little proof."""

import numpy as np
import polars as pl

from livefit.values.floats import Floats, Ints
from livefitd.feeds.values.outlying import NEAR, usual_range

_NINES = [
    f"{sign}{'9' * whole}.{'9' * decimals}"
    for sign in "+-"
    for whole in range(2, 11)
    for decimals in range(6)
]
_INTEGER_ENDS = [
    *(end / scale for end in (-32768, -32767, 32767, 65535) for scale in (1, 10, 100)),
    *(-127.0, -128.0, -(2.0**31), 2.0**31 - 1, 2.0**32 - 1),
]
"""A 16-bit register may count tenths or hundredths. 127 and 255 are too often a real "on"."""
_IN_FLOAT32 = [*(float(text) for text in _NINES if text.count("9") < 8), *_INTEGER_ENDS]
CODES = {float(np.float32(code)): code for code in _IN_FLOAT32} | {
    code: code for code in (*map(float, _NINES), *_INTEGER_ENDS)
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
    """Whether a usual code, which occurs in so many rows, stands apart from these readings."""
    reach = NEAR * abs(code)
    if counts[np.abs(values - code) < reach].sum() >= _NEIGHBOURS * rows:
        return False
    low, high = usual_range(values, counts)
    gap = max(low - code, code - high)
    return gap >= max(reach, (high - low) / 2) or code < 0 <= low
