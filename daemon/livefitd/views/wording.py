"""A fit in a few words."""

from livefit import Fit
from livefit.results.display import printable
from livefit.results.printouts import equation
from livefit.results.units import Unit, unit_for


def slope_unit(trend: bool, of_trends: Unit) -> Unit:
    return of_trends if trend else Unit()


def fitting_unit(fit: Fit, per: str | None) -> Unit:
    return slope_unit(fit.trend, unit_for([vars(fit)], per))


def is_straight(fit: Fit) -> bool:
    return len(fit.inputs) * fit.degree == 1


def half_width(low: float | None, high: float | None) -> float | None:
    return None if low is None or high is None else (high - low) / 2


def slope_reach(fit: Fit) -> float | None:
    """Half the width of the slope's range."""
    bounds = fit.interval[list(fit.coef)[-1]] if is_straight(fit) else None
    return half_width(*bounds) if bounds else None


def headline(fit: Fit, unit: Unit) -> str:
    """The equation, or why there is none."""
    if fit.n == 0:
        return "no samples yet" if fit.age is None else "no samples in this span"
    return printable(equation(vars(fit), unit.suffix, unit.seconds))
