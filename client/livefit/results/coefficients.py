"""A fit's coefficients about other origins and in other units, as people read them.

Each function takes the fields of a `Fit`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from livefit.terms.grammar import TIME, Code, input_code
from livefit.values.floats import Floats

Fields = Mapping[str, Any]


def codes_of(fit: Fields) -> list[Code]:
    """Each term's code. A fit of other terms than its inputs has codes only with a model."""
    if fit.get("terms") is None:
        return [TIME] if fit["trend"] else list(map(input_code, fit["inputs"]))
    return list(map(tuple, fit["model"]["codes"])) if fit["model"] else []


def names_of(fit: Fields) -> list[str]:
    """The names of the coefficients but the intercept: each term's powers in turn."""
    return [name for name in fit["coef"] if name != "intercept"]


def time_place(fit: Fields) -> int | None:
    """Which term is the time itself."""
    codes = codes_of(fit)
    return codes.index(TIME) if TIME in codes else None


def is_wave(code: Code) -> bool:
    return code[-1] in ("sine", "cosine")


def periods_of(fit: Fields) -> list[float]:
    """The period of each wave of its cycles, in seconds."""
    return [int(code[0]) / int(code[1]) / 1e9 for code in codes_of(fit) if is_wave(code)]


def time_slope(fit: Fields) -> float | None:
    """The coefficient of the time, per second, if it has no higher powers."""
    at = time_place(fit)
    return None if at is None or fit["degree"] > 1 else fit["coef"][names_of(fit)[at]]


def restating(fit: Fields, origins: Sequence[float], units: Sequence[float]) -> Floats:
    """The matrix from the model's coefficients to those of the powers of (term − origin) ÷ unit."""
    model, degree = fit["model"], fit["degree"]
    matrix = np.eye(len(model["coef"]))
    for at, (mean, origin, unit) in enumerate(zip(model["origin"], origins, units, strict=True)):
        places, step = [0, *range(1 + at * degree, 1 + (at + 1) * degree)], origin - mean
        for k in range(1, degree + 1):  # by the binomial theorem
            for power in range(k + 1):
                weight = math.comb(k, power) * step ** (k - power) * unit**power
                matrix[places[power], places[k]] = weight
    return matrix
