"""The SOURCE of a command: a file, a pipe, a broker or a socket."""

import atexit
import dataclasses
import gc
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import click

from livefitd.allocator import keep_freed_memory
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.samples import Converter, Samples
from livefitd.feeds.sources import sockets
from livefitd.feeds.sources.disk import File
from livefitd.feeds.sources.pace import UNPACED, Pace
from livefitd.feeds.sources.packets import packet_samples
from livefitd.feeds.sources.pipes import pipe_samples
from livefitd.views.stopping import on_stop

MQTT = ("mqtt://", "mqtts://")
ZEROMQ = ("tcp://", "ipc://")
_WILDCARD = re.compile(r"(?i)/(\+|#|%2B|%23)(/|$)")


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
    listen: str | None = None
    token: str | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        is_socket = self.source.startswith(ZEROMQ)
        if self.sub + self.pull != is_socket or (self.bind and not is_socket):
            raise click.UsageError("a tcp:// or ipc:// source goes with one of --sub and --pull")
        if self.topics and not self.sub:
            raise click.UsageError("--topic needs --sub")
        for_mqtt = self.client_id or self.tls_ca or (any(self.tls) and not self.listen)
        if for_mqtt and not self.source.startswith(MQTT):
            raise click.UsageError("--client-id and the --tls options are for MQTT")
        if bool(self.source) == bool(self.listen):
            raise click.UsageError("give either a SOURCE or --listen")
        if self.token is not None and not self.listen:
            raise click.UsageError("--token needs --listen")

    @property
    def tls(self) -> tuple[str | None, str | None, str | None]:
        return self.tls_ca, self.tls_cert, self.tls_key

    @property
    def has_messages(self) -> bool:
        return self.sub or self.pull or self.source.startswith(MQTT) or bool(self.listen)

    @property
    def has_many_topics(self) -> bool:
        """Whether a row may need its topic to tell where it came from."""
        return self.sub or self.pull or (self.has_messages and bool(_WILDCARD.search(self.source)))

    @property
    def is_live(self) -> bool:
        path = Path(self.source)
        return self.has_messages or self.source == "-" or path.is_fifo() or path.is_char_device()

    def file(self, mapping: Mapping) -> File | None:
        """The file that SOURCE names, or None for a live source."""
        path = Path(self.source)
        if self.is_live:
            if mapping.format == "parquet":
                raise click.UsageError("Parquet must come from a file")
            if self.has_messages and (mapping.records or mapping.sheet or mapping.format == "xlsx"):
                raise click.UsageError("--records, --sheet and --format xlsx are not for messages")
            return None
        if "://" in self.source and not path.exists():
            schemes = "mqtt://, mqtts://, tcp:// or ipc://"
            raise click.UsageError(f"a URL must be {schemes}; pipe others in")
        return File(path, mapping)

    def unit(self, file: File | None) -> str:
        """What reports count to say where a row was."""
        return file.unit if file else "message" if self.has_messages and not self.listen else "line"

    def live(
        self, converter: Converter, stop: threading.Event, goal: str | None, pace: Pace = UNPACED
    ) -> Iterator[Samples]:
        """Samples as they arrive. `goal` is where they go; with none, a broker keeps no session."""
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
            from livefitd.feeds.broker import parse_broker  # ssl is slow to import
            from livefitd.feeds.sources import mqtt

            broker = parse_broker(self.source, *self.tls)
            identity = (goal, broker.topic, mapping.stream, mapping.y)
            session = goal and (self.client_id or mqtt.session_name(*identity))
            is_timed, is_named = bool(mapping.time), bool(session and self.client_id)
            batches = mqtt.Subscription(broker, session, is_timed, is_named).receive(stop, pace)
        with closing(batches):
            yield from packet_samples(batches, converter)


def taken(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    """Removes and returns the options that are fields of a dataclass."""
    return {f.name: options.pop(f.name) for f in dataclasses.fields(kind) if f.name in options}


def prepare_process() -> None:
    atexit.register(gc.freeze)  # or the exit spends 50 ms collecting Polars' modules
    keep_freed_memory()
    logging.getLogger("livefitd.feeds").setLevel(logging.INFO)


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM ends the command in good order, and a second ends it at once."""
    stop = threading.Event()
    with ExitStack() as handlers:

        def handle(*_: object) -> None:
            stop.set()
            handlers.close()

        handlers.enter_context(on_stop(handle))
        yield stop
