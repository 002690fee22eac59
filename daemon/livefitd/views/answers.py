"""Fits, forecasts and checks as the commands and the HTTP API both give them."""

import math
from typing import Any, NamedTuple

from livefit import BadRequest, Client, Fit, Forecast, Refused, Table
from livefit.errors import shown
from livefit.results.coefficients import time_place, time_slope
from livefit.results.outlook import STATES
from livefit.results.prospect import Prospect
from livefit.results.stencil import collector_paused
from livefit.results.units import unit_per
from livefit.terms.zones import is_local, to_time_in
from livefit.values.times import MISSING, SECOND, to_duration
from livefitd.views.prospect import look_ahead
from livefitd.views.threshold import Threshold, default_to_run, fits_against
from livefitd.views.wording import follows_time, is_straight

Options = dict[str, Any]

_FORECASTS_AT_ONCE = 1000  # so that the daemon serves others between them


class FitAnswer(NamedTuple):
    fit: Fit
    prospect: Prospect | None
    fields: dict[str, Any]


class Prediction(NamedTuple):
    time: float
    value: float | None
    low: float | None
    high: float | None


class ForecastAnswer(NamedTuple):
    forecast: Forecast
    prospect: Prospect | None
    prediction: Prediction | None

    def fields(self, per: str | None) -> dict[str, Any]:
        fields = self.forecast.to_dict()
        if per:
            fields["rate_per"] = unit_per(per).scaled(self.forecast.rate)
        if self.prospect:
            fields["crossing"] = self.prospect.fields()
        if self.prediction:
            fields["prediction"] = self.prediction._asdict()
        return fields


def answer_fit(
    client: Client, stream: str, threshold: Threshold | None, per: str | None, options: Options
) -> FitAnswer:
    options = default_to_run(options) if threshold else options
    fit = client.fit(stream, **options)
    fields = fit.to_dict()
    if per:
        if time_place(fields) is None and (fit.model or "time" not in fit.inputs):
            raise BadRequest("per needs a trend against time, or the time as a term")
        fields["slope_per"] = unit_per(per).scaled(time_slope(fields))
    if threshold and not (follows_time(fit) or is_straight(fit)):
        raise BadRequest("a crossing needs a trend, or a straight line with one input")
    if prospect := look_ahead(client, fit, threshold, options)[0]:
        fields["crossing"] = prospect.fields()
    return FitAnswer(fit, prospect, fields)


def answer_fits(
    client: Client, pattern: str, threshold: Threshold | None, options: Options
) -> list[dict[str, Any]]:
    options = default_to_run(options) if threshold else options
    return list(fits_against(client, pattern, threshold, **options))


def answer_forecasts(
    client: Client, stream: str, threshold: Threshold | None, at: Any, options: Options
) -> list[ForecastAnswer]:
    """One for a name. For a pattern, one for each stream, with the most urgent first."""
    if "*" not in stream:
        return _answered(client, [client.forecast(stream, **options)], threshold, at, options)
    names, answers = client.streams(stream)["stream"].tolist(), list[ForecastAnswer]()
    with collector_paused():
        for start in range(0, len(names), _FORECASTS_AT_ONCE):
            found = client.forecasts(names[start : start + _FORECASTS_AT_ONCE], **options)
            answers += _answered(client, found, threshold, at, options)
    return sorted(answers, key=_urgency)


def _answered(
    client: Client, found: list[Forecast], threshold: Threshold | None, at: Any, options: Options
) -> list[ForecastAnswer]:
    prospects: list[Prospect | None] = [None] * len(found)
    if threshold:
        prospects = [*Prospect.of_forecasts(found, threshold.level, threshold.side)]
    zones = [options.get("tz") or "UTC"] * len(found)
    if is_local(at) and not options.get("tz"):
        zones = [each["tz"] for each in client.settings_of([each.stream for each in found])]
    return [
        ForecastAnswer(each, prospect, None if at is None else _predict(each, at, zone))
        for each, prospect, zone in zip(found, prospects, zones, strict=True)
    ]


def answer_check(
    client: Client, pattern: str, threshold: Threshold | None, options: Options
) -> Table:
    """With nothing to judge, which is not the same as ok, it refuses as "unjudged"."""
    table = client.check(pattern, **aimed_at(threshold, options))
    if not len(table) and not len(client.streams(pattern)):
        raise Refused(f"no stream matches {shown(pattern)}", "unjudged")
    if not table["limited"].any():
        advice = "give a limit, such as a `stale` of 10m, or store one with `livefit configure`"
        raise Refused(advice, "unjudged")
    return table


def aimed_at(threshold: Threshold | None, options: Options) -> Options:
    """The options of `check`, with a level in place of the stored ones."""
    if threshold is None:
        return options
    return default_to_run(options) | {"crossing": threshold.level, "side": threshold.side}


def _predict(found: Forecast, at: Any, zone: str) -> Prediction:
    if isinstance(at, str) and at.startswith("+"):
        at = found.queried + to_duration(at, "at") / SECOND
    if (nanoseconds := to_time_in(zone, at, "at")) == MISSING:
        raise BadRequest("at must be a time")
    time = nanoseconds / SECOND
    low, high = found.predict_interval(time) or (None, None)
    return Prediction(time, found.predict(time), low, high)


def _urgency(answer: ForecastAnswer) -> tuple[int, float]:
    if not (found := answer.prospect and answer.prospect.crossing):
        return 0, 0
    return STATES.index(found.state), math.inf if found.at is None else found.at
