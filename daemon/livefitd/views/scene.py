"""What a chart of one fit shows, whoever draws it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from livefit import Fit, Forecast
from livefit.results.display import percent_text
from livefit.values.floats import Floats
from livefit.values.times import LATEST, SECOND
from livefitd.views.points import Evidence, Points, thinned
from livefitd.views.prospect import Prospect

MOST_DRAWN_ROWS = 2000
MOST_DRAWN_MEANS = 1000
_CURVE_POINTS = 80
_FURTHEST_PROJECTION = 5
"""In widths of the data. A crossing further off would squeeze the samples out of sight."""
_USUAL_PROJECTION = 0.5
"""In widths of the data, where there is no crossing to show."""
_PROJECTION_POINTS = 400
"""Enough to draw a month of daily cycles."""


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


class Projection(NamedTuple):
    """The forecast, from the newest sample on."""

    x: Floats
    y: Floats
    band: tuple[Floats, Floats]
    extent: tuple[float, float]
    """The heights to keep in view. The whole band may be wide enough to flatten the samples."""


@dataclass(frozen=True)
class Scene:
    x_label: str
    y_label: str
    x_is_time: bool
    samples: Marks
    means: Marks
    curve: Curve | None
    projection: Projection | None
    crossing: float | None
    """Where the projection or the curve meets the threshold, if that is near enough to draw."""
    keys: dict[str, str]
    """What to call each part that is present."""


def compose(
    fit: Fit, evidence: Evidence, prospect: Prospect | None, forecast: Forecast | None
) -> Scene:
    rows, means = evidence.rows, evidence.means
    if fit.degree > 1 and not fit.trend and len(rows.y):
        means = means.take(slice(0))  # the mean of points on a curve is not on the curve
    several = len(fit.inputs) > 1
    x_is_time = fit.trend or (several and fit.model is None)
    drawn, older = _marks(fit, rows, MOST_DRAWN_ROWS), _marks(fit, means, MOST_DRAWN_MEANS)
    xs = np.concatenate([drawn.x, older.x])
    curve = projection = crossing = None
    if len(xs):
        ends: list[Any] = [xs.min(), xs.max(), *([fit.start, fit.end] if fit.trend else [])]
        width = max(ends) - min(ends)
        crossing = _near_crossing(prospect, min(ends), max(ends))
        if forecast and prospect:
            heights = np.concatenate([drawn.y, older.y])
            projection = _projection(forecast, prospect, crossing, width, heights)
        elif crossing is not None:
            ends.append(crossing)
        if fit.model:
            x = np.linspace(min(ends), max(ends), _CURVE_POINTS)
            curve = Curve(x, x, None, None) if several else _curve(fit, x, (rows.weight == 1).all())
    percent = percent_text(fit.level)
    count = f"{len(drawn.x):,} of {fit.n:,} samples" if len(drawn.x) < fit.n else "samples"
    keys = {
        "samples": len(drawn.x) and count,
        "means": len(older.x) and "means of older samples",
        "line": curve and ("actual = predicted" if several else "fit"),
        "line_band": curve and curve.line_band and f"{percent} range of the fit",
        "sample_band": curve and curve.sample_band and f"{percent} range of a sample",
        "path": projection and "forecast",
        "path_band": projection and f"{percent} range of the forecast",
    }
    return Scene(
        x_label="time (UTC)" if x_is_time else "predicted y" if several else fit.inputs[0],
        y_label="actual y" if several and curve else "y",
        x_is_time=x_is_time,
        samples=drawn,
        means=older,
        curve=curve,
        projection=projection,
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


def _near_crossing(prospect: Prospect | None, low: float, high: float) -> float | None:
    found = prospect.crossing if prospect else None
    if found is None or found.at is None or found.state in ("reached", "unknown"):
        return None
    reach = _FURTHEST_PROJECTION * (high - low)
    last = min(high + reach, LATEST / SECOND) if found.state else high + reach
    return found.at if low - reach <= found.at <= last else None


def _projection(
    forecast: Forecast, prospect: Prospect, crossing: float | None, width: float, heights: Floats
) -> Projection | None:
    if forecast.end is None or forecast.heading is None or not width:
        return None
    length = _USUAL_PROJECTION * width
    if crossing is not None and prospect.crossing:
        # Go on to the end of the crossing's range, unless that is far beyond the crossing.
        latest = min(prospect.crossing.high or np.inf, crossing + (crossing - forecast.end) / 2)
        length = max(latest - forecast.end, width / 10)
    x = np.linspace(forecast.end, min(forecast.end + length, LATEST / SECOND), _PROJECTION_POINTS)
    y, (low, high) = forecast.predict(x), forecast.predict_interval(x)
    shown = np.concatenate([heights, y])
    room = np.ptp(shown) / 4
    extent = max(low.min(), shown.min() - room), min(high.max(), shown.max() + room)
    return Projection(x, y, (low, high), extent)
