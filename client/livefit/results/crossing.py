"""Where a line reaches a level, with Fieller's interval. One formula for one line or a fleet."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from livefit.values.floats import Floats


@dataclass(frozen=True)
class Crossing:
    at: float
    low: float | None
    """None where the data set no bound."""
    high: float | None
    state: Literal["approaching", "receding"] | None = None
    """For a trend: whether the line reaches the level after its newest sample, or did before."""
    remaining: float | None = None
    """For a trend: seconds from the moment of the query until `at`; negative once it is past."""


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
