"""How a slope has moved: the fits of consecutive parts of a span."""

from typing import Any

from livefit import Client, Fit
from livefit.results.coefficients import codes_of, is_wave, periods_of
from livefit.results.display import labelled
from livefit.results.units import Unit, fitted_unit
from livefit.terms.grammar import TIME
from livefitd.views.points import span_of_fit
from livefitd.views.wording import slope_unit

_MOST_PARTS = 24
_SAMPLES_PER_TERM = 10
_PERIODS_PER_PART = 2
"""In less, a cycle can pass for a slope."""


def slopes_over_time(client: Client, stream: str, fit: Fit, of_time: Unit) -> list[dict[str, Any]]:
    """For each term but a cycle's: its coefficient, with its range, in each part of the span."""
    codes = codes_of(vars(fit))
    count = min(fit.n // (_SAMPLES_PER_TERM * (1 + len(codes))), _MOST_PARTS)
    if period := max(periods_of(vars(fit)), default=0):
        count = min(count, int(((fit.end or 0) - (fit.start or 0)) / (_PERIODS_PER_PART * period)))
    if count < 2:
        return []
    size = fit.n // count
    table = client.rolling(stream, size, size, degree=1, **span_of_fit(vars(fit)))
    if len(parts := [part for part in table if part["sse"] is not None]) < 2:
        return []
    slopes = []
    for term, code in zip(fit.terms or fit.inputs, codes, strict=True):
        if is_wave(code):
            continue
        unit = slope_unit(code == TIME, of_time)
        names = (f"{name}.{term}" for name in ("coef", "low", "high"))
        slope, *band = (
            [unit.scaled(part[name]) for part in parts]
            for name in (names if len(codes) > 1 else ("slope", "low", "high"))
        )
        times = [(part["start"] + part["end"]) / 2 for part in parts]
        y_unit = fitted_unit(vars(fit))
        label = (
            labelled("slope", unit.of(y_unit).suffix.strip()) if y_unit else f"slope{unit.suffix}"
        )
        slopes.append({"input": term, "label": label, "time": times, "slope": slope, "band": band})
    return slopes
