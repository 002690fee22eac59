"""Whether any repeated value, such as -200 or 85, lies too far out to be a reading.

Real values repeat too, so each of these is let through:

- 0, and anything between 0 and the readings: a meter that was reset, a machine on standby;
- a value that readings come close to: a sensor that saturates, a tank that is full;
- one of a few levels, or -1 among whole numbers: a set point, a switch, a tariff, a state;
- a value at which machines are held: a heater's 2000 W, a valve's 100%, a freezer's -18 °C.
"""

import numpy as np

from livefit.values.floats import Floats, Ints

NEAR = 1 / 3
"""A reading within this share of a value's size is near it. Humidity of 70% may go on to 99."""
STRAYS = 0.01
"""The share of the readings at each end that does not count towards their range."""
FEWEST_REPEATS = 3
"""A spike may be logged twice."""
FEWEST_LEVELS = 16
"""With fewer distinct readings, a column may be a choice among levels and not a measurement."""
_SLIGHTLY_NEGATIVE = 0.05
"""The share of their range by which readings may dip below 0, as an inverter's do at night."""
_COLDEST_FREEZER, _WARMEST_FREEZER = -80, -10
_LARGEST_RATING = 100_000
"""A round number up to this may be a rated power or a full scale. One such as 1e20 is a code."""


def usual_range(values: Floats, counts: Ints) -> tuple[float, float]:
    low, high = np.quantile(values, [STRAYS, 1 - STRAYS], weights=counts, method="inverted_cdf")
    return float(low), float(high)


def is_outlying(value: float, others: Floats, counts: Ints) -> bool:
    """`others` are the column's other values, with how often each occurs."""
    is_reading = others != 0  # dry days say nothing of rain's range
    if _is_set_point(value) or (value == -1 and not (others % 1).any()) or not is_reading.any():
        return False
    low, high = usual_range(others[is_reading], counts[is_reading])
    gap = value - high if value > 0 else low - value
    if gap < NEAR * abs(value) or (np.abs(others - value) < min(gap / 2, abs(value))).any():
        return False
    if value < 0 < low:
        return -value >= _SLIGHTLY_NEGATIVE * (high - low)
    return gap >= high - low


def _is_set_point(value: float) -> bool:
    is_round = 0 <= value <= _LARGEST_RATING and value % 10 == 0
    return is_round or _COLDEST_FREEZER <= value <= _WARMEST_FREEZER
