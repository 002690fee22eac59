"""The command for cron and Nagios-style monitors."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

import livefit
from livefit.errors import shown
from livefit.values.times import SECOND, to_duration
from livefitd.cli.common import (
    Command,
    fit_options,
    json_option,
    per_option,
    report,
    stacked,
    with_client,
    with_threshold,
)
from livefitd.views.threshold import Threshold, default_to_run, fits_against
from livefitd.views.verdict import Finding, Limits, Range, Rules, State, report_text, status_line


@contextmanager
def _unknown_on_failure(as_json: bool) -> Iterator[None]:
    """The usual exit codes of 1 and 2 would pass for a warning and an emergency."""
    try:
        yield
    except click.exceptions.Exit:
        raise
    except Exception as error:
        text = error.format_message() if isinstance(error, click.ClickException) else str(error)
        result = {"state": State.UNKNOWN.name, "error": text, "streams": []}
        report(as_json, result, lambda: status_line(State.UNKNOWN, text))
        sys.exit(State.UNKNOWN.value)


class _Plugin(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _unknown_on_failure("--json" in args):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _unknown_on_failure(ctx.params["as_json"]):
            return super().invoke(ctx)


def _at_most(text: str) -> Range:
    return Range(high=to_duration(text, "it") / SECOND)


def _at_least(text: str) -> Range:
    return Range(low=to_duration(text, "it") / SECOND)


def _limit_options(
    name: str, parse: Any, metavar: str, condition: str
) -> Callable[[Command], Command]:
    return stacked(
        click.option(f"--warn-{name}", type=parse, metavar=metavar, help=f"Warn if {condition}."),
        click.option(f"--crit-{name}", type=parse, metavar=metavar, help="The same, but critical."),
    )


# Monitors commonly kill a plugin after 10 seconds.
@click.command(cls=_Plugin, context_settings={"default_map": {"timeout": 5}})
@click.argument("pattern")
@_limit_options("slope", Range.parse, "LOW:HIGH", "the slope is outside this range")
@per_option
@with_threshold
@_limit_options("within", _at_least, "DURATION", "a trend reaches Y sooner than this")
@_limit_options("age", _at_most, "DURATION", "the newest sample is older than this")
@click.option("-q", "--quiet", is_flag=True, help="Print nothing if all is well, for cron.")
@fit_options
@json_option
@with_client
def check(
    client: livefit.Client,
    pattern: str,
    per: str | None,
    threshold: Threshold | None,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Judge the streams that match PATTERN, for a monitor.

    Exits with 0 for OK, 1 for WARNING, 2 for CRITICAL and 3 for UNKNOWN.
    """
    slope, left, age = (
        Limits(options.pop(f"warn_{name}"), options.pop(f"crit_{name}"))
        for name in ("slope", "within", "age")
    )
    if any(left) != (threshold is not None):
        raise click.UsageError("a forecast needs --crossing, and --warn-within or --crit-within")
    if not any(slope + left + age):
        raise click.UsageError("give a limit, such as --crit-age 10m; see `livefit check --help`")
    if threshold:
        options = default_to_run(options) | {"sort": "crossing"}
    fits = fits_against(client, pattern, threshold, **options)
    if not (findings := Rules(slope, left, age, per, threshold).judge(fits)):
        raise click.ClickException(f"no stream matches {shown(pattern)}")
    state = findings[0].state
    if state or not quiet:
        result = {"state": state.name, "streams": list(map(_plain, findings)) if as_json else []}
        report(as_json, result, lambda: report_text(findings))
    sys.exit(state.value)


def _plain(finding: Finding) -> dict[str, Any]:
    values = {name: None if value == math.inf else value for name, value in finding.values.items()}
    return {"stream": finding.stream, "state": finding.state.name, "text": finding.text, **values}
