"""The command that says what a trend will do."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import click

from livefit import Client, Forecast, UnknownStream
from livefit.results.display import date_text, height_text, percent_text, quantity_text, table_text
from livefit.results.outlook import STATES
from livefit.results.printouts import forecast_text
from livefit.results.prospect import Prospect
from livefit.results.units import unit_per
from livefit.values.times import MISSING, SECOND, to_duration, to_time
from livefitd.cli.common import (
    TimeType,
    json_option,
    level_option,
    per_option,
    report,
    span_options,
    with_client,
    with_threshold,
)
from livefitd.views.listing import as_rows, forecast_columns, prospect_columns
from livefitd.views.threshold import Threshold


class Prediction(NamedTuple):
    time: float
    value: float | None
    low: float | None
    high: float | None


class Answer(NamedTuple):
    forecast: Forecast
    prospect: Prospect | None
    prediction: Prediction | None


@click.command()
@click.argument("stream")
@with_threshold
@click.option("--at", type=TimeType(), help="Predict y at this time, or in a while: +2d.")
@per_option
@level_option
@span_options
@json_option
@with_client
def forecast(
    client: Client,
    stream: str,
    threshold: Threshold | None,
    at: float | str | None,
    per: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Say what STREAM will do next, or give a table for a pattern such as 'tank/*'."""

    def answer(name: str) -> Answer:
        found = client.forecast(name, **options)
        prospect = (
            Prospect.of_forecast(found, threshold.level, threshold.side) if threshold else None
        )
        return Answer(found, prospect, None if at is None else _predict(found, at))

    if "*" not in stream:
        one = answer(stream)
        report(as_json, _fields(one, per), lambda: _text(one, per))
        return
    answers = []
    for name in client.streams(stream)["stream"]:
        with suppress(UnknownStream):  # it has just been dropped
            answers.append(answer(name))
    answers.sort(key=_urgency)
    report(as_json, [_fields(each, per) for each in answers], lambda: _table(answers, per))


def _predict(found: Forecast, at: float | str) -> Prediction:
    if isinstance(at, str) and at.startswith("+"):
        at = found.queried + to_duration(at, "--at") / SECOND
    if (nanoseconds := to_time(at, "--at")) == MISSING:
        raise click.UsageError("--at must be a time")
    time = nanoseconds / SECOND
    low, high = found.predict_interval(time) or (None, None)
    return Prediction(time, found.predict(time), low, high)


def _urgency(answer: Answer) -> tuple[int, float]:
    if not (found := answer.prospect and answer.prospect.crossing):
        return 0, 0
    return STATES.index(found.state), math.inf if found.at is None else found.at


def _fields(answer: Answer, per: str | None) -> dict[str, Any]:
    fields = answer.forecast.to_dict()
    if per:
        fields["rate_per"] = unit_per(per).scaled(answer.forecast.rate)
    if answer.prospect:
        fields["crossing"] = answer.prospect.fields()
    if answer.prediction:
        fields["prediction"] = answer.prediction._asdict()
    return fields


def _text(answer: Answer, per: str | None) -> str:
    lines = answer.prospect.lines() if answer.prospect else []
    if answer.prediction and answer.prediction.value is not None:
        time, value, low, high = answer.prediction
        reach = (
            f"{percent_text(answer.forecast.level)} range {height_text(low)} to {height_text(high)}"
        )
        remark = "a guess, from too few readings" if low is None else reach
        lines.append(
            f"at {date_text(time)}: {quantity_text(value, answer.forecast.unit)} ({remark})"
        )
    return "\n".join([forecast_text(vars(answer.forecast), per), *lines])


def _table(answers: list[Answer], per: str | None) -> str:
    if not answers:
        return "no streams match"
    columns = forecast_columns([each.forecast for each in answers], per)
    if predictions := [
        (each.prediction, each.forecast.unit) for each in answers if each.prediction
    ]:
        columns["predicted"] = [quantity_text(each.value, unit) for each, unit in predictions]
        columns["low"] = [height_text(each.low) for each, _ in predictions]
        columns["high"] = [height_text(each.high) for each, _ in predictions]
    if prospects := [each.prospect for each in answers if each.prospect]:
        columns |= prospect_columns(prospects)
    return table_text(as_rows(columns))
