"""Carries out `livefit feed`: opens the source, and runs it to its end or to a signal."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from livefit import Client
from livefitd.cli.common import with_client
from livefitd.cli.feeding import report
from livefitd.cli.feeding.source import Source, prepare_process, stop_on_signal, taken
from livefitd.cli.settings import settings_from
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.samples import Converter
from livefitd.feeds.setup import SettingFeeder, Setup
from livefitd.feeds.sources.files import feed_file, file_samples
from livefitd.feeds.tally import Tally

_BAR_AFTER_SECONDS = 0.5


def run(dry_run: bool, again: bool, as_json: bool, **options: Any) -> None:
    source = Source(**taken(Source, options))
    connection = {name: options.pop(name) for name in ("endpoint", "key", "timeout")}
    converter = Converter(Mapping(**taken(Mapping, options), has_topics=source.has_messages))
    settings = settings_from(options)
    setup = Setup(converter.mapping, settings)
    file = source.file(converter.mapping)
    prepare_process()

    @with_client
    def feed(client: Client) -> None:
        unit = "message" if source.has_messages else "row" if file and file.is_parquet else "line"
        feeder = SettingFeeder(client, setup, Tally(unit, live=file is None), stop)
        if file:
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
        if dry_run:
            batches = file_samples(file, converter) if file else source.live(converter, stop, None)
            report.preview(batches, converter, setup, as_json)
        else:
            feed(**connection)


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
