"""Where a line reaches a level, with Fieller's interval. One formula for one line or a fleet."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from livefit.errors import BadRequest
from livefit.values.floats import Floats, to_float


@dataclass(frozen=True)
class Crossing:
    """When a forecast gets to a level, or where a fitted line does."""

    at: float | None
    low: float | None
    """None where the data set no bound."""
    high: float | None
    state: Literal["reached", "overdue", "approaching", "unknown", "receding"] | None = None
    """A trend's fitted line is only ever approaching or receding, and another line has no state."""
    remaining: float | None = None
    """For a trend: seconds from the moment of the query until `at`; negative once it is past."""


def to_level(y: Any) -> float:
    if not math.isfinite(level := to_float(y, "y")):
        raise BadRequest("the level to cross must be finite")
    return level


def crossings(
    level: float, origin: Any, line: Floats, factor: Floats, critical: Any
) -> tuple[Floats, Floats, Floats]:
    """The crossing, low and high of lines in centred form. NaN where there is none.

    `line[..., :]` is the value at `origin` and the slope; `factor[..., :, :]` has those two
    columns, and its Gram matrix is their covariance.
    """
    with np.errstate(all="ignore"):
        slope = np.where(line[..., 1] == 0, np.nan, line[..., 1])
        offset = (level - line[..., 0]) / slope
        # At `offset + u` the line misses the level by slope·u. The interval is where that lies
        # inside the band: u² ≤ |height + u·tilt|², a quadratic in u.
        scale = np.asarray(critical / slope)[..., None]
        tilt = scale * factor[..., 1]
        height = scale * factor[..., 0] + offset[..., None] * tilt
        a = 1 - (tilt * tilt).sum(-1)
        b = (tilt * height).sum(-1)
        c = (height * height).sum(-1)
        root = np.sqrt(b * b + a * c)
        # A slope that may be zero leaves the far side open; the near side may still be bounded.
        low = np.where(a > 0, (b - root) / a, np.where(b > 0, -c / (b + root), np.nan))
        high = np.where(a > 0, (b + root) / a, np.where(b < 0, c / (root - b), np.nan))
        return origin + offset, origin + (offset + low), origin + (offset + high)
