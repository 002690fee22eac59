"""Double-double arithmetic: a number is an unevaluated sum (high, low), good to about 106 bits.

Everything but `divide` works on vectors of lanes as well as on floats.
"""

from typing import Any

from livefitd.native.jit import kernel
from livefitd.native.lanes import fma

Pair = tuple[Any, Any]

ZERO = (0.0, 0.0)
ONE = (1.0, 0.0)


@kernel
def exact_sum(a: Any, b: Any) -> Pair:
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


@kernel
def _normalised(high: Any, low: Any) -> Pair:
    total = high + low
    return total, low - (total - high)


@kernel
def add(a: Pair, b: Pair) -> Pair:
    """The error is about 2⁻¹⁰⁵ of the operands, which is all that the sums themselves carry."""
    high, low = exact_sum(a[0], b[0])
    return _normalised(high, low + (a[1] + b[1]))


@kernel
def multiply(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    low = fma(a[0], b[0], -high)
    return _normalised(high, fma(a[0], b[1], fma(a[1], b[0], low)))


@kernel
def add_product(total: Pair, a: Pair, b: Pair) -> Pair:
    return add(total, multiply(a, b))


@kernel
def negate(a: Pair) -> Pair:
    return -a[0], -a[1]


@kernel
def divide(a: Pair, b: Pair) -> Pair:
    first = a[0] / b[0]
    return _normalised(first, add_product(a, b, (-first, 0.0))[0] / b[0])
