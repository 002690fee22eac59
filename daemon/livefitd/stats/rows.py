"""Rows as kernels see them: the addresses of their columns."""

from typing import NamedTuple

from livefit.values.floats import Floats, Ints
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, address_of, copy_bytes, floats_at, ints_at
from livefitd.stats.dd import Pair
from livefitd.stats.sums import TIME_UNIT


class Rows(NamedTuple):
    """The addresses of columns. One that is absent has the address 0."""

    size: int
    time: int
    """Nanoseconds."""
    x: int
    columns: int
    """How many `x` holds. If the sums have one more input, that is the time."""
    stride: int
    """Bytes from one input to the next."""
    y: int
    weight: int


@kernel
def rows_of(time: Ints, x: Floats, y: Floats, weight: Floats) -> Rows:
    """Rows in arrays, of which all but `y` may be empty. `x` holds its columns end to end."""
    return Rows(
        len(y),
        address_of(time) if len(time) else 0,
        address_of(x) if len(x) else 0,
        len(x) // max(len(y), 1),
        len(y) * WORD,
        address_of(y),
        address_of(weight) if len(weight) else 0,
    )


@kernel
def part(rows: Rows, start: int, size: int) -> Rows:
    assert 0 <= start <= rows.size
    skip = start * WORD
    return Rows(
        min(size, rows.size - start),
        rows.time + skip if rows.time else 0,
        rows.x + skip if rows.x else 0,
        rows.columns,
        rows.stride,
        rows.y + skip,
        rows.weight + skip if rows.weight else 0,
    )


@kernel
def copy_rows(target: Rows, source: Rows) -> None:
    """The ranges may overlap if the target comes first. Weights that the source lacks are 1."""
    assert source.size <= target.size and (target.weight or not source.weight)
    assert source.columns == target.columns or source.size == 0
    size = source.size * WORD
    copy_bytes(target.time, source.time, size)
    for column in range(source.columns):
        copy_bytes(target.x + column * target.stride, source.x + column * source.stride, size)
    copy_bytes(target.y, source.y, size)
    if source.weight:
        copy_bytes(target.weight, source.weight, size)
    elif target.weight:
        for at in range(source.size):
            floats_at(target.weight)[at] = 1.0


@kernel
def column_of(rows: Rows, variable: int, inputs: int) -> int:
    """The address of one of so many inputs, or of y after them. It is 0 for the time."""
    if variable == inputs:
        return rows.y
    return rows.x + variable * rows.stride if variable < rows.columns else 0


@kernel
def reweighted(rows: Rows, weight: int) -> Rows:
    return Rows(rows.size, rows.time, rows.x, rows.columns, rows.stride, rows.y, weight)


@kernel
def time_range(rows: Rows) -> tuple[int, int]:
    times = ints_at(rows.time)
    earliest = latest = times[0]
    for at in range(rows.size):
        earliest, latest = min(earliest, times[at]), max(latest, times[at])
    return earliest, latest


@kernel
def split_time(nanoseconds: int) -> Pair:
    """A time as an exact input."""
    below = nanoseconds & (int(TIME_UNIT) - 1)
    return (nanoseconds - below) / TIME_UNIT, below / TIME_UNIT
