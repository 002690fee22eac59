"""Carries out `livefit feed`: opens the source, and runs it to its end or to a signal."""

import atexit
import dataclasses
import gc
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import click

from livefit import Client
from livefitd.cli.common import with_client
from livefitd.cli.feeding import report
from livefitd.cli.settings import settings_from
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.samples import Converter, Samples
from livefitd.feeds.setup import SettingFeeder, Setup
from livefitd.feeds.sources import sockets
from livefitd.feeds.sources.disk import File
from livefitd.feeds.sources.files import feed_file, file_samples
from livefitd.feeds.sources.pace import UNPACED, Pace
from livefitd.feeds.sources.packets import packet_samples
from livefitd.feeds.sources.pipes import pipe_samples
from livefitd.feeds.tally import Tally
from livefitd.views.stopping import on_stop

_MQTT = ("mqtt://", "mqtts://")
_BAR_AFTER_SECONDS = 0.5


@dataclasses.dataclass(frozen=True)
class Source:
    source: str
    sub: bool
    pull: bool
    bind: bool
    topics: tuple[str, ...]
    client_id: str | None
    tls_ca: str | None
    tls_cert: str | None
    tls_key: str | None

    def __post_init__(self) -> None:
        is_socket = self.source.startswith(("tcp://", "ipc://"))
        if self.sub + self.pull != is_socket or (self.bind and not is_socket):
            raise click.UsageError("a tcp:// or ipc:// source goes with one of --sub and --pull")
        if self.topics and not self.sub:
            raise click.UsageError("--topic needs --sub")
        for_mqtt = self.client_id or self.tls_ca or self.tls_cert or self.tls_key
        if for_mqtt and not self.source.startswith(_MQTT):
            raise click.UsageError("--client-id and the --tls options are for MQTT")

    @property
    def has_messages(self) -> bool:
        return self.sub or self.pull or self.source.startswith(_MQTT)

    def file(self, mapping: Mapping) -> File | None:
        """The file that SOURCE names, or None for a live source."""
        path = Path(self.source)
        if self.has_messages or self.source == "-" or path.is_fifo() or path.is_char_device():
            if mapping.format == "parquet":
                raise click.UsageError("Parquet must come from a file")
            return None
        if "://" in self.source and not path.exists():
            schemes = "mqtt://, mqtts://, tcp:// or ipc://"
            raise click.UsageError(f"a URL must be {schemes}; pipe others in")
        if not mapping.x and not mapping.time:
            raise click.UsageError("a file needs --x, or --time for a trend against time")
        return File(path, mapping)

    def live(
        self, converter: Converter, stop: threading.Event, daemon: str | None, pace: Pace = UNPACED
    ) -> Iterator[Samples]:
        """Samples as they arrive. With no `daemon` to feed, a broker keeps no session."""
        mapping = converter.mapping
        if not self.has_messages:
            with click.open_file(self.source, "rb") as pipe:
                yield from pipe_samples(pipe, converter, stop, pace)
            return
        if self.sub or self.pull:
            batches = sockets.receive(
                self.source,
                subscribe=self.sub,
                topics=self.topics,
                bind=self.bind,
                stop=stop,
                pace=pace,
            )
        else:
            from livefitd.feeds.sources import mqtt  # ssl is slow to import

            broker = mqtt.parse_broker(self.source, self.tls_ca, self.tls_cert, self.tls_key)
            identity = (daemon, broker.topic, mapping.stream, mapping.y)
            session = daemon and (self.client_id or mqtt.session_name(*identity))
            batches = mqtt.Subscription(broker, session, bool(mapping.time)).receive(stop, pace)
        with closing(batches):
            yield from packet_samples(batches, converter)


def run(dry_run: bool, again: bool, as_json: bool, **options: Any) -> None:
    source = Source(**{each.name: options.pop(each.name) for each in dataclasses.fields(Source)})
    connection = {name: options.pop(name) for name in ("endpoint", "key", "timeout")}
    mapped = {f.name: options.pop(f.name) for f in dataclasses.fields(Mapping) if f.name in options}
    converter = Converter(Mapping(**mapped, has_topics=source.has_messages))
    settings = settings_from(options)
    setup = Setup(converter.mapping, settings)
    file = source.file(converter.mapping)
    atexit.register(gc.freeze)  # or the exit spends 50 ms collecting Polars' modules
    logging.getLogger("livefitd.feeds").setLevel(logging.INFO)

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
    with _stop_on_signal() as stop, ExitStack() as restore:
        restore.callback(client_log.setLevel, client_log.level)
        client_log.setLevel(logging.ERROR)
        if dry_run:
            batches = file_samples(file, converter) if file else source.live(converter, stop, None)
            report.preview(batches, converter, setup, as_json)
        else:
            feed(**connection)


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM ends the feed in good order, and a second ends it at once."""
    stop = threading.Event()
    with ExitStack() as handlers:

        def handle(*_: object) -> None:
            stop.set()
            handlers.close()

        handlers.enter_context(on_stop(handle))
        yield stop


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
