"""A fit in a few words."""

from collections.abc import Mapping

from livefit import Fit
from livefit.results.coefficients import codes_of, names_of, time_place
from livefit.results.display import cell
from livefit.results.printouts import equation
from livefit.results.units import Unit, unit_for
from livefit.terms.grammar import inputs_in


def slope_unit(is_timed: bool, of_time: Unit) -> Unit:
    return of_time if is_timed else Unit()


def has_time_term(fit: Fit) -> bool:
    return time_place(vars(fit)) is not None


def fitting_unit(fit: Fit, per: str | None) -> Unit:
    """For the coefficient of the time, if there is one."""
    return slope_unit(has_time_term(fit), unit_for([vars(fit)], per))


def follows_time(fit: Fit) -> bool:
    """Whether its terms hold no input, so that it is drawn against the time and has a forecast."""
    return fit.inputs == ["time"] and not any(map(inputs_in, codes_of(vars(fit))))


def is_straight(fit: Fit) -> bool:
    """Whether its target is a straight line in one input as it is."""
    is_derived = any(len(code) > 1 for code in codes_of(vars(fit)))
    return len(names_of(vars(fit))) == 1 and not is_derived


def coefficients_text(coefficients: Mapping[str, float | None], of_time: Unit) -> str:
    """Several in one cell. Only the time's has a unit, to keep the cell short."""
    return ", ".join(
        f"{name} {of_time.text(value, 4) if name == 'time' else cell(value, 4)}"
        for name, value in coefficients.items()
        if value is not None and name != "intercept"
    )


def half_width(low: float | None, high: float | None) -> float | None:
    return None if low is None or high is None else (high - low) / 2


def slope_reach(fit: Fit) -> float | None:
    """Half the width of the slope's range."""
    bounds = fit.interval[list(fit.coef)[-1]] if fit.slope is not None else None
    return half_width(*bounds) if bounds else None


def headline(fit: Fit, unit: Unit) -> str:
    """The equation, or why there is none. It may hold names that are not printable."""
    if fit.n == 0:
        return "no samples yet" if fit.age is None else "no samples in this span"
    return equation(fit.to_dict(), unit, is_brief=True)
