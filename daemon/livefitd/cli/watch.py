"""The command that follows fits as they change."""

import itertools
import json
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import click
import msgspec

from livefit import Client, Fit, Refused, Timeout, UnknownStream
from livefit.results.coefficients import time_slope
from livefit.results.display import printable
from livefit.results.prospect import Prospect
from livefit.results.stencil import collector_paused
from livefit.results.units import unit_per
from livefit.values.times import SECOND, to_duration
from livefitd.cli.common import fit_options, json_option, per_option, with_client, with_threshold
from livefitd.views.prospect import prospects_of
from livefitd.views.stopping import until_stopped
from livefitd.views.threshold import Threshold, default_to_run, fits_against

_SORTS = ("stream", "n", "slope", "r2", "age", "skipped", "crossing")
_UNESCAPED = re.compile("[^\x00-~]+")
_LINES_AT_ONCE = 256  # so that their text stays in the processor's cache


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
@with_threshold
@json_option
@with_client
def watch(
    client: Client,
    pattern: str,
    every: str,
    count: int | None,
    sort: str,
    per: str | None,
    threshold: Threshold | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Follow the fits that match PATTERN: a live table, or JSON Lines when piped."""
    nanoseconds = to_duration(
        float(every) if every.replace(".", "", 1).isdecimal() else every, "--every"
    )
    if threshold:
        options = default_to_run(options)
    elif sort.endswith("crossing"):
        raise click.UsageError("--sort crossing needs --crossing")
    ticks = itertools.islice(_ticks(nanoseconds / SECOND), count)
    with until_stopped():
        if as_json or not sys.stdout.isatty():
            _print_changes(Changes(client, pattern, options, per, threshold), ticks)
        else:
            from livefitd.views.board import Board, show_board

            show_board(Board(client, pattern, options, sort, per, threshold), ticks)


def _ticks(seconds: float) -> Iterator[None]:
    while True:
        due = time.monotonic() + seconds
        yield
        time.sleep(max(0.0, due - time.monotonic()))


@dataclass
class Changes:
    client: Client
    pattern: str
    options: dict[str, Any]
    per: str | None
    threshold: Threshold | None
    mark: Any = None
    overdue: set[str] = field(default_factory=set)

    def look(self) -> list[dict[str, Any]]:
        """The fields of each fit that has changed, or whose forecast has fallen overdue."""
        fits, mark, _complete = self.client.changes(self.pattern, since=self.mark, **self.options)
        prospects = self._prospects()
        overdue = {
            name
            for name, each in prospects.items()
            if each.crossing and each.crossing.state == "overdue"
        }
        for name in sorted(overdue - self.overdue - {fit.stream for fit in fits}):
            with suppress(Refused, UnknownStream):
                fits.append(self.client.fit(name, **self.options))
        self.mark, self.overdue = mark, overdue
        return [self._fields(fit, prospects.get(fit.stream or "")) for fit in fits]

    def _prospects(self) -> dict[str, Prospect]:
        if self.threshold:
            with suppress(Refused):  # the span has moved to where no stream can answer it
                table = fits_against(self.client, self.pattern, self.threshold, **self.options)
                return prospects_of(table, self.threshold.level)
        return {}

    def _fields(self, fit: Fit, prospect: Prospect | None) -> dict[str, Any]:
        fields = fit.to_dict()
        if self.per:
            fields["slope_per"] = unit_per(self.per).scaled(time_slope(fields))
        if self.threshold:
            fields["crossing"] = prospect.fields() if prospect else None
        return fields


def _print_changes(changes: Changes, ticks: Iterator[None]) -> None:
    """Unlike `Client.watch`, this outlasts a daemon's absence."""
    away = False
    for _ in ticks:
        try:
            with collector_paused():
                _print_lines(changes.look())
        except Timeout as error:
            if not away:
                click.echo(f"{printable(str(error))}; still trying", err=True)
            away = True
        else:
            away = False
    if away:
        sys.exit(1)


def _print_lines(changed: list[dict[str, Any]]) -> None:
    """msgspec writes numbers many times as fast as json, but leaves what is not ASCII as it is."""
    for at in range(0, len(changed), _LINES_AT_ONCE):
        compact = map(msgspec.json.encode, changed[at : at + _LINES_AT_ONCE])
        text = b"\n".join([msgspec.json.format(line, indent=0) for line in compact]).decode()
        if not text.isascii() or "\x7f" in text:
            text = _UNESCAPED.sub(lambda found: json.dumps(found[0])[1:-1], text)
        click.echo(text, color=True)  # there are no colours to search for and strip
