"""The one value type: weighted cross-products of [1, terms…, y] around an origin near the data.

Column 0 is the constant, then come the powers 1…degree of each input, and y is last. A term is
(x − origin)ᵏ. Sums are only ever added; to add two, both move to their joint mean.
"""

from typing import Annotated

from livefit.values import limits
from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, address_of, copy_bytes, dtype_of, struct_at, zero_words
from livefitd.stats import dd
from livefitd.stats.dd import Pair

MAX_COLUMNS = limits.TERMS + 2
NO_TIME = -(2**63)

TIME_UNIT = 2.0**30
"""A trend's input is nanoseconds over this power of two: exact, and close to seconds."""
UNITS_PER_SECOND = 1e9 / TIME_UNIT


class Sums:
    """Only as many `cells` exist as the shape needs: see `size_bytes`."""

    count: int
    first: int
    """The earliest and latest time, in nanoseconds."""
    last: int
    shape: int
    """inputs × 256 + degree."""
    cells: Annotated[Floats, MAX_COLUMNS * (MAX_COLUMNS + 2)]
    """The origin of each input and of y, then the lower triangle as (high, low) pairs."""


sums_at = struct_at(Sums)
MAX_BYTES = dtype_of(Sums).itemsize
MAX_WORDS = MAX_BYTES // WORD
HEADER_WORDS: int = MAX_WORDS - dtype_of(Sums)["cells"].shape[0]


@kernel
def shape_of(inputs: int, degree: int) -> int:
    return inputs << 8 | degree


@kernel
def inputs_of(shape: int) -> int:
    return shape >> 8


@kernel
def degree_of(shape: int) -> int:
    return shape & 255


@kernel
def columns_of(shape: int) -> int:
    return inputs_of(shape) * degree_of(shape) + 2


@kernel
def size_bytes(shape: int) -> int:
    columns = columns_of(shape)
    return WORD * (HEADER_WORDS + inputs_of(shape) + 1 + columns * (columns + 1))


@kernel
def first_column(shape: int, variable: int) -> int:
    """The column of a variable's first power. The variables are the inputs, then y."""
    return 1 + variable * degree_of(shape)


@kernel
def powers_of(shape: int, variable: int) -> int:
    return degree_of(shape) if variable < inputs_of(shape) else 1


@kernel
def _cell(sums: Sums, i: int, j: int) -> int:
    row, column = max(i, j), min(i, j)
    return inputs_of(sums.shape) + 1 + row * (row + 1) + 2 * column


@kernel
def product(sums: Sums, i: int, j: int) -> Pair:
    at = _cell(sums, i, j)
    return sums.cells[at], sums.cells[at + 1]


@kernel
def set_product(sums: Sums, i: int, j: int, value: Pair) -> None:
    at = _cell(sums, i, j)
    sums.cells[at], sums.cells[at + 1] = value


@kernel
def origin(sums: Sums, variable: int) -> float:
    return sums.cells[variable]  # type: ignore[no-any-return]


@kernel
def set_origin(sums: Sums, variable: int, value: float) -> None:
    sums.cells[variable] = value


@kernel
def weight(sums: Sums) -> float:
    return product(sums, 0, 0)[0]  # type: ignore[no-any-return]


@kernel
def mean(sums: Sums, variable: int) -> float:
    offset: float = product(sums, first_column(sums.shape, variable), 0)[0]
    return origin(sums, variable) + offset / weight(sums)


@kernel
def clear(sums: Sums, shape: int) -> None:
    zero_words(address_of(sums), size_bytes(shape) // WORD)
    sums.shape = shape
    sums.first = sums.last = NO_TIME


@kernel
def copy(target: Sums, source: Sums) -> None:
    copy_bytes(address_of(target), address_of(source), size_bytes(source.shape))


@kernel
def scale(sums: Sums, factor: float) -> None:
    """Multiply every weight by `factor`."""
    columns = columns_of(sums.shape)
    for i in range(columns):
        for j in range(i + 1):
            set_product(sums, i, j, dd.multiply(product(sums, i, j), (factor, 0.0)))


@kernel
def add_products(target: Sums, source: Sums, sign: float) -> None:
    """Add the products of sums that have the same origin."""
    for at in range(_cell(target, 0, 0), _cell(target, columns_of(target.shape), 0), 2):
        addend = sign * source.cells[at], sign * source.cells[at + 1]
        total = dd.add((target.cells[at], target.cells[at + 1]), addend)
        target.cells[at], target.cells[at + 1] = total


@kernel
def move_origin(sums: Sums, variable: int, target: float) -> None:
    """Restate the sums around another origin for one variable.

    With u = x − origin and v = u + step, vᵏ follows from the powers of u by a binomial transform.
    Pascal's triangle splits that into steps of the form column += step × the column before.
    """
    step = dd.exact_sum(origin(sums, variable), -target)
    if step[0] == 0:
        return
    set_origin(sums, variable, target)
    base, powers = first_column(sums.shape, variable) - 1, powers_of(sums.shape, variable)
    for lowest in range(1, powers + 1):
        for power in range(powers, lowest - 1, -1):
            column, before = base + power, base + power - 1 if power > 1 else 0
            square = product(sums, column, column)
            square = dd.add_product(square, step, product(sums, column, before))
            for other in range(columns_of(sums.shape)):
                moved = product(sums, column, other)
                moved = dd.add_product(moved, step, product(sums, before, other))
                set_product(sums, column, other, moved)
            square = dd.add_product(square, step, product(sums, column, before))
            set_product(sums, column, column, square)


@kernel
def merge(target: Sums, source: Sums) -> None:
    """Add `source` to `target`. It moves the origin of `source`, so pass a copy of stored sums."""
    assert source.shape == target.shape
    if source.count == 0:
        return
    count = target.count + source.count
    first = min(target.first, source.first) if target.count else source.first
    last = max(target.last, source.last)
    if weight(target) == 0:
        copy(target, source)
    elif weight(source) > 0:
        # Stepping from the heavier side keeps a faded spike's rounding out of the new origin.
        heavy, light = (target, source) if weight(target) >= weight(source) else (source, target)
        share = weight(light) / (weight(light) + weight(heavy))
        for variable in range(inputs_of(target.shape) + 1):
            centre = mean(heavy, variable)
            centre += share * (mean(light, variable) - centre)
            move_origin(target, variable, centre)
            move_origin(source, variable, centre)
        add_products(target, source, 1.0)
    target.count, target.first, target.last = count, first, last


@kernel
def project(target: Sums, source: Sums, degree: int) -> None:
    """Copy the sums at a degree no higher than their own."""
    inputs, higher = inputs_of(source.shape), degree_of(source.shape)
    copy_bytes(address_of(target), address_of(source), WORD * (HEADER_WORDS + inputs + 1))
    target.shape = shape_of(inputs, degree)
    for i in range(columns_of(target.shape)):
        row = i + max(i - 1, 0) // degree * (higher - degree)
        for j in range(i + 1):
            column = j + max(j - 1, 0) // degree * (higher - degree)
            set_product(target, i, j, product(source, row, column))
