"""The reference: least squares in exact rational arithmetic, sharing nothing with livefit."""

import math
from fractions import Fraction
from typing import NamedTuple

T = 1_700_000_000
"""A past time, in Unix seconds."""


class Exact(NamedTuple):
    coef: list[Fraction]
    sse: Fraction
    inverse_diagonal: list[Fraction]
    dof: int

    @property
    def slope(self):
        return self.coef[-1]

    @property
    def sigma(self):
        return math.sqrt(self.sse / self.dof)

    @property
    def stderr(self):
        return [math.sqrt(self.sse / self.dof * value) for value in self.inverse_diagonal]


def exact_fit(columns, y, weights=None, *, degree=1, intercept=True, ridge=0):
    """None if the terms are linearly dependent."""
    y = [Fraction(value) for value in y]
    weights = [Fraction(value) for value in ([1] * len(y) if weights is None else weights)]
    terms = [[Fraction(1)] * len(y)] if intercept else []
    terms += [[Fraction(v) ** k for v in x] for x in columns for k in range(1, degree + 1)]
    size = len(terms)

    def dot(a, b):
        return sum(w * p * q for w, p, q in zip(weights, a, b, strict=True))

    rows = [
        [dot(a, b) for b in terms] + [dot(a, y)] + [Fraction(i == j) for j in range(size)]
        for i, a in enumerate(terms)
    ]
    for i in range(intercept, size):
        rows[i][i] += Fraction(ridge)
    for i in range(size):
        if rows[i][i] == 0:
            return None
        rows[i] = [value / rows[i][i] for value in rows[i]]
        for j in set(range(size)) - {i}:
            rows[j] = [a - rows[j][i] * b for a, b in zip(rows[j], rows[i], strict=True)]
    coef = [row[size] for row in rows]
    sse = dot(y, y) - sum(c * dot(term, y) for c, term in zip(coef, terms, strict=True))
    sse -= Fraction(ridge) * sum(c * c for c in coef[intercept:])
    return Exact(coef, sse, [row[size + 1 + i] for i, row in enumerate(rows)], len(y) - size)


def digits(value, truth):
    """Correct significant digits."""
    error = abs(Fraction(value) - Fraction(truth))
    if error == 0:
        return 17.0
    return -math.log10(error / abs(Fraction(truth))) if truth else -math.inf


def worst_digits(values, truths):
    return min(digits(value, truth) for value, truth in zip(values, truths, strict=True))
