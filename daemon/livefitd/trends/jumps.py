"""Finds the steps in a trace, and which of them are jumps that end a run."""

import math
from typing import Annotated

from livefit.values.floats import Floats, Ints
from livefitd.native.jit import kernel
from livefitd.trends.trace import (
    MOST_POINTS,
    SMOOTHED,
    Trace,
    height,
    off_chord,
    rate_between,
    smoothed_change,
)

LARGE_SHARE = 0.25
"""A move of this share of a series' height is an event, not the way that the series goes."""

_WORTH_A_LOOK = 2.5  # in units of noise
_SHARP, _LASTING = 9.0, 6.0  # a step is certain beyond this much noise, or this much wander
_LONGEST_STEP, _LONGEST_SIDE = 3, 64  # in points
_RATE_MARGIN = 2.0  # a change at up to this many times a nearby rate is no step
# A small step is a jump only if it is most of how far its stretch strays from a line, and rare.
_SHARE_OF_WANDER, _MOST_PEERS = 0.6, 2


class Steps:
    """Sudden changes that neither the noise nor the rates on either side explain."""

    count: int
    before: Annotated[Ints, MOST_POINTS]
    after: Annotated[Ints, MOST_POINTS]
    size: Annotated[Floats, MOST_POINTS]
    is_jump: Annotated[Ints, MOST_POINTS]


@kernel
def find_jumps(trace: Trace, steps: Steps) -> None:
    _find_steps(trace, steps)
    if steps.count == 0:
        return
    whole, start, draws = height(trace, 0, trace.size - 1), 0, _direction_of_draws(trace, steps)
    for at in range(steps.count):
        steps.is_jump[at] = (
            abs(steps.size[at]) >= LARGE_SHARE * whole and steps.size[at] * draws <= 0
        )
        start = at + 1 if steps.is_jump[at] else start
    while start < steps.count and not draws:
        start = _mark_lone_step(trace, steps, start)


@kernel
def _direction_of_draws(trace: Trace, steps: Steps) -> float:
    """1 or -1 if the series is used mainly in steps that go that way, like a staircase, or 0."""
    votes, rises, falls = 0, 0.0, 0.0
    for at in range(steps.count):
        votes += 1 if steps.size[at] > 0 else -1
        rises, falls = rises + max(steps.size[at], 0.0), falls - min(steps.size[at], 0.0)
    direction, stepped, against = (1.0, rises, falls) if votes > 0 else (-1.0, falls, rises)
    moved = direction * (trace.y[trace.size - 1] - trace.y[0]) + against
    return direction if abs(votes) > _MOST_PEERS and moved / 2 < stepped < 1.5 * moved else 0.0


@kernel
def _find_steps(trace: Trace, steps: Steps) -> None:
    y, last, least = trace.y, trace.size - 1, _WORTH_A_LOOK * min(trace.noise, 1.5 * trace.wander)
    steps.count = before = 0
    while before < last:
        after, first = before + 1, y[before + 1] - y[before]
        # Most points are dismissed here, as no more of a change than the one before them.
        if abs(first) > least and (before == 0 or abs(first - y[before] + y[before - 1]) > least):
            after = _end_of_step(trace, before, max(least, _WORTH_A_LOOK * trace.wander))
            size = _unexplained(trace, before, after)
            smoothed, doubt = smoothed_change(trace, before, after)
            smoothed -= y[after] - y[before] - size + trace.usual_change * (1 - 1 / SMOOTHED)
            lasts = abs(smoothed) > _LASTING * doubt * trace.wander and size / smoothed > 0.5
            samples = max(after - before, min(trace.count[before], _LONGEST_STEP + 1))
            if trace.count[before] == 1:  # noise wanders farther between rows that were thinned
                samples = trace.place[after] - trace.place[before]
            is_sharp = abs(size) > _SHARP * trace.noise * math.sqrt(samples)
            if (lasts or is_sharp) and before + 1 < last:  # the newest alone is no run yet
                at, steps.count = steps.count, steps.count + 1
                steps.before[at], steps.after[at], steps.size[at] = before, after, size
            else:
                after = before + 1
        before = after


@kernel
def _end_of_step(trace: Trace, before: int, least: float) -> int:
    """A bucket, or a reading taken during a refill, may hold only part of a step."""
    y, after = trace.y, before + 1
    usual = _WORTH_A_LOOK * abs(y[before] - y[max(before - 1, 0)])
    while after < min(before + _LONGEST_STEP, trace.size - 1):
        so_far, more = y[after] - y[before], y[after + 1] - y[after]
        if more * so_far <= 0 or abs(more) <= max(least, min(usual, abs(so_far) / 4)):
            break
        after += 1
    return after


@kernel
def _unexplained(trace: Trace, before: int, after: int) -> float:
    """The change that is left if the series paused, or went on at its usual or a nearby rate."""
    duration = trace.time[after] - trace.time[before]
    earlier = _rate_beside(trace, before, -1, duration)
    later = _rate_beside(trace, after, 1, duration)
    lowest = min(earlier, later, trace.usual_rate, 0.0)
    highest = max(earlier, later, trace.usual_rate, 0.0)
    change, reach = trace.y[after] - trace.y[before], _RATE_MARGIN * duration
    return float(change - min(max(change, reach * lowest), reach * highest))


@kernel
def _rate_beside(trace: Trace, edge: int, way: int, duration: float) -> float:
    """The rate on one side of a step, over a few points and, if it can, as long as the step."""
    limit = min(max(edge + way * _LONGEST_SIDE, 0), trace.size - 1)
    far = edge + way * min(_LONGEST_STEP, abs(limit - edge))
    while far != limit and abs(trace.time[far] - trace.time[edge]) < duration:
        far += way
    # A bucket at the edge may hold the end of the step.
    near = edge + way if trace.count[edge] > 1 and abs(far - edge) > 1 else edge
    beyond_noise = 1 - _WORTH_A_LOOK * trace.wander / abs(trace.y[far] - trace.y[near])
    rate = rate_between(trace, min(near, far), max(near, far))
    return rate * beyond_noise if beyond_noise > 0 else 0.0


@kernel
def _mark_lone_step(trace: Trace, steps: Steps, start: int) -> int:
    """Make a jump of the largest step from `start` on, if it stands out in its own stretch.

    Returns the step after it, or the count if there is none.
    """
    largest, peers = start, 0
    for at in range(start, steps.count):
        largest = at if abs(steps.size[at]) > abs(steps.size[largest]) else largest
    size = abs(steps.size[largest])
    for at in range(start, steps.count):
        peers += abs(steps.size[at]) > size / 2
    first, last = steps.after[start - 1] if start else 0, trace.size - 1
    below, above, _ = off_chord(trace, first, last)
    if peers > _MOST_PEERS or size <= _SHARE_OF_WANDER * (below + above):
        return steps.count
    steps.is_jump[largest] = True
    return largest + 1
