"""The options and output that commands share."""

import functools
import json
from collections.abc import Callable
from typing import Any

import click

import livefit
from livefit.results.crossing import to_level
from livefit.values.times import to_duration
from livefitd.views.threshold import Direction, Threshold

Command = Callable[..., Any]

CONNECT_SECONDS = 1.5


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda f, wrap: wrap(f), reversed(decorators), command)


class TimeType(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """Unix seconds or ISO 8601. The client reads the text."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return float(value)
        except ValueError:
            return value


def count_or_text(ctx: click.Context, param: click.Parameter, value: str | None) -> Any:
    return int(value) if value and value.isdecimal() else value


def edge_pair(text: str) -> list[Any]:
    """START..END, where the start may be left out."""
    start, dots, end = text.partition("..")
    if not dots or not end:
        raise click.BadParameter("it must be written START..END, such as 2026-01-01..2026-02-01")
    return [TimeType().convert(edge.strip(), None, None) if edge else None for edge in (start, end)]


def _checked_unit(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value:
        to_duration(value, "--per")
    return value


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

connection_options = stacked(
    click.option("--endpoint", help="The daemon [LIVEFIT_ENDPOINT, tcp://127.0.0.1:7470]."),
    click.option("--key", metavar="FILE", help="A key from `livefit keygen` [LIVEFIT_KEY]."),
    click.option("--timeout", default=30.0, metavar="SECONDS", help="How long a reply may take."),
)

edge_options = stacked(
    click.option(
        "--start",
        type=TimeType(),
        help="From this time: Unix seconds, or ISO 8601 in the stream's zone.",
    ),
    click.option("--end", type=TimeType(), help="Up to but not including this time, or `latest`."),
)

span_options = stacked(
    click.option(
        "--last",
        callback=count_or_text,
        metavar="SPAN",
        help="A count (100), a duration (15m), or `run`: since the last jump.",
    ),
    edge_options,
)

level_option = click.option("--level", default=0.95, help="Confidence level of the ranges [0.95].")

against_option = click.option("--against", metavar="FIT.json", help="From `livefit fit --json`.")

per_option = click.option(
    "--per",
    callback=_checked_unit,
    metavar="DURATION",
    help="Show a trend's slope per 1h, 1d, …",
)

direction_options = stacked(
    click.option("--falling", "direction", flag_value="falling", help="Y is a floor."),
    click.option("--rising", "direction", flag_value="rising", help="Y is a ceiling."),
)

terms_option = click.option(
    "--term",
    "--terms",
    "terms",
    multiple=True,
    callback=lambda _, __, texts: texts or None,
    metavar="TERM",
    help="Such as 'log(raw)' or 'below(temp, 61)'. Repeatable.",
)

fit_options = stacked(
    span_options,
    click.option(
        "--input",
        "inputs",
        multiple=True,
        callback=lambda _, __, names: names or None,
        help="Use only this input. Repeatable.",
    ),
    terms_option,
    click.option("--target", metavar="T", help="Fit y, 'log(y)', 'sqrt(y)' or 1/y."),
    click.option(
        "--tz", metavar="ZONE", help="Of dates with no zone, and of `weekend` [the stream's]."
    ),
    click.option("--intercept/--no-intercept", default=True, help="Fit a constant term."),
    click.option("--degree", type=int, help="Use powers up to this one."),
    click.option("--ridge", default=0.0, help="Penalty on the squared coefficients."),
    click.option("--lasso", default=0.0, help="Penalty on the absolute coefficients."),
    click.option("--deming", type=float, metavar="R", help="Noisy x: y's error variance over x's."),
    click.option("--quantile", type=float, metavar="Q", help="0.5 is the least absolute error."),
    level_option,
    click.option("--errors", type=click.Choice(["classic", "blocks"]), help="How to estimate."),
    click.option("--robust", is_flag=True, help="Discount outliers (Huber)."),
)
"""Gives a command the keywords of `Client.fit`, to pass on as they are."""


def with_threshold(command: Command) -> Command:
    """Adds --crossing with its side, and passes them as `threshold`."""

    @click.option(
        "--crossing", type=float, metavar="Y", help="When a trend, or where a line, reaches Y."
    )
    @direction_options
    @functools.wraps(command)
    def aimed(crossing: float | None, direction: Direction | None, **options: Any) -> Any:
        if direction and crossing is None:
            raise click.UsageError(f"--{direction} needs --crossing")
        threshold = None if crossing is None else Threshold(to_level(crossing), direction)
        return command(threshold=threshold, **options)

    return aimed


def with_client(command: Command) -> Command:
    """Adds the connection options, and passes a connected client as the first argument."""

    @connection_options
    @functools.wraps(command)
    def connected(endpoint: str | None, key: str | None, timeout: float, **options: Any) -> Any:
        with livefit.Client(endpoint, timeout=timeout, key=key) as client:
            client.connect(min(CONNECT_SECONDS, timeout))
            return command(client, **options)

    return connected


def report(as_json: bool, result: object, text: Callable[[], str]) -> None:
    """Print a result for programs or for people."""
    click.echo(json.dumps(result, allow_nan=False) if as_json else text())
