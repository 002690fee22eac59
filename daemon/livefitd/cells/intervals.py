"""Points that lie in numbered intervals, in order: their means, and which intervals are shared."""

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Floats, Ints
from livefitd.native.jit import entry, long
from livefitd.native.memory import floats_at, ints_at


def sum_intervals(interval: Ints, n: Ints, weight: Floats, y: Floats) -> tuple[Ints, Ints, Floats]:
    """Each distinct interval, its count and its mean."""
    out = np.empty(len(y), np.int64), np.empty(len(y), np.int64), np.empty(len(y))
    count = _sum_intervals(interval, n, weight, y, *(each.ctypes.data for each in out))
    return out[0][:count], out[1][:count], out[2][:count]


def places_among(wanted: Ints, held: Ints) -> Ints:
    """Where each of one ascending column stands in another, or -1."""
    places = np.empty(len(wanted), np.int64)
    _find_places(wanted, held, places.ctypes.data)
    return places


@entry
@long
def _sum_intervals(
    interval: Ints, n: Ints, weight: Floats, y: Floats, numbers: int, counts: int, means: int
) -> int:
    first = count = 0
    while first < len(y):
        stop, samples, total, weighed = first, 0, 0.0, 0.0
        while stop < len(y) and interval[stop] == interval[first]:
            samples += n[stop]
            total, weighed, stop = total + weight[stop], weighed + weight[stop] * y[stop], stop + 1
        rough, rest = weighed / total, 0.0
        # A second pass over what is left removes the rounding of the first.
        for at in range(first, stop):
            rest += weight[at] * (y[at] - rough)
        ints_at(numbers)[count], ints_at(counts)[count] = interval[first], samples
        floats_at(means)[count] = rough + rest / total
        first, count = stop, count + 1
    return count


@entry
@long
def _find_places(wanted: NDArray[np.int64], held: NDArray[np.int64], places: int) -> None:
    place = 0
    for at in range(len(wanted)):
        while place < len(held) and held[place] < wanted[at]:
            place += 1
        ints_at(places)[at] = place if place < len(held) and held[place] == wanted[at] else -1
