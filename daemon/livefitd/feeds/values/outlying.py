"""Whether any repeated value, such as -200 or 65535, lies too far out to be a reading.

Real values repeat too, so each of these is let through:

- 0, and anything between 0 and the readings: a meter that was reset, a machine on standby;
- a value that readings come close to: a sensor that saturates, a tank that is full;
- one of a few levels: a set point, a switch, a tariff.
"""

from collections import Counter

import numpy as np

from livefit.values.floats import Floats, Ints

NEAR = 1 / 3
"""Of a code's size. Humidity of 70% may well go on to 99."""
STRAYS = 0.01
"""The share of the readings at each end that does not count towards their range."""
FEWEST_REPEATS = 3
"""A spike may be logged twice."""
FEWEST_LEVELS = 16
"""With fewer distinct readings, a column may be a choice among levels and not a measurement."""
_SLIGHTLY_NEGATIVE = 0.05
"""Of the readings' range. An inverter draws a few watts at night."""
_SAMPLED = 128
"""Of each batch."""


def usual_range(values: Floats, counts: Ints) -> tuple[float, float]:
    low, high = np.quantile(values, [STRAYS, 1 - STRAYS], weights=counts, method="inverted_cdf")
    return float(low), float(high)


def is_outlying(value: float, others: Floats, counts: Ints) -> bool:
    """`others` are the column's other values, with how often each occurs."""
    if not value or not (is_reading := others != 0).any():  # dry days say nothing of rain's range
        return False
    low, high = usual_range(others[is_reading], counts[is_reading])
    gap = value - high if value > 0 else low - value
    if gap < NEAR * abs(value) or (np.abs(others - value) < gap / 2).any():
        return False
    if value < 0 < low:
        return -value >= _SLIGHTLY_NEGATIVE * (high - low)
    return gap >= high - low


class Extremes:
    """A cheap look at a column as it goes by, for when a census of it is worth the time."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()
        """Of each batch's lowest and highest value."""
        self._sample = np.empty(0)

    def may_hold_code(self, values: Floats) -> bool:
        """Takes in the next batch."""
        if not len(values):
            return False
        ends = {float(values.min()), float(values.max())}
        self._counts.update({end: int(np.count_nonzero(values == end)) for end in ends})
        self._sample = np.append(self._sample, values[:: len(values) // _SAMPLED + 1])
        for value in ends | {min(self._counts), max(self._counts)}:
            if self._counts[value] > 1:
                others, counts = np.unique(self._sample[self._sample != value], return_counts=True)
                if len(others) >= FEWEST_LEVELS and is_outlying(value, others, counts):
                    return True
        return False
