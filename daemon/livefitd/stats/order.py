"""Medians, and searches in sorted times."""

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.native.memory import ints_at

MAD_TO_SIGMA = 1.482602218505602


@kernel
def median(values: Floats, size: int) -> float:
    """Reorders the values. The median of none is 0."""
    if size == 0:
        return 0.0
    middle = size // 2
    _select(values, size, middle)
    upper: float = values[middle]
    lower = upper if size % 2 else values[0]
    for at in range(0 if size % 2 else middle):
        lower = max(lower, values[at])
    return (lower + upper) / 2


@kernel
def nth_smallest(values: Floats, size: int, rank: int) -> float:
    """Counting from 0. It reorders the values; of none it is 0."""
    _select(values, size, rank)
    return values[rank] if size else 0.0


@kernel
def _select(values: Floats, size: int, rank: int) -> None:
    """Quickselect: put the value of that rank in its place, with none larger before it."""
    start, stop, seed = 0, size, size
    while stop - start > 1:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        pivot = values[start + seed % (stop - start)]
        below = _partition(values, start, stop, pivot, False)
        if rank < below:
            stop = below
        elif below > start:
            start = below
        else:
            start = max(_partition(values, start, stop, pivot, True), start + 1)
            if rank < start:
                return


@kernel
def _partition(values: Floats, start: int, stop: int, pivot: float, inclusive: bool) -> int:
    # No branch depends on the data: a mispredicted one costs more than the swap.
    split = start
    for at in range(start, stop):
        value = values[at]
        values[at], values[split] = values[split], value
        split += value <= pivot if inclusive else value < pivot
    return split


@kernel
def count_before(times: int, size: int, limit: int) -> int:
    """How many of the ascending times are below `limit`. Quickest when they are few."""
    values, low, high = ints_at(times), 0, 1
    while high < size and values[high - 1] < limit:
        low, high = high, 2 * high
    high = min(high, size)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low
