"""Carries out `livefit predict`: finds the fit, and passes rows on until the end or a signal."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from threading import Event
from typing import Any

import click

from livefit import Client, Fit, UnknownStream
from livefit.errors import shown
from livefit.frames.template import NameTemplate
from livefit.results.display import counted, printable
from livefitd.cli.common import CONNECT_SECONDS
from livefitd.cli.feeding.destination import Destination
from livefitd.cli.feeding.report import reason_lines
from livefitd.cli.feeding.source import Source, prepare_process, stop_on_signal, taken
from livefitd.cli.fit_file import read_fit
from livefitd.feeds.mapping import TOPIC, Mapping
from livefitd.feeds.predictions.following import Follower
from livefitd.feeds.predictions.outlets import Outlet
from livefitd.feeds.predictions.predictor import Predictor
from livefitd.feeds.sources.files import file_samples
from livefitd.feeds.sources.pace import Pace
from livefitd.feeds.tally import Tally

_FROZEN = "-"
"""Stands for the stream of a fit from a file."""


def run(fit: str, **options: Any) -> None:
    destination, given = Destination(**taken(Destination, options)), taken(Source, options)
    tls = given["tls_ca"], given["tls_cert"], given["tls_key"]
    if destination.has_tls and not given["source"].startswith("mqtts://"):
        given |= dict.fromkeys(("tls_ca", "tls_cert", "tls_key"))
    source = Source(**given)
    if "://" in fit:
        raise click.UsageError("FIT comes first, and is a fit's JSON file or a stream's name")
    is_file = fit.lower().endswith(".json") or (os.path.exists(fit) and not os.path.isdir(fit))
    flags = taken(Mapping, options)
    flags |= {"stream": _FROZEN if is_file else fit, "has_topics": source.has_messages}
    prepare_process()
    with ExitStack() as stack:
        fits = _frozen(fit, options) if is_file else _followed(flags, source, options, stack)
        predictor = Predictor(fits, flags)
        stop = stack.enter_context(stop_on_signal())
        with destination.open(source, fit if is_file else None, tls, stop) as outlet:
            goal = destination.identity or source.client_id
            tally = _pass_on(source, predictor, outlet, goal and f"predict {fit} {goal}", stop)
    _summarise(tally, predictor)


def _choices(options: dict[str, Any]) -> dict[str, Any]:
    return {k: options[k] for k in ("last", "start", "end", "level") if options[k] is not None}


def _frozen(path: str, options: dict[str, Any]) -> Callable[[], dict[str, Fit]]:
    if choices := _choices(options):
        raise click.UsageError(f"--{next(iter(choices))} is for a stream; a file's fit is fixed")
    fits = {_FROZEN: read_fit(path)}
    return lambda: fits


def _followed(
    flags: dict[str, Any], source: Source, options: dict[str, Any], stack: ExitStack
) -> Callable[[], dict[str, Fit]]:
    """A file gets the fits of one moment, so that all its rows are treated alike."""
    template = NameTemplate(flags["stream"])
    if template.has_y and not flags["y"]:
        raise click.UsageError("{y} in a stream's name needs --y")
    pattern = template.pattern("".join(flags["y"]))
    client = Client(options["endpoint"], timeout=options["timeout"], key=options["key"])
    stack.enter_context(client).connect(min(CONNECT_SECONDS, options["timeout"]))
    follower = Follower(client, pattern, _choices(options))
    # Text is read by its columns' names, which only a stream or the user can give.
    can_wait = source.has_messages or (source.is_live and (flags["x"] or flags["time"]))
    if not follower.fits and not can_wait:
        advice = "; to start before it, name the columns with --x" * source.is_live
        raise UnknownStream(f"there is no file or stream {shown(pattern)}{advice}")
    if not any(fit.model for fit in follower.fits.values()):
        found = [f": {fit.status}, with n = {fit.n:,}" for fit in follower.fits.values()]
        lack = f"{shown(pattern)} has no fit yet{''.join(found[:1])}"
        if not source.is_live:
            raise click.ClickException(lack)
        click.echo(f"{lack}; until it has, rows go out with nulls", err=True)
    if source.is_live:
        stack.enter_context(follower.following())
    return lambda: follower.fits


def _pass_on(
    source: Source, predictor: Predictor, outlet: Outlet, goal: str | None, stop: Event
) -> Tally:
    def poll() -> bool:
        predictor.refresh()
        return outlet.poll()

    converter = predictor.converter
    file = source.file(converter.mapping)
    tally = Tally(source.unit(file), live=file is None, verb="cannot predict")
    pace = Pace(poll, outlet.settle, outlet.settle)
    for samples in (
        file_samples(file, converter) if file else source.live(converter, stop, goal, pace)
    ):
        added, rows = predictor.apply(samples, tally), samples.rows
        if len(rows.lines) and rows.whole is not None:
            if source.has_many_topics and (rows.cells[TOPIC] != "").any():
                added = {"topic": rows.cells[TOPIC]} | added
            outlet.send(rows.whole, added)
        if file and stop.is_set():
            tally.interrupted = True
            break
    outlet.settle()
    if file and file.waiting:
        tally.notes["the last line has no newline and was left out: it is being written"] = None
    return tally


def _summarise(tally: Tally, predictor: Predictor) -> None:
    """On standard error, since standard output may carry the rows."""
    predicted = tally.read - tally.skipped
    counts = f"wrote {counted(tally.read, 'row')}, {predicted:,} with a prediction"
    lines = [counts, *reason_lines(tally), *tally.notes, *predictor.notes]
    click.echo("\n".join(map(printable, lines)), err=True)
    if tally.interrupted:
        raise click.ClickException("interrupted before the end of the file")
    if not predicted and tally.read and tally.unit != "message":
        raise click.ClickException("no row could be predicted")
    if not tally.read and not tally.live:
        raise click.ClickException("the file holds no rows")
