"""Chooses the part of the last run that says how it will go on."""

import numpy as np

from livefitd.native.jit import kernel
from livefitd.trends.motion import FEWEST_CELLS, Cells, fill_cells
from livefitd.trends.trace import CLEAR_OF_NOISE, Trace, first_within, off_chord, rate_between

# A kink changes the rate by this factor, and is this much deeper than any bend after it.
_KINK_FACTOR, _KINK_DEPTH = 3.0, 2.0
_MOST_KINKS = 6
_CLEAR_OF_WIGGLES = 1.25  # times how far the run strayed from a line before the kink
_WARM_UP = 0.3  # of a run: a steep start may last this long


@kernel
def fill_window(trace: Trace, first: int, cells: Cells) -> int:
    """Fill the cells from the run that starts at `first`. Returns the first point that they use."""
    first = _after_kinks(trace, first)
    fill_cells(trace, first, -trace.time[first], cells)
    if 0 < cells.size < FEWEST_CELLS <= cells.count[cells.size - 1]:
        # A gap takes up the whole window, so go by what came after it.
        first = first_within(trace, first, 2 * cells.time[cells.size - 1] * trace.time[first])
        fill_cells(trace, first, -trace.time[first], cells)
    return first


@kernel
def _after_kinks(trace: Trace, first: int) -> int:
    """Where a run that idled began to move in earnest, or where a brief, steep start ended."""
    last, noise = trace.size - 1, CLEAR_OF_NOISE * max(trace.noise, trace.wander)
    searched = first
    for _ in range(_MOST_KINKS):
        below, above, kink = off_chord(trace, searched, last)
        later = off_chord(trace, kink, last)
        if last - kink < FEWEST_CELLS - 1 or max(below, above) <= _KINK_DEPTH * noise:
            break
        is_kink = max(below, above) > _KINK_DEPTH * max(later[0], later[1])
        if is_kink:  # unless it is one of many, as in bursts of use
            below, above, _ = off_chord(trace, first, kink)
            is_kink = abs(trace.y[last] - trace.y[kink]) > _CLEAR_OF_WIGGLES * (below + above)
        if is_kink and _changes_course(trace, first, kink):
            first = kink
        searched = kink  # noise can hide a late kink from a long chord
    return first


@kernel
def _changes_course(trace: Trace, first: int, kink: int) -> bool:
    last = trace.size - 1
    before = abs(rate_between(trace, first, kink))
    after = np.sign(trace.y[last] - trace.y[first]) * rate_between(trace, kink, last)
    warmed_up = trace.time[kink] < (1 - _WARM_UP) * trace.time[first]
    warmed_up &= after > 0 and trace.y[last] != trace.y[(kink + last) // 2]  # or it is a pause
    return bool(after > _KINK_FACTOR * before or (warmed_up and before > _KINK_FACTOR * after))
