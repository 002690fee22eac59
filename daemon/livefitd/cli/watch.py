"""The command that follows fits as they change."""

import itertools
import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from livefit import Client, Fit, Timeout
from livefit.results.display import printable
from livefit.values.times import SECOND, to_duration
from livefitd.cli.common import fit_options, json_option, with_client
from livefitd.cli.fits import crossing_option, default_to_run, per_option, per_seconds
from livefitd.views.stopping import until_stopped
from livefitd.views.wording import is_straight

_SORTS = ("stream", "n", "slope", "r2", "age", "skipped", "crossing")


# A short timeout, so that a daemon that has gone is soon noticed.
@click.command(context_settings={"default_map": {"timeout": 5}})
@click.argument("pattern", default="*")
@click.option("--every", default="1s", metavar="DURATION", help="How often to look [1s].")
@click.option("--count", type=click.IntRange(1), help="Stop after looking this many times.")
@click.option(
    "--sort",
    default="stream",
    type=click.Choice([sign + name for sign in ("", "-") for name in _SORTS]),
    metavar="COLUMN",
    help=f"{', '.join(_SORTS)}; --sort=-slope descends.",
)
@fit_options
@per_option
@crossing_option
@json_option
@with_client
def watch(
    client: Client,
    pattern: str,
    every: str,
    count: int | None,
    sort: str,
    per: str | None,
    crossing: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Follow the fits that match PATTERN: a live table, or JSON Lines when piped."""
    seconds = to_duration(
        float(every) if every.replace(".", "", 1).isdecimal() else every, "--every"
    )
    per_seconds(per)  # refuse a bad one before the first stream arrives
    if crossing is not None:
        options = default_to_run(options)
    elif sort.endswith("crossing"):
        raise click.UsageError("--sort crossing needs --crossing")
    ticks = itertools.islice(_ticks(seconds / SECOND), count)
    with until_stopped():
        if as_json or not sys.stdout.isatty():
            for fits in _changed_fits(client, pattern, options, ticks):
                click.echo("\n".join(json.dumps(_fields(fit, per, crossing)) for fit in fits))
        else:
            from livefitd.views.board import Board, show_board

            show_board(Board(client, pattern, options, sort, per, crossing), ticks)


def _ticks(seconds: float) -> Iterator[None]:
    while True:
        due = time.monotonic() + seconds
        yield
        time.sleep(max(0.0, due - time.monotonic()))


def _changed_fits(
    client: Client, pattern: str, options: dict[str, Any], ticks: Iterator[None]
) -> Iterator[list[Fit]]:
    """Unlike `Client.watch`, this outlasts a daemon's absence."""
    mark, away = None, False
    for _ in ticks:
        try:
            fits, mark, _complete = client.changes(pattern, since=mark, **options)
        except Timeout as error:
            if not away:
                click.echo(f"{printable(str(error))}; still trying", err=True)
            fits, away = [], True
        else:
            away = False
        if fits:
            yield fits
    if away:
        sys.exit(1)


def _fields(fit: Fit, per: str | None, level: float | None) -> dict[str, Any]:
    fields = fit.to_dict()
    if per:
        has_rate = fit.trend and fit.slope is not None
        fields["slope_per"] = fields["slope"] * per_seconds(per) if has_rate else None
    if level is not None:
        found = fit.crossing(level) if is_straight(fit) else None
        fields["crossing"] = found and vars(found)
    return fields
