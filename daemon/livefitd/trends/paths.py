"""Where a run will go: a middle path, and a low and a high one around it.

Earlier runs give a rate to fall back on. The whole run departs from that for as long as its own
motion is the surer guide. Ever shorter windows then correct the near end, since what a series has
done for a while it tends to do for a while longer.
"""

import math
from typing import Annotated

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.trends.habits import Pace
from livefitd.trends.motion import (
    FEWEST_CELLS,
    Cells,
    Motion,
    fill_cells,
    filter_cells,
    variance_at,
)
from livefitd.trends.trace import SMOOTHED, Trace, first_within

KNOTS = 21

_FAR_KNOTS = (2.0**6, 2.0**10, 2.0**24)  # in lengths of the run
_SHORTER = 4.0
_MOST_WINDOWS = 8

# The rest were fitted to the backtest in docs/performance.md.
# The least doubt in a rate over one more length of the run: a share, and one over its points.
_LEAST_DOUBT, _DOUBT_OF_POINTS = 0.01, 3.0
_DOUBT_OF_USE = 0.2  # more, once it is clear that use is uneven: such use also drifts
_PERSISTENCE = 4.0  # how many of its own lengths a window's departure lasts
_SURPRISE = 0.5  # the share of a departure, beyond its own error, that casts doubt on the draft
_FEW_SAMPLES = 30.0  # with about so few, a window's own error is a guess, and surprises are cheap
_GAIN = 0.35  # the share of that doubt which the window then removes
# Rates vary by factors, which widens the fast side and narrows the slow one, up to these logs.
_FAST_SKEW, _SLOW_SKEW = 0.2, 1.0
_SKEW_OF_DECAY = 0.5  # its bend, not chance, explains most of how the rate has varied


class Draft:
    """Levels are relative to the newest point."""

    slow_skew: float
    ahead: Annotated[Floats, KNOTS]
    """Seconds after the newest sample."""
    middle: Annotated[Floats, KNOTS]
    variance: Annotated[Floats, KNOTS]
    old_middle: Annotated[Floats, KNOTS]
    old_variance: Annotated[Floats, KNOTS]


@kernel
def place_knots(draft: Draft, length: float, spacing: float) -> None:
    """From about the spacing of the points to far beyond the length of the run."""
    near = KNOTS - len(_FAR_KNOTS)
    ahead = min(max(2 * spacing, length / _SHORTER**_MOST_WINDOWS), length / 8)
    ratio = (_FAR_KNOTS[0] * length / ahead) ** (1 / (near - 1))
    draft.ahead[0] = 0.0
    for knot in range(1, KNOTS):
        draft.ahead[knot] = ahead if knot < near else _FAR_KNOTS[knot - near] * length
        ahead *= ratio


@kernel
def follow_pace(draft: Draft, pace: Pace, level_error: float) -> None:
    """The draft of a run that is too young to have a motion of its own."""
    draft.slow_skew = _SLOW_SKEW
    for knot in range(KNOTS):
        draft.middle[knot] = pace.rate * draft.ahead[knot]
        draft.variance[knot] = level_error**2 + (pace.spread * draft.middle[knot]) ** 2


@kernel
def _bent(ahead: float, bend: float) -> float:
    """How far a rate of 1 goes if it is (1 + ahead) to the power `bend`."""
    power = 1 + min(bend, 1.0) + 1e-9  # never quite 0
    return ahead if abs(bend) < 1e-3 else math.expm1(power * math.log1p(ahead)) / power


@kernel
def follow_run(
    draft: Draft, motion: Motion, bend: float, pace: Pace, length: float, points: int
) -> None:
    """A pace of 0 means that the series is not going anywhere."""
    doubt = _LEAST_DOUBT + _DOUBT_OF_POINTS / points + _DOUBT_OF_USE * motion.unsteady**4
    faded = math.exp(min(bend + 1, 0.0))  # a series that levels off has left its mean rate behind
    draft.slow_skew = _SLOW_SKEW if bend > -1 else _SKEW_OF_DECAY
    for knot in range(KNOTS):
        ahead = draft.ahead[knot] / length
        bent = _bent(ahead, bend)
        own = motion.rate * bent if motion.rate * pace.rate > 0 else 0.0
        usual = pace.rate * draft.ahead[knot]
        variance = (
            variance_at(motion, ahead, bent) + (doubt * max(abs(own), abs(usual))) ** 2 * ahead
        )
        share = variance / (variance + (pace.spread * usual) ** 2 + 4 * motion.level_error**2)
        draft.middle[knot] = motion.level + own + share * (pace.rate * length * bent * faded - own)
        draft.variance[knot] = variance


@kernel
def present_rate(motion: Motion, pace: Pace, length: float, points: int) -> float:
    own = motion.rate / length if motion.rate * pace.rate >= 0 else 0.0
    variance = (motion.rate_error / length) ** 2 + (_DOUBT_OF_POINTS / points * own) ** 2
    share = variance / (variance + (pace.spread * pace.rate) ** 2) if pace.rate else 0.0
    return own + share * (pace.rate - own)


@kernel
def follow_recent(draft: Draft, trace: Trace, cells: Cells, length: float, bend: float) -> None:
    window, first = length, 0
    noise = trace.wander * math.sqrt(SMOOTHED / 2)  # of one reading, as if it were white
    for _ in range(_MOST_WINDOWS):
        window /= _SHORTER
        first = first_within(trace, first, window)
        if trace.size - first <= FEWEST_CELLS:
            return
        fill_cells(trace, first, window, cells)
        if cells.size > FEWEST_CELLS:
            samples = 0.0
            for at in range(cells.size):
                samples += cells.count[at]
            chance = 2 + _FEW_SAMPLES / samples
            _correct(draft, filter_cells(cells, noise), window, length, bend, chance)


@kernel
def _correct(
    draft: Draft, motion: Motion, window: float, length: float, bend: float, chance: float
) -> None:
    """By chance alone, a departure's square may be `chance` times its own variance."""
    for knot in range(KNOTS):
        draft.old_middle[knot], draft.old_variance[knot] = draft.middle[knot], draft.variance[knot]
    before, lasts, at_end = 0, _PERSISTENCE * window, draft.variance[0]
    for knot in range(KNOTS):
        ahead = lasts * draft.ahead[knot] / (lasts + draft.ahead[knot])
        while draft.ahead[before + 1] < ahead:
            before += 1
        share = (ahead - draft.ahead[before]) / (draft.ahead[before + 1] - draft.ahead[before])
        middle, variance = (
            _blend(draft.old_middle, before, share),
            _blend(draft.old_variance, before, share),
        )
        bent = _bent(ahead / length, bend) * length / window
        departure = motion.level + motion.rate * bent - middle
        own = variance_at(motion, bent, bent)
        doubt = variance + _SURPRISE * max(departure**2 - chance * own, 0.0)
        trust = doubt / (doubt + own)
        draft.middle[knot] += trust * departure
        removed = trust * (at_end + _GAIN * (variance - at_end))
        draft.variance[knot] = max(draft.variance[knot] - removed, 0.0) + trust**2 * own


@kernel
def _blend(values: Floats, before: int, share: float) -> float:
    return values[before] + share * (values[before + 1] - values[before])  # type: ignore[no-any-return]


@kernel
def band_at(draft: Draft, knot: int, direction: float, z: float) -> tuple[float, float]:
    """How far the slow and the fast path have gone the run's way, at `z` standard deviations."""
    move, error = (
        direction * (draft.middle[knot] - draft.middle[0]),
        math.sqrt(draft.variance[knot]),
    )
    if move <= 0:
        return move - z * error, move + z * error
    ratio, at_end = error / move, math.sqrt(min(draft.variance[0], draft.variance[knot]))
    factor = ratio + math.sqrt(ratio * ratio + 1) if ratio < 10 else 20.0
    spread, beyond = math.log(factor), max(error - move * math.sinh(_FAST_SKEW), 0.0)
    slow = move * math.exp(-z * min(spread, draft.slow_skew)) - z * at_end
    return slow, move * math.exp(z * min(spread, _FAST_SKEW)) + z * (at_end + beyond)
