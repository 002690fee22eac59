"""The prospects of the streams that a view shows."""

from collections.abc import Mapping
from typing import Any

from livefit import Client, Fit, Forecast, Table
from livefit.results.prospect import Prospect
from livefit.values.options import SpanOptions
from livefitd.views.threshold import Threshold
from livefitd.views.wording import follows_time, is_straight


def prospects_of(fits: Table, level: float) -> dict[str, Prospect]:
    """By stream, for a table from `fits(crossing=level)`."""
    used = Table(
        {name: fits[name] for name in ("stream", "unit", *Prospect.COLUMNS) if name in fits}
    )
    return {row["stream"]: Prospect.of_row(row, level) for row in used}


def look_ahead(
    client: Client, fit: Fit, threshold: Threshold | None, options: Mapping[str, Any]
) -> tuple[Prospect | None, Forecast | None]:
    """For a fit made with `options`: its stream's prospect, and the forecast if it is a trend."""
    if threshold is None:
        return None, None
    if not follows_time(fit):
        return _of_line(fit, threshold.level), None
    forecast = forecast_for(client, fit, options)
    return Prospect.of_forecast(forecast, threshold.level, threshold.side), forecast


def forecast_for(client: Client, fit: Fit, options: Mapping[str, Any]) -> Forecast:
    span = {name: options.get(name) for name in SpanOptions.__annotations__}
    return client.forecast(fit.stream or "", level=fit.level, **span)


def _of_line(fit: Fit, level: float) -> Prospect:
    if not is_straight(fit):
        return Prospect(level, None, obstacle="a crossing needs a straight line with one input")
    obstacle = "the line is flat" if fit.model else "there is no line yet"
    found = fit.crossing(level)
    return Prospect(level, found, fit.level, input=fit.inputs[0], obstacle=obstacle, unit=fit.unit)
