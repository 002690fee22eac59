"""Cells as Python holds them: a `Sums` along the last axis of an array."""

from livefit.values.floats import Floats, Ints
from livefitd.native.memory import WORD, dtype_of
from livefitd.stats.sums import Sums


def header(cells: Floats, field: str) -> Ints:
    """The `count`, or the `first` or `last` time, of each."""
    place = dtype_of(Sums).fields[field][1] // WORD  # type: ignore[index]
    return cells[..., place].view("i8")
