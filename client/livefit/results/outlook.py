"""The one verdict on whether and when a trend gets to a level, for one stream or a fleet."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Floats

Side = Literal["floor", "ceiling"]

STATES = ("reached", "overdue", "approaching", "unknown", "receding")
"""In the order in which they sort."""
REACHED, OVERDUE, APPROACHING, UNKNOWN, RECEDING = range(len(STATES))


_SEARCH_SHARES = np.linspace(0, 1, 16) ** 1.5  # closest together at the start, which may be now


class Outlook(NamedTuple):
    """Forecasts as arrays, with one entry for each stream. docs/protocol.md explains the fields."""

    end: Floats
    reading: Floats
    usual: Floats
    spacing: Floats
    reach: Floats
    period: Floats
    phase: Floats
    ahead: Floats
    """Streams × knots."""
    paths: Floats
    """Streams × (low, middle, high) × knots."""
    cycle: Floats
    """Streams × equal steps of one period."""


class Verdicts(NamedTuple):
    state: NDArray[np.int8]
    at: Floats
    low: Floats
    high: Floats
    remaining: Floats


def judge(outlook: Outlook, y: Any, side: Side | None, now: Any) -> Verdicts:
    """`y` is one level, or one for each stream. What is undetermined is NaN."""
    toward = np.sign(y - outlook.reading)
    soonest, wait, latest = _waits(outlook, y, toward).T
    heads_there = ~np.isnan(wait)
    trusted = np.abs(y - outlook.reading) <= outlook.reach
    if side is None:
        came_across = (outlook.usual - y) * toward > 0
        reached = (toward == 0) | (came_across & ~(heads_there & trusted))
    else:
        reached = toward >= 0 if side == "floor" else toward <= 0
    state = np.select(
        [
            reached,
            ~(outlook.reach > 0) | (heads_there & ~trusted),
            outlook.end + wait < now,
            heads_there,
        ],
        [REACHED, UNKNOWN, OVERDUE, APPROACHING],
        RECEDING,
    )
    at, low, high = (outlook.end + np.where(reached, 0, each) for each in (wait, soonest, latest))
    return Verdicts(state.astype(np.int8), at, low, high, np.where(reached, 0, at - now))


def cycle_at(outlook: Outlook, ahead: Floats) -> Floats:
    """What the cycle adds at these seconds after the end. Their first axis is the streams."""
    steps = outlook.cycle.shape[1]
    place = outlook.phase[:, None] + ahead.reshape(len(ahead), -1) / outlook.period[:, None]
    fraction, whole = np.modf(np.nan_to_num(place) % 1 * steps)
    before, after = (
        np.take_along_axis(outlook.cycle, (whole.astype(np.intp) + step) % steps, 1)
        for step in (0, 1)
    )
    offsets: Floats = before + fraction * (after - before)
    return offsets.reshape(ahead.shape)


def _waits(outlook: Outlook, y: Any, toward: Floats) -> Floats:
    """Seconds until the fast, middle and slow path first get to y."""
    gaps = (np.reshape(y, (-1, 1, 1)) - outlook.paths) * toward[:, None, None]
    gaps[toward > 0] = gaps[toward > 0, ::-1]
    # A cycle gets there at its next extreme after the path has come within that extreme of y.
    cycles = np.flatnonzero(outlook.period > 0)
    cyclic = Outlook(*(field[cycles] for field in outlook))
    pushes, without_cycle = cyclic.cycle * toward[cycles, None], gaps[cycles]
    gaps[cycles] -= pushes.max(axis=1)[:, None, None]
    waits = _first_zero(outlook.ahead[:, None], gaps)
    if len(cycles):
        extreme = pushes.argmax(axis=1) / pushes.shape[1]
        waits[cycles] = _within_cycle(cyclic, without_cycle, toward[cycles], waits[cycles], extreme)
    # Only a reading can reach a level, so a path that is there already waits for the next one.
    waits[:, 1:] = np.where(waits[:, 1:] == 0, outlook.spacing[:, None], waits[:, 1:])
    return np.maximum.accumulate(waits, axis=1)


def _within_cycle(
    outlook: Outlook, gaps: Floats, toward: Floats, near: Floats, extreme: Floats
) -> Floats:
    """Search from when each path is `near` until the cycle is next at the phase `extreme`."""
    period, knots = outlook.period[:, None], outlook.ahead[:, None]
    longest = ((extreme - outlook.phase)[:, None] - near / period) % 1 * period
    ahead = near[..., None] + longest[..., None] * _SEARCH_SHARES
    after = 1 + (outlook.ahead.T[1:-1, :, None, None] < ahead).sum(axis=0, dtype=np.int8)
    (x0, x1), (y0, y1) = _around(knots, after), _around(gaps, after)
    left = (
        y0 + (y1 - y0) * (ahead - x0) / (x1 - x0) - toward[:, None, None] * cycle_at(outlook, ahead)
    )
    left[..., -1] = np.minimum(left[..., -1], 0)  # a path that has turned back since still counts
    return _first_zero(ahead, left)


def _first_zero(ahead: Floats, gaps: Floats) -> Floats:
    """Where the polyline through the gaps first closes, along the last axis. NaN if it does not."""
    after = (gaps <= 0).argmax(axis=-1, keepdims=True)
    (x0, x1), (y0, y1) = _around(ahead, after), _around(gaps, after)
    share = np.divide(y0, y0 - y1, out=np.zeros_like(y0), where=y0 > y1)
    return np.where(y1 <= 0, x0 + share * (x1 - x0), np.nan)[..., 0]


def _around(values: Floats, after: NDArray[Any]) -> tuple[Floats, Floats]:
    before = np.maximum(after - 1, 0)
    return np.take_along_axis(values, before, -1), np.take_along_axis(values, after, -1)
