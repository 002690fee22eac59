"""A level to watch for, and how views ask about it. Only the forecast judges a trend."""

from typing import Any, Literal, NamedTuple

import numpy as np

from livefit import Client, Table
from livefit.results.outlook import Side
from livefit.values.floats import Floats

Direction = Literal["falling", "rising"]

SIDES: dict[Direction | None, Side | None] = {"falling": "floor", "rising": "ceiling", None: None}


class Threshold(NamedTuple):
    level: float
    direction: Direction | None = None
    """The way in which reaching the level is bad, if the user has said."""

    @property
    def side(self) -> Side | None:
        return SIDES[self.direction]


def default_to_run(options: dict[str, Any]) -> dict[str, Any]:
    """The fit beside a forecast should not straddle a refill, unless its start was chosen."""
    has_start = any(options.get(name) is not None for name in ("last", "start"))
    return options if has_start else {**options, "last": "run"}


def fits_against(
    client: Client, pattern: str, threshold: Threshold | None, **options: Any
) -> Table:
    if threshold is None:
        return client.fits(pattern, **options)
    return client.fits(pattern, crossing=threshold.level, side=threshold.side, **options)


def seconds_left(fits: Table) -> Floats:
    """For monitors: 0 if reached or overdue, inf if receding, NaN if unknown or not a trend."""
    state = fits["state"]
    return np.select(
        [(state == "reached") | (state == "overdue"), state == "approaching", state == "receding"],
        [0.0, fits["remaining"], np.inf],
        np.nan,
    )
