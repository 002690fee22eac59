"""What a chart of one fit shows, whoever draws it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from livefit import Fit, Forecast
from livefit.results.coefficients import codes_of, periods_of
from livefit.results.display import counted, labelled, percent_text
from livefit.results.prospect import Prospect
from livefit.terms.grammar import TIME, inputs_in, uses_time
from livefit.values.floats import Floats
from livefit.values.times import LATEST, SECOND
from livefitd.views.points import Evidence, Points, thinned
from livefitd.views.wording import follows_time

MOST_DRAWN_ROWS = 2000
MOST_DRAWN_MEANS = 1000
_CURVE_POINTS = 80
_BENT_CURVE_POINTS = 400
"""Enough to show a hinge's corner."""
_POINTS_PER_WAVE, _MOST_CURVE_POINTS = 8, 4000
_WEEKEND, _WEEKDAY = 3 * 86_400.0, 6 * 86_400.0
"""Unix times that lie in a weekend, and outside one, in every zone."""
_FURTHEST_PROJECTION = 5
"""In widths of the data. A crossing further off would squeeze the samples out of sight."""
_USUAL_PROJECTION = 0.3
"""In widths of the data, where there is no crossing to show."""
_OUTLIER_SHARE = 1.345 / 3.5
"""Of its weight, which Huber's fit leaves a sample that lies 3.5 sigma away."""
_PROJECTION_POINTS = 400
"""Enough to draw a month of daily cycles."""


class Marks(NamedTuple):
    x: Floats
    y: Floats
    residual: Floats
    """Empty if there is no fit."""
    time: Floats
    inputs: Floats
    """One column for each input of the fit."""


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
    residual_label: str
    x_is_time: bool
    samples: Marks
    means: Marks
    outliers: Marks
    curve: Curve | None
    second: Curve | None
    """The same fit at another time, where that matters."""
    projection: Projection | None
    crossing: float | None
    """Where the projection or the curve meets the threshold, if that is near enough to draw."""
    keys: dict[str, str]
    """What to call each part that is present."""


class _View(NamedTuple):
    """What a fit is drawn against."""

    place: int | None
    """Of the one input along the axis. Without one, it holds the predictions, or else the time."""
    is_time: bool = False
    moments: tuple[tuple[str, float], ...] = ()
    """If the time counts too: the times for which to draw a curve, and what to call them."""


def _view_of(fit: Fit) -> _View:
    if len(fit.inputs) == 1:
        return _View(0, follows_time(fit))
    if not fit.model:
        return _View(None, True)
    timed = [code for code in codes_of(vars(fit)) if uses_time(code)]
    steps = {step for code in timed for step in code} & {"time", "weekend", "sine", "cosine"}
    if len(fit.inputs) == 2 and steps == {"weekend"}:
        return _View(0, moments=(("fit on weekdays", _WEEKDAY), ("fit at weekends", _WEEKEND)))
    if len(fit.inputs) == 2 and steps == {"time"} and fit.start is not None and fit.end is not None:
        return _View(0, moments=(("fit at the end", fit.end), ("fit at the start", fit.start)))
    return _View(None)


def compose(
    fit: Fit, evidence: Evidence, prospect: Prospect | None, forecast: Forecast | None
) -> Scene:
    rows, means, view = evidence.rows, evidence.means, _view_of(fit)
    if _is_bent(fit) and not view.is_time and len(rows.y):
        means = means.take(slice(0))  # the mean of points on a curve is not on the curve
    drawn = _marks(fit, view, rows, MOST_DRAWN_ROWS)
    outliers = _marks(fit, view, _outliers(fit, rows), MOST_DRAWN_ROWS)
    older = _marks(fit, view, means, MOST_DRAWN_MEANS)
    xs, heights = np.concatenate([drawn.x, older.x]), np.concatenate([drawn.y, older.y])
    curve = second = projection = crossing = None
    if len(xs):
        ends: list[Any] = [xs.min(), xs.max(), *([fit.start, fit.end] if view.is_time else [])]
        width = max(ends) - min(ends)
        crossing = _near_crossing(prospect, min(ends), max(ends))
        if forecast:
            projection = _projection(forecast, prospect, crossing, width, heights)
        elif crossing is not None and prospect:
            ends.append(crossing)
            heights = np.append(heights, prospect.level)
        if fit.model:
            x = np.linspace(min(ends), max(ends), _curve_points(fit, width))
            curve, second = _curves(fit, view, x, bool((rows.weight == 1).all()), heights)
    percent, predicts = percent_text(fit.level), view.place is None and not view.is_time
    count = f"{len(drawn.x):,} of {fit.n:,} samples" if len(drawn.x) < fit.n else "samples"
    names = [name for name, _ in view.moments] or ["actual = predicted" if predicts else "fit"]
    keys = {
        "samples": len(drawn.x) and count,
        "means": len(older.x) and "means of older samples",
        "outliers": len(outliers.x) and counted(len(outliers.x), "outlier"),
        "line": curve and names[0],
        "second": second and names[-1],
        "line_band": curve and curve.line_band and f"{percent} range of the fit",
        "sample_band": curve and curve.sample_band and f"{percent} range of a sample",
        "path": projection and "forecast",
        "path_band": projection and f"{percent} range of the forecast",
    }
    across = labelled("predicted y", fit.unit) if predicts else fit.inputs[0]
    return Scene(
        x_label="time (UTC)" if view.is_time else across,
        y_label=labelled("actual y" if predicts and curve else "y", fit.unit),
        residual_label=labelled("residual", fit.unit),
        x_is_time=view.is_time,
        samples=drawn,
        means=older,
        outliers=outliers,
        curve=curve,
        second=second,
        projection=projection,
        crossing=crossing,
        keys={part: text for part, text in keys.items() if isinstance(text, str)},
    )


def _is_bent(fit: Fit) -> bool:
    codes = set(codes_of(vars(fit))) - {TIME}
    is_derived = any(len(code) > 1 or not inputs_in(code) for code in codes)
    return fit.degree > 1 or fit.target != "y" or is_derived


def _curve_points(fit: Fit, width: float) -> int:
    if fit.terms is None and fit.target == "y":
        return _CURVE_POINTS
    waves = width / min(periods_of(vars(fit)), default=np.inf)
    return int(min(max(_POINTS_PER_WAVE * waves, _BENT_CURVE_POINTS), _MOST_CURVE_POINTS))


def _outliers(fit: Fit, rows: Points) -> Points:
    """A robust fit discounts a fifth of ordinary noise a little. These are the rows beyond that."""
    if not fit.outliers:
        return rows.take(slice(0))
    time, y, share = (np.array(fit.outliers[name]) for name in ("time", "y", "weight"))
    return rows.take(np.isin(rows.time + 1j * rows.y, (time + 1j * y)[share < _OUTLIER_SHARE]))


def _marks(fit: Fit, view: _View, points: Points, most: int) -> Marks:
    x = points.time if view.place is None else points.x[:, view.place]
    if fit.model is None:
        chosen = thinned(points.y, most)
        time, inputs, y, _ = points.take(chosen)
        return Marks(x[chosen], y, np.empty(0), time, inputs)
    predicted = fit.predict(points.named(fit))
    x = predicted if view.place is None else x
    marks = Marks(x, points.y, points.y - predicted, points.time, points.x)
    defined = np.flatnonzero(np.isfinite(predicted))
    chosen = defined[thinned(marks.residual[defined], most)]
    return Marks(*(column[chosen] for column in marks))


def _curves(
    fit: Fit, view: _View, x: Floats, unweighted: bool, heights: Floats
) -> tuple[Curve, Curve | None]:
    if view.place is None:
        return Curve(x, x, None, None), None
    points = [{fit.inputs[0]: x, "time": at} for _, at in view.moments] or [{fit.inputs[0]: x}]
    # The range of a sample holds for a weight of 1, so among other weights it would mislead.
    sample_band = fit.predict_interval(points[0], "sample") if unweighted else None
    bands = [fit.predict_interval(points[0], "mean"), sample_band]
    y, *others = (fit.predict(each) for each in points)
    if fit.terms or fit.target != "y":  # near a pole, these would flatten the samples
        low, high = heights.min() - np.ptp(heights), heights.max() + np.ptp(heights)
        if low < high:
            bands = [band and tuple(np.clip(band, low, high)) for band in bands]
            y, *others = (np.where((low <= v) & (v <= high), v, np.nan) for v in (y, *others))
    return Curve(x, y, *bands), Curve(x, others[0], None, None) if others else None


def _near_crossing(prospect: Prospect | None, low: float, high: float) -> float | None:
    found = prospect.crossing if prospect else None
    if found is None or found.at is None or found.state in ("reached", "unknown"):
        return None
    reach = _FURTHEST_PROJECTION * (high - low)
    last = min(high + reach, LATEST / SECOND) if found.state else high + reach
    return found.at if low - reach <= found.at <= last else None


def _projection(
    forecast: Forecast,
    prospect: Prospect | None,
    crossing: float | None,
    width: float,
    heights: Floats,
) -> Projection | None:
    if forecast.end is None or forecast.heading is None or not width:
        return None
    length = _USUAL_PROJECTION * width
    if crossing is not None and prospect and prospect.crossing:
        # Go on to the end of the crossing's range, unless that is far beyond the crossing.
        latest = min(prospect.crossing.high or np.inf, crossing + (crossing - forecast.end) / 2)
        length = max(latest - forecast.end, width / 10)
    x = np.linspace(forecast.end, min(forecast.end + length, LATEST / SECOND), _PROJECTION_POINTS)
    # A short run after many refills would soon dwarf the samples, so it ends where it leaves them.
    wanted = np.append(heights, prospect.level if prospect and crossing is not None else [])
    middle = (wanted.min() + wanted.max()) / 2
    is_far = np.abs(forecast.predict(x) - middle) > 0.75 * np.ptp(wanted)
    if (leaves := x[is_far & (x > (crossing or forecast.end))]).size and np.ptp(wanted):
        x = np.linspace(forecast.end, leaves[0], _PROJECTION_POINTS)
    y, (low, high) = forecast.predict(x), forecast.predict_interval(x)
    shown = np.concatenate([heights, y])
    room = np.ptp(shown) / 4
    extent = max(low.min(), shown.min() - room), min(high.max(), shown.max() + room)
    return Projection(x, y, (low, high), extent)
