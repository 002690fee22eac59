"""The command that says what a trend will do."""

from typing import Any

import click

from livefit import Client
from livefit.results.display import date_text, height_text, percent_text, quantity_text, table_text
from livefit.results.printouts import forecast_text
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
from livefitd.views.answers import ForecastAnswer, answer_forecasts
from livefitd.views.listing import as_rows, forecast_columns, prospect_columns
from livefitd.views.threshold import Threshold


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
    answers = answer_forecasts(client, stream, threshold, at, options)
    fields = [each.fields(per) for each in answers]
    if "*" in stream:
        report(as_json, fields, lambda: _table(answers, per))
    else:
        report(as_json, fields[0], lambda: _text(answers[0], per))


def _text(answer: ForecastAnswer, per: str | None) -> str:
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


def _table(answers: list[ForecastAnswer], per: str | None) -> str:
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
