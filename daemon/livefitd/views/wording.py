"""Slopes and forecasts in a few words."""

from typing import NamedTuple

from livefit import Fit
from livefit.results.display import cell, date_text, printable, span_text
from livefit.values.times import SECOND, to_duration

_NAMED_UNITS = {86_400: "day", 3600: "h", 60: "min", 1: "s"}


class Unit(NamedTuple):
    """What a slope is given per."""

    seconds: float = 1.0
    suffix: str = ""

    def scaled(self, slope: float | None) -> float | None:
        return None if slope is None else slope * self.seconds

    def text(self, slope: float | None, digits: int = 6) -> str:
        return cell(self.scaled(slope), digits) + ("" if slope is None else self.suffix)


def unit_of(trend: bool, per: str | None) -> Unit:
    seconds = to_duration(per, "per") / SECOND if per else 1.0
    name = _NAMED_UNITS.get(seconds, per)  # type: ignore[call-overload]
    return Unit(seconds, f"/{name}") if trend else Unit()


def fitting_unit(fit: Fit, per: str | None) -> Unit:
    """Unless `per` says otherwise, the longest unit that the span holds several times."""
    length = (fit.end or 0) - (fit.start or 0)
    seconds = next((each for each in _NAMED_UNITS if length >= 5 * each), 1)
    return unit_of(fit.trend, per or f"{seconds}s")


def is_straight(fit: Fit) -> bool:
    return len(fit.inputs) * fit.degree == 1


def term_reach(fit: Fit, term: str) -> float | None:
    """Half the width of a coefficient's range."""
    bounds = fit.interval[term]
    return None if bounds is None else (bounds[1] - bounds[0]) / 2


def slope_reach(fit: Fit) -> float | None:
    return term_reach(fit, list(fit.coef)[-1]) if is_straight(fit) else None


def headline(fit: Fit, unit: Unit) -> str:
    """The equation, or why there is none. A trend's intercept, in 1970, would say nothing."""
    if fit.n == 0:
        return "no samples yet" if fit.age is None else "no samples in this span"
    if not (fit.trend and fit.model):
        return str(fit).partition("\n")[0].removeprefix(f"{printable(fit.stream or '')}: ")
    shape = f"degree {fit.degree}" if fit.slope is None else unit.text(fit.slope, 4)
    return f"a trend of {shape} that ends at y = {cell(fit.predict(fit.end))}"


def time_left_text(seconds: float) -> str:
    return f"in {span_text(seconds)}" if seconds >= 0 else f"due {span_text(-seconds)} ago"


def forecast(fit: Fit, level: float) -> tuple[str, str]:
    """When or where the line reaches `level`: a short answer, and its detail."""
    if not is_straight(fit):
        return cell(None), "a crossing needs a straight line with one input"
    if fit.model is None:
        return cell(None), "there is no line yet"
    found = fit.crossing(level)
    if found is None:
        return "never", "the line is flat"
    if found.state == "receding":
        if fit.start is not None and found.at >= fit.start:
            return "passed", f"at {date_text(found.at)}"
        return "not heading there", "the line is moving away"
    place = date_text if fit.trend else cell
    low, high = ("unbounded" if at is None else place(at) for at in (found.low, found.high))
    bounds = f"{100 * fit.level:g}% range {low} to {high}"
    if found.remaining is None:
        return f"at {printable(fit.inputs[0])} = {cell(found.at)}", bounds
    return time_left_text(found.remaining), f"at {date_text(found.at)}; {bounds}"
