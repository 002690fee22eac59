"""What a fit needs from each row, and which column gives it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from livefit import BadRequest, Fit
from livefit.frames.series import listed
from livefit.terms.grammar import uses_time
from livefitd.feeds.formats.headings import closest

TIME = "time"


class Needs(NamedTuple):
    numbers: tuple[str, ...] = ()
    time: bool = False
    zone: str | None = None
    """Whose days the fits count, if they agree on one."""


def needs_time(fit: Fit) -> bool:
    if fit.model is None:
        return fit.trend or bool(fit.terms and TIME in fit.inputs)
    return fit.trend or any(uses_time(tuple(code)) for code in fit.model.get("codes", ()))


def numbers_of(fit: Fit) -> list[str]:
    return [name for name in fit.inputs if name != TIME or not needs_time(fit)]


def needs_of(fits: Iterable[Fit]) -> Needs:
    fits = list(fits)
    numbers = dict.fromkeys(name for fit in fits for name in numbers_of(fit))
    zones = {fit.model.get("tz", "UTC") for fit in fits if fit.model}
    zone = zones.pop() if len(zones) == 1 and "UTC" not in zones else None
    return Needs(tuple(numbers), any(map(needs_time, fits)), zone)


def columns_for(inputs: tuple[str, ...], flags: Sequence[str]) -> dict[str, str]:
    """Each input's column. A flag is INPUT=COL, an input's own name, or the next input's column."""
    columns: dict[str, str] = {}
    others = []
    for flag in flags:
        name, _, column = flag.partition("=")
        if flag not in inputs and column and name in inputs:
            columns[name] = column
        elif len(found := closest(flag, inputs)) == 1:
            columns[inputs[found[0]]] = flag
        else:
            others.append(flag)
    left = [name for name in inputs if name not in columns]
    if others and (len(others) != len(left) or any("=" in flag for flag in others)):
        wanted = f"the inputs are {listed(inputs)}" if inputs else "it needs only --time"
        raise BadRequest(f"--x {listed(others)} does not suit the fit: {wanted}; give INPUT=COL")
    columns |= dict(zip(left, others or left, strict=True))
    return {name: columns[name] for name in inputs}
