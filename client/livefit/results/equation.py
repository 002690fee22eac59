"""A fit as an equation that reproduces it: rounding moves y by a small share of the noise."""

import math
import re

import numpy as np

from livefit.results.coefficients import Fields, codes_of, names_of, restating, time_place
from livefit.results.display import date_text, height_text, quantity_text
from livefit.results.units import Unit, named_unit
from livefit.terms.grammar import Code
from livefit.values.floats import Floats
from livefit.values.times import DAY, SECOND

_USUAL_DIGITS, _SLOPE_DIGITS, _MOST_DIGITS = 6, 4, 17
_SHARE_OF_NOISE = 0.05
_FINEST = 1e-13
"""As a share of y. Noise below this is only the rounding of floats."""
_EXACT_ENOUGH = 1e-11
"""As a share of y: what rounding may cost a fit that has no noise."""
_FLOAT_ERROR = 1e-14
"""As a share of an equation's largest part: what evaluating it in floats may lose."""
_FARTHEST = 3
"""In standard deviations: how far from its mean a term is taken to go."""


def equation_text(fit: Fields, unit: Unit) -> str:
    """For a fit that has a model. `unit` is that of the time."""
    model, timed = fit["model"], time_place(fit)
    means, spreads, unit = np.array(model["origin"]), _spreads(fit), named_unit(unit)
    origins, units = np.zeros(len(means)), np.ones(len(means))
    if timed is not None:
        origins[timed], units[timed] = time_origin(fit, unit), unit.seconds
    size = abs(model["coef"][0]) + np.abs(model["coef"][1:]) @ _powers(fit, spreads)
    noise = _noise(fit)
    allowed = _SHARE_OF_NOISE * noise if noise > _FINEST * size else _EXACT_ENOUGH * size
    allowed /= len(model["coef"])

    def parts() -> tuple[Floats, Floats]:
        """The coefficients, and the largest value that each multiplies."""
        values = restating(fit, origins.tolist(), units.tolist()) @ model["coef"]
        if not origins.any():  # the daemon has these without cancellation
            values = np.array(
                [fit["coef"].get(name) or 0 for name in ["intercept", *names_of(fit)]]
            )
        reaches = (abs(means - origins) + _FARTHEST * spreads) / units
        return values, np.array([1, *_powers(fit, reaches)])

    values, reaches = parts()
    if size and _FLOAT_ERROR * max(abs(values) * reaches) > allowed:
        for at in set(range(len(means))) - {timed}:  # no number of digits would do
            origins[at] = _round_origin(means[at], spreads[at])
        values, reaches = parts()
    factors, pieces = ["", *_factors(fit, origins, unit)], []
    for at, name in [*enumerate(names_of(fit), 1), (0, "intercept")]:
        shows_zero = fit["coef"].get(name) is not None and fit["method"] != "lasso"
        if (value := values[at]) or shows_zero:
            # A term whose spread is not known may account for all of y.
            is_known = not at or not value or spreads[(at - 1) // fit["degree"]]
            reach = reaches[at] if is_known else max(reaches[at], size / abs(value))
            digits = _digits(value, reach, allowed or math.inf, _USUAL_DIGITS)
            pieces.append(f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}{factors[at]}")
    sign, _, rest = " ".join(pieces).partition(" ")
    return f"{fit['target']} = {sign.strip('+')}{rest or 0}"


def trend_text(fit: Fields, level: float, per_unit: str, unit: Unit) -> str:
    """`level` is the fitted y at the end, and `per_unit` follows the slope."""
    noise, change = _noise(fit), abs(fit["slope"] or 0) * (fit["end"] - fit["start"])
    is_noisy = noise > max(_FINEST * abs(level), 10**-_USUAL_DIGITS * change)
    allowed = _SHARE_OF_NOISE * noise if is_noisy else math.inf
    shape = f"degree {fit['degree']}"
    if (slope := unit.scaled(fit["slope"])) is not None:
        length = (fit["end"] - fit["start"]) / unit.seconds
        shape = height_text(slope, _digits(slope, length, allowed, _SLOPE_DIGITS)) + per_unit
    height = quantity_text(level, fit.get("unit"), _digits(level, 1, allowed, _USUAL_DIGITS))
    return f"a trend of {shape} that ends at y = {height}"


def time_origin(fit: Fields, unit: Unit) -> float:
    """A round time at or before the first sample, since 1970 says nothing."""
    step = min(named_unit(unit).seconds, DAY / SECOND)
    return float(fit["start"] // step * step)


def origin_text(seconds: float) -> str:
    return date_text(seconds).removesuffix("Z").removesuffix(" 00:00:00") + " UTC"


def _noise(fit: Fields) -> float:
    """A quantile has no sigma, but the error of its level tells about as much."""
    if fit["sigma"] is not None:
        return float(fit["sigma"])
    level_errors = (fit["model"]["factor"] or [])[:: len(fit["model"]["coef"])]
    return math.hypot(*level_errors) * math.sqrt(fit["n_effective"])


def _digits(value: float, reach: float, allowed: float, fewest: int) -> int:
    for digits in range(fewest, _MOST_DIGITS):
        if abs(float(f"{value:.{digits}g}") - value) * reach <= allowed:
            return digits
    return _MOST_DIGITS


def _powers(fit: Fields, values: Floats) -> Floats:
    return (values[:, None] ** np.arange(1, fit["degree"] + 1)).ravel()


def _spreads(fit: Fields) -> Floats:
    """Roughly each term's standard deviation, or 0 where the fit's errors do not tell it.

    The coefficients' covariance is sigma² ÷ n times the inverse of the terms' mean products.
    """
    model = fit["model"]
    factor = np.reshape(model["factor"] or [], (-1, len(model["coef"])))
    errors, spreads = np.linalg.norm(factor, axis=0), np.zeros(factor.shape[1])
    if (used := (errors > 0) & np.isfinite(errors)).any():
        inverse = np.linalg.pinv(factor[:, used] / errors[used])
        scale = _noise(fit) / math.sqrt(fit["n_effective"])
        spreads[used] = scale * np.linalg.norm(inverse, axis=1) / errors[used]
    spreads = spreads[1 :: fit["degree"]]
    if (timed := time_place(fit)) is not None:
        spreads[timed] = (fit["end"] - fit["start"]) / _FARTHEST
    return spreads


def _round_origin(mean: float, spread: float) -> float:
    """The shortest number within a spread of the mean."""
    return float(f"{mean:.{_digits(mean, 1, spread, 1)}g}") if abs(mean) > spread else 0.0


def _factors(fit: Fields, origins: Floats, unit: Unit) -> list[str]:
    """What follows each coefficient but the intercept."""
    factors, timed = [], time_place(fit)
    terms = zip(fit["terms"] or fit["inputs"], codes_of(fit), origins.tolist(), strict=True)
    for at, (name, code, origin) in enumerate(terms):
        text = f"({name})" if _is_compound(name, code) else name
        if at == timed:
            text = f"({unit.name}s since {origin_text(origin)})"
        elif origin:
            text = f"({text} {'-' if origin > 0 else '+'} {str(abs(origin)).removesuffix('.0')})"
        factors += [f"·{text}", *(f"·{text}^{k}" for k in range(2, fit["degree"] + 1))]
    return factors


def _is_compound(name: str, code: Code) -> bool:
    if len(code) == 1:
        return bool(re.search("[-+<=>]", name)) and not name.startswith("`")
    return code[-1] == "negative" or not str(code[-1]).isalnum()
