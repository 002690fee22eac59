"""The command for cron and Nagios-style monitors."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

import livefit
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
from livefitd.cli.settings import LIMIT_FLAGS, limit_options, settings_from
from livefitd.views.answers import answer_check
from livefitd.views.threshold import Threshold
from livefitd.views.verdict import State, report_fields, report_text, status_line, unknown_fields


@contextmanager
def _unknown_on_failure(as_json: bool) -> Iterator[None]:
    """The usual exit codes of 1 and 2 would pass for a warning and an emergency."""
    try:
        yield
    except click.exceptions.Exit:
        raise
    except Exception as error:
        text = error.format_message() if isinstance(error, click.ClickException) else str(error)
        report(as_json, unknown_fields(text), lambda: status_line(State.UNKNOWN, text))
        sys.exit(State.UNKNOWN.value)


class _Plugin(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _unknown_on_failure("--json" in args):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _unknown_on_failure(ctx.params["as_json"]):
            return super().invoke(ctx)


def _range(text: str) -> list[Any]:
    """LOW:HIGH, LOW:, ~:HIGH or :HIGH, or HIGH for 0:HIGH; "@" in front inverts it."""
    low, colon, high = text.removeprefix("@").rpartition(":")
    bounds = (
        0.0 if not colon else -math.inf if low in ("", "~") else float(low),
        math.inf if colon and not high else float(high),
    )
    if not bounds[0] <= bounds[1]:
        raise ValueError("its low end is above its high end")
    return [*bounds, text.startswith("@")]


def _warn_and_crit_options(
    name: str, parse: Any, metavar: str, condition: str
) -> Callable[[Command], Command]:
    return stacked(
        click.option(f"--warn-{name}", type=parse, metavar=metavar, help=f"Warn if {condition}."),
        click.option(f"--crit-{name}", type=parse, metavar=metavar, help="The same, but critical."),
    )


# Monitors commonly kill a plugin after 10 seconds.
@click.command(cls=_Plugin, context_settings={"default_map": {"timeout": 5}})
@click.argument("pattern")
@limit_options
@with_threshold
@_warn_and_crit_options("age", str, "DURATION", "the newest sample is older than this")
@_warn_and_crit_options(
    "slope", _range, "LOW:HIGH", "the slope, or that of --input, is outside this range"
)
@per_option
@click.option("-q", "--quiet", is_flag=True, help="Print nothing if all is well, for cron.")
@fit_options
@json_option
@with_client
def check(
    client: livefit.Client,
    pattern: str,
    threshold: Threshold | None,
    crit_age: str | None,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Judge the streams that match PATTERN by their stored limits, which flags outrank.

    Exits with 0 for OK, 1 for WARNING, 2 for CRITICAL and 3 for UNKNOWN.
    """
    options |= settings_from({name: options.pop(name) for name in LIMIT_FLAGS})
    options["stale"] = crit_age or options.get("stale")
    table = answer_check(client, pattern, threshold, options)
    state = State[table["state"][0].upper()]
    if state or not quiet:
        has_age = bool(options["stale"] or options["warn_age"])
        report(
            as_json, report_fields(table) if as_json else None, lambda: report_text(table, has_age)
        )
    sys.exit(state.value)
