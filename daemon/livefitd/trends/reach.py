"""How far away a level may be before the run is too short to judge it.

Noise and cycles also go one way for a while. A short run is trusted to go twice as far again, and
farther the straighter it is: past what noise does, and past what the straightest part of a daily
cycle does.
"""

import math
from typing import NamedTuple

from livefitd.native.jit import kernel
from livefitd.trends.cycles import DAY
from livefitd.trends.habits import Habit
from livefitd.trends.trace import Trace, off_chord

ANY_DISTANCE = 1e300
NOISE_BENDS = 4.0
"""Noise alone seldom moves more than this many times as far as it strays from a line."""

_LEAST_REACH = 2.0
_CYCLE_BENDS = 20.0  # as NOISE_BENDS, for part of a daily cycle
_BEYOND_A_DAY = 1.5 * DAY  # a move this long is not one side of a daily cycle
_DAILY_SWING = DAY / 3  # at its steepest, a daily cycle would cover its whole swing in this time


class Evidence(NamedTuple):
    """A move that the series has made."""

    distance: float
    straightness: float
    """The distance over the farthest that it strayed from a line; 0 if it went no clear way."""
    seconds: float


@kernel
def reach_of(trace: Trace, own: Evidence, habit: Habit, age: float, rate: float) -> float:
    """By the run's own move, or by that of an earlier run which went farther."""
    distance, straightness, seconds = own
    if habit.largest > distance:
        distance, seconds = habit.largest, max(seconds, habit.durations / habit.weight)
        below, above, _ = off_chord(trace, habit.first, habit.last)
        straightness = distance / (max(below, above) + trace.noise)
    if seconds > _BEYOND_A_DAY and straightness:
        return ANY_DISTANCE
    reach = min(distance * straightness / NOISE_BENDS, ANY_DISTANCE)
    straightest_sine = 16 / (math.pi * seconds / DAY) ** 2
    if age <= _BEYOND_A_DAY and straightness < max(2 * straightest_sine, _CYCLE_BENDS):
        reach = min(reach, max(distance * straightness / _CYCLE_BENDS, abs(rate) * _DAILY_SWING))
    return max(_LEAST_REACH * distance, reach)
