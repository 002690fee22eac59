"""Turns a kernel's result into the fields of a `Fit`, adding p-values and intervals."""

import math
from functools import lru_cache
from typing import Any

from scipy.special import cython_special, stdtr, stdtrit

from livefitd.stats.choices import ERRORS, Plan
from livefitd.stats.estimate import CENTRED, COEF, FACTOR, ORIGIN, STATUSES, T_RATIO, Result
from livefitd.stats.sums import NO_TIME


def critical_values(dof: Any, level: float) -> Any:
    return -stdtrit(dof, (1 - level) / 2)


def t_test(value: Any, error: Any, ratio: Any, dof: Any, critical: Any) -> tuple[Any, Any, Any]:
    """The low and high ends of the interval, and the p-value, of one coefficient or an array."""
    below = cython_special.stdtr if type(dof) is float else stdtr  # a ufunc is slow to call
    return value - critical * error, value + critical * error, 2 * below(dof, -ratio)


@lru_cache(maxsize=4096)
def _critical_value(dof: float, level: float) -> float:
    return float(critical_values(dof, level))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def describe(plan: Plan, result: Result, details: list[float]) -> dict[str, Any]:
    """The fields that follow from the sums. `details` holds its rows end to end."""
    size, level, factor_rows = len(plan.terms), plan.choices.level, result.factor_rows
    sse, sigma = _finite(result.sse), _finite(result.sigma)
    critical = _critical_value(result.error_dof, level) if factor_rows else None
    coef: dict[str, Any] = {}
    stderr: dict[str, Any] = {}
    pvalue: dict[str, Any] = {}
    interval: dict[str, Any] = {}
    for at in range(0 if plan.choices.intercept else 1, size):
        term = plan.terms[at]
        value, error, ratio = details[COEF * size + at : (T_RATIO + 1) * size : size]
        coef[term] = None if sse is None else _finite(value)
        if coef[term] is not None and critical is not None and math.isfinite(critical * error):
            low, high, p = t_test(value, error, ratio, result.error_dof, critical)
            stderr[term], interval[term], pvalue[term] = error, [low, high], _finite(p)
        else:
            stderr[term] = pvalue[term] = interval[term] = None
    model = None
    if sse is not None:
        model = {
            "origin": details[ORIGIN * size : ORIGIN * size + len(plan.chosen)],
            "coef": details[CENTRED * size : (CENTRED + 1) * size],
            "factor": details[FACTOR * size : (FACTOR + factor_rows) * size] or None,
            "critical": critical,
            "scatter": None if sigma is None else sigma * _critical_value(result.dof, level),
            **plan.model_fields,
        }
    return {
        "status": STATUSES[result.status],
        "n": result.n,
        "start": result.first / 10**9 if result.first != NO_TIME else None,
        "end": result.last / 10**9 if result.last != NO_TIME else None,
        "slope": coef[plan.terms[1]] if size == 2 else None,
        "intercept": coef.get("intercept"),
        "coef": coef,
        "stderr": stderr,
        "pvalue": pvalue,
        "interval": interval,
        "level": level,
        "errors": ERRORS[result.errors],
        "r": _finite(result.r),
        "r2": _finite(result.r2),
        "adj_r2": _finite(result.adj_r2),
        "f": _finite(result.f),
        "sse": sse,
        "mse": _finite(result.mse),
        "sigma": sigma,
        "autocorrelation": _finite(result.autocorrelation),
        "n_effective": result.n_effective,
        "model": model,
        **plan.fields,
    }
