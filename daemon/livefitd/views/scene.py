"""What a chart of one fit shows, whoever draws it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from livefit import Fit
from livefit.values.floats import Floats
from livefit.values.times import EARLIEST, LATEST, SECOND
from livefitd.views.points import Evidence, Points, thinned
from livefitd.views.wording import is_straight

MOST_DRAWN_ROWS = 2000
MOST_DRAWN_MEANS = 1000
_CURVE_POINTS = 80
_FURTHEST_PROJECTION = 5
"""In widths of the data. A crossing further off would squeeze the samples out of sight."""


class Marks(NamedTuple):
    x: Floats
    y: Floats
    residual: Floats
    """Empty if there is no fit."""


class Curve(NamedTuple):
    x: Floats
    y: Floats
    line_band: tuple[Floats, Floats] | None
    sample_band: tuple[Floats, Floats] | None


@dataclass(frozen=True)
class Scene:
    x_label: str
    y_label: str
    x_is_time: bool
    samples: Marks
    means: Marks
    curve: Curve | None
    crossing: float | None
    """Where the curve meets the threshold, if that is near enough to draw."""
    keys: dict[str, str]
    """What to call each part that is present."""


def compose(fit: Fit, evidence: Evidence, level: float | None) -> Scene:
    rows, means = evidence.rows, evidence.means
    if fit.degree > 1 and not fit.trend and len(rows.y):
        means = means.take(slice(0))  # the mean of points on a curve is not on the curve
    several = len(fit.inputs) > 1
    x_is_time = fit.trend or (several and fit.model is None)
    drawn, older = _marks(fit, rows, MOST_DRAWN_ROWS), _marks(fit, means, MOST_DRAWN_MEANS)
    xs = np.concatenate([drawn.x, older.x])
    curve = crossing = None
    if fit.model and len(xs):
        ends: list[Any] = [xs.min(), xs.max(), *([fit.start, fit.end] if fit.trend else [])]
        crossing = _near_crossing(fit, level, min(ends), max(ends))
        ends += [] if crossing is None else [crossing]
        x = np.linspace(min(ends), max(ends), _CURVE_POINTS)
        curve = Curve(x, x, None, None) if several else _curve(fit, x, (rows.weight == 1).all())
    percent = f"{100 * fit.level:g}%"
    count = f"{len(drawn.x):,} of {fit.n:,} samples" if len(drawn.x) < fit.n else "samples"
    keys = {
        "samples": len(drawn.x) and count,
        "means": len(older.x) and "means of older samples",
        "line": curve and ("actual = predicted" if several else "fit"),
        "line_band": curve and curve.line_band and f"{percent} range of the fit",
        "sample_band": curve and curve.sample_band and f"{percent} range of a sample",
    }
    return Scene(
        x_label="time (UTC)" if x_is_time else "predicted y" if several else fit.inputs[0],
        y_label="actual y" if several and curve else "y",
        x_is_time=x_is_time,
        samples=drawn,
        means=older,
        curve=curve,
        crossing=crossing,
        keys={part: text for part, text in keys.items() if isinstance(text, str)},
    )


def _marks(fit: Fit, points: Points, most: int) -> Marks:
    several = len(fit.inputs) > 1
    if fit.model is None:
        x, chosen = points.time if several else points.x[:, 0], thinned(points.y, most)
        return Marks(x[chosen], points.y[chosen], np.empty(0))
    predicted = fit.predict(points.x if several else points.x[:, 0])
    x, residual = predicted if several else points.x[:, 0], points.y - predicted
    chosen = thinned(residual, most)
    return Marks(x[chosen], points.y[chosen], residual[chosen])


def _curve(fit: Fit, x: Floats, unweighted: Any) -> Curve:
    # The range of a sample holds for a weight of 1, so among other weights it would mislead.
    sample_band = fit.predict_interval(x, "sample") if unweighted else None
    return Curve(x, fit.predict(x), fit.predict_interval(x, "mean"), sample_band)


def _near_crossing(fit: Fit, level: float | None, low: float, high: float) -> float | None:
    if level is None or not is_straight(fit) or (found := fit.crossing(level)) is None:
        return None
    reach = _FURTHEST_PROJECTION * (high - low)
    first, last = low - reach, high + reach
    if fit.trend:
        first, last = max(low, EARLIEST / SECOND), min(last, LATEST / SECOND)
    return found.at if first <= found.at <= last else None
