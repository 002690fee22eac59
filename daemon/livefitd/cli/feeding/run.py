"""Carries out `livefit feed`: opens the source, and runs it to its end or to a signal."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import Event
from typing import TYPE_CHECKING, Any

import click

from livefit import Client
from livefitd.cli.common import with_client
from livefitd.cli.feeding import report
from livefitd.cli.feeding.renames import with_renames
from livefitd.cli.feeding.source import Source, prepare_process, stop_on_signal, taken
from livefitd.cli.settings import settings_from
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.samples import Converter, Samples
from livefitd.feeds.setup import SettingFeeder, Setup, has_time_term
from livefitd.feeds.sources.codes import CodeGuard
from livefitd.feeds.sources.disk import File
from livefitd.feeds.sources.files import feed_file, file_samples
from livefitd.feeds.tally import Tally

if TYPE_CHECKING:
    from livefitd.feeds.listening.intake import Intake

_BAR_AFTER_SECONDS = 0.5
_LONGEST_PATIENCE_SECONDS = 10.0


def run(dry_run: bool, again: bool, as_json: bool, **options: Any) -> None:
    options["source"] = options["source"] or ""
    source = Source(**taken(Source, options))
    connection = {name: options.pop(name) for name in ("endpoint", "key", "timeout")}
    mapping, settings = _mapping(source, taken(Mapping, options)), settings_from(options)
    converter = Converter(
        mapping, is_live=source.is_live, uses_time=has_time_term(mapping, settings)
    )
    setup, file = Setup(mapping, settings), source.file(mapping)
    prepare_process()
    listening = _listening(source, converter, connection["timeout"]) if source.listen else None

    @with_client
    def feed(client: Client) -> None:
        tally = Tally(source.unit(file), live=file is None)
        feeder = SettingFeeder(client, setup, tally, stop)
        if listening:
            with listening as intake:
                intake.feed(feeder, stop)
        elif file:
            with _progress_bar() as progress:
                feed_file(file, converter, feeder, again=again, stop=stop, progress=progress)
            if settings and not feeder.tally.read:  # no new rows, but perhaps new settings
                for samples in file_samples(file, converter):
                    feeder.set_up(samples)
        else:
            for samples in source.live(converter, stop, client.endpoint, feeder.pace(stop)):
                feeder.send(samples)
            feeder.settle(patient_until=stop)
        report.summarise(client, converter, feeder.tally, as_json)

    # The feed reports skips itself, with their lines, so the client's warnings are muted.
    client_log = logging.getLogger("livefit")
    with stop_on_signal() as stop, ExitStack() as restore:
        restore.callback(client_log.setLevel, client_log.level)
        client_log.setLevel(logging.ERROR)
        if dry_run and listening:
            with listening as intake:
                report.preview(intake.preview(stop), converter, setup, as_json)
        elif dry_run:
            batches = (
                _guarded(file, converter, stop) if file else source.live(converter, stop, None)
            )
            report.preview(batches, converter, setup, as_json)
        else:
            feed(**connection)


def _guarded(file: File, converter: Converter, stop: Event) -> Iterator[Samples]:
    guard = CodeGuard(file, converter.mapping, stop)
    guard.check_file()
    for samples in file_samples(file, converter):
        guard.check_batch(samples, has_added=False)
        yield samples


def _mapping(source: Source, flags: dict[str, Any]) -> Mapping:
    if flags["stream"] is not None and flags["y"]:
        return Mapping(**with_renames(source, flags), has_topics=source.has_messages)
    stream, y = flags.pop("stream"), flags.pop("y")
    if stream is not None or y or not (source.listen or flags["format"] == "influx"):
        raise click.UsageError(
            f"Missing option '{'--y' if stream else '--stream'}'. Only --listen and "
            "--format influx can do without both --stream and --y"
        )
    if flags["x"] or flags["time"] or flags["weight"]:
        raise click.UsageError("--x, --time and --weight need --stream and --y")
    return Mapping(**flags, is_automatic=True, has_topics=source.has_messages)


def _listening(
    source: Source, converter: Converter, timeout: float
) -> "AbstractContextManager[Intake]":
    from livefitd.feeds.listening.gate import TOKEN_VARIABLE, open_gate  # these are slow to import
    from livefitd.feeds.listening.intake import Intake

    token = os.environ.get(TOKEN_VARIABLE) if source.token is None else source.token
    gate = open_gate(source.listen or "", token, source.tls_cert, source.tls_key)
    return Intake(converter).listening(gate, min(timeout, _LONGEST_PATIENCE_SECONDS))


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    """Appears on a terminal once the file has proved long."""
    due, bar = time.monotonic() + _BAR_AFTER_SECONDS, None

    def show(fraction: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() > due and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bar.add_task("feeding", total=1.0)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=fraction)

    with ExitStack() as stack:
        yield show
