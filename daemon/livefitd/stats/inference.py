"""Turns a kernel's result into the fields of a `Fit`, adding p-values and intervals."""

import math
from functools import lru_cache
from typing import Any

from scipy.special import cython_special, stdtrit

from livefitd.stats.choices import ERRORS, Plan
from livefitd.stats.estimate import CENTRED, COEF, FACTOR, ORIGIN, STATUSES, STDERR
from livefitd.stats.sums import NO_TIME


@lru_cache(maxsize=4096)
def critical_value(dof: float, level: float) -> float:
    return -float(stdtrit(dof, (1 - level) / 2))


def seconds(nanoseconds: int) -> float | None:
    return None if nanoseconds == NO_TIME else nanoseconds / 10**9


def describe(plan: Plan, result: tuple[Any, ...], details: list[float]) -> dict[str, Any]:
    """The fields that follow from the sums. `result` is a `Result`, and `details` its rows."""
    status, errors, n, first, last, factor_rows, n_effective, dof, error_dof, *figures = result
    r, r2, adj_r2, f, sse, mse, sigma = [
        value if math.isfinite(value) else None for value in figures
    ]
    size, level = len(plan.terms), plan.choices.level
    critical = critical_value(error_dof, level) if factor_rows else None
    coef: dict[str, Any] = {}
    stderr: dict[str, Any] = {}
    pvalue: dict[str, Any] = {}
    interval: dict[str, Any] = {}
    for at in range(0 if plan.choices.intercept else 1, size):
        term, value, error = plan.terms[at], details[COEF * size + at], details[STDERR * size + at]
        known = sse is not None and math.isfinite(value)
        coef[term] = value if known else None
        if known and critical is not None and math.isfinite(critical * error):
            stderr[term] = error
            interval[term] = [value - critical * error, value + critical * error]
            if error:
                pvalue[term] = 2 * cython_special.stdtr(error_dof, -abs(value / error))
            else:
                pvalue[term] = 0.0 if value else None
        else:
            stderr[term] = pvalue[term] = interval[term] = None
    model = None
    if sse is not None:
        model = {
            "origin": details[ORIGIN * size : ORIGIN * size + len(plan.inputs)],
            "coef": details[CENTRED * size : (CENTRED + 1) * size],
            "factor": details[FACTOR * size : (FACTOR + factor_rows) * size] or None,
            "critical": critical,
            "scatter": None if sigma is None else sigma * critical_value(dof, level),
        }
    return {
        "status": STATUSES[status],
        "n": n,
        "start": seconds(first),
        "end": seconds(last),
        "slope": coef[plan.terms[1]] if size == 2 else None,
        "intercept": coef.get("intercept"),
        "coef": coef,
        "stderr": stderr,
        "pvalue": pvalue,
        "interval": interval,
        "level": level,
        "errors": ERRORS[errors],
        "r": r,
        "r2": r2,
        "adj_r2": adj_r2,
        "f": f,
        "sse": sse,
        "mse": mse,
        "sigma": sigma,
        "n_effective": n_effective,
        "inputs": list(plan.inputs),
        "degree": plan.degree,
        "trend": plan.trend,
        "model": model,
    }
