"""Finds a refill that took many readings, such as a recharge, and so shows no single step."""

from livefitd.engine.layout import Stream
from livefitd.engine.runs.jumps import NO_JUMP
from livefitd.engine.runs.points import point, stray_reach
from livefitd.engine.spans import Selection
from livefitd.native.jit import kernel
from livefitd.stats.order import median_of_five

Five = tuple[float, float, float, float, float]

_RUN_SCALES = 6.0
_RAMP_SCALES = 12.0
_LEAST_SHARE_OF_RUN = 0.25
_TIMES_STEEPER = 3.0
_FEWEST_POINTS = 20


@kernel
def last_ramp(stream: Stream, found: Selection, first: int, stop: int, scale: float) -> int:
    """The point at which a steep ramp turned into the slow run that ends the data, or NO_JUMP.

    `scale` is the noise of a difference between two levels.
    """
    if stop - first < _FEWEST_POINTS:
        return NO_JUMP
    falling = _last_peak(stream, found, first, stop, scale, 1.0)
    return max(falling, _last_peak(stream, found, max(first, falling), stop, scale, -1.0))


@kernel
def _last_peak(
    stream: Stream, found: Selection, first: int, stop: int, scale: float, sign: float
) -> int:
    """Of the series times `sign`, walking back from its end over medians of five."""
    end_x = point(stream, found, stop - 1)[0]
    peak_at, end, peak, peak_x = NO_JUMP, 0.0, 0.0, 0.0
    recent = doubts = (0.0, 0.0, 0.0, 0.0, 0.0)
    for at in range(stop - 1, first - 1, -1):
        recent = _pushed(sign * point(stream, found, at)[1], recent)
        doubts = _pushed(stray_reach(stream, found, at), doubts)
        if at + 5 > stop:
            continue
        x, level, doubt = point(stream, found, at + 2)[0], median_of_five(*recent), max(doubts)
        if peak_at == NO_JUMP:
            end = level + doubt
        if peak_at == NO_JUMP or level - doubt > peak:
            peak_at, peak, peak_x = at + 2, level - doubt, x
        run, ramp = peak - end, peak - (level + doubt)
        large = ramp > max(_RAMP_SCALES * scale, _LEAST_SHARE_OF_RUN * run)
        steep = ramp * (end_x - peak_x) > _TIMES_STEEPER * run * (peak_x - x)
        if large and steep and run > _RUN_SCALES * scale:
            return peak_at
    return NO_JUMP


@kernel
def _pushed(value: float, others: Five) -> Five:
    return value, others[0], others[1], others[2], others[3]
