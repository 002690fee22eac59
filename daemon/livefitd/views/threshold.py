"""How long trends have until they reach a level, for monitors."""

from typing import Literal, NamedTuple

import numpy as np

from livefit import Table
from livefit.values.floats import Floats

Direction = Literal["falling", "rising"]


class Threshold(NamedTuple):
    level: float
    direction: Direction | None = None
    """The way in which reaching the level is bad, if the user has said."""

    def seconds_left(self, fits: Table) -> Floats:
        """For `fits(crossing=level)`: 0 once reached, inf if not heading there, NaN with no line.

        A line beyond the level looks like one that is moving away from it. With no direction to
        tell them apart, it has reached the level only if it crossed within its span.
        """
        if self.direction is None:
            reached = fits["crossed"] >= fits["start"]
        else:
            above = fits["intercept"] + fits["slope"] * fits["end"] - self.level
            reached = above <= 0 if self.direction == "falling" else above >= 0
        ahead = np.where(np.isnan(fits["remaining"]), np.inf, np.maximum(fits["remaining"], 0))
        has_line = fits["trend"] & ~np.isnan(fits["slope"])
        return np.where(has_line, np.where(reached, 0.0, ahead), np.nan)
