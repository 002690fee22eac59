"""The --to of `livefit predict`, which must not lead back into what the command reads."""

import dataclasses
import ipaddress
import os
import socket
import stat
import sys
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import IO, Any

import click

from livefitd.cli.feeding.source import MQTT, ZEROMQ, Source
from livefitd.feeds.predictions.outlets import Outlet, Socket, Text

Tls = tuple[str | None, str | None, str | None]

_OTHER_FORMATS = (".parquet", ".xlsx", ".xls", ".tsv", ".gz", ".bz2", ".xz", ".zip")


@dataclasses.dataclass(frozen=True)
class Destination:
    to: str | None
    as_csv: bool | None
    to_pub: bool
    to_bind: bool

    def __post_init__(self) -> None:
        if self.to == "":
            raise click.UsageError("--to is empty")
        if "://" in self._text and not self._text.startswith(MQTT + ZEROMQ):
            raise click.UsageError("--to takes a file, mqtt://, mqtts://, tcp:// or ipc://")
        if (self.to_pub or self.to_bind) and not self._text.startswith(ZEROMQ):
            raise click.UsageError("--to-pub and --to-bind need --to tcp://… or ipc://…")
        if self.as_csv and "://" in self._text:
            raise click.UsageError("messages are JSON; --csv is for a file or standard output")
        if self._path and self._path.lower().endswith(_OTHER_FORMATS):
            raise click.UsageError("predict writes JSON Lines or CSV; name the file .jsonl or .csv")

    @property
    def _text(self) -> str:
        return self.to or "-"

    @property
    def _path(self) -> str | None:
        return None if self._text == "-" or "://" in self._text else self._text

    @property
    def has_tls(self) -> bool:
        return self._text.startswith("mqtts://")

    @property
    def identity(self) -> str | None:
        """What names a broker's session. It leaves out the password, which may change."""
        if self._text == "-":
            return None
        return os.path.abspath(self._path) if self._path else self._text.rpartition("@")[2]

    def open(self, source: Source, fit_file: str | None, tls: Tls, stop: Event) -> Outlet:
        if self._text.startswith(MQTT):
            return self._publisher(source, tls, stop)
        if self._text.startswith(ZEROMQ):
            if source.source.startswith(ZEROMQ) and _same_endpoint(self._text, source.source):
                raise click.UsageError("--to is the socket that is read")
            return Socket(self._text, publish=self.to_pub, bind=self.to_bind, stop=stop)
        if written := _regular_file(self._path or sys.stdout):
            read = sys.stdin if source.source == "-" else source.source
            if written in (_regular_file(read), fit_file and _regular_file(fit_file)):
                raise click.UsageError("the output would overwrite a file that is read")
        as_csv = self._text.lower().endswith(".csv") if self.as_csv is None else self.as_csv
        # Messages cannot be read again, so a restart must keep what the last run wrote.
        return Text(self._path, as_csv=as_csv, append=source.has_messages)

    def _publisher(self, source: Source, tls: Tls, stop: Event) -> Outlet:
        from livefitd.feeds.broker import parse_broker  # ssl is slow to import
        from livefitd.feeds.predictions.publisher import Publisher

        broker = parse_broker(self._text, *(tls if self.has_tls else (None, None, None)))
        if source.source.startswith(MQTT):
            read = parse_broker(source.source, *source.tls)
            # One broker may listen both with TLS and without.
            same_port = read.port == broker.port or bool(read.tls) != bool(broker.tls)
            if same_port and read.covers(broker.topic) and _same_host(read.host, broker.host):
                raise click.UsageError(
                    "--to lies among the topics that are read, so each row would come back for "
                    "ever; publish outside them"
                )
        return Publisher(broker, stop)


def _regular_file(file: str | IO[Any]) -> tuple[int, int] | None:
    """What is the same under all of a file's names and links."""
    with suppress(OSError, ValueError):
        found = os.stat(file if isinstance(file, str) else file.fileno())
        if stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return None


def _same_endpoint(one: str, other: str) -> bool:
    if "ipc://" in (one[:6], other[:6]):
        return one[:6] == other[:6] and Path(one[6:]).resolve() == Path(other[6:]).resolve()
    (host, _, port), (other_host, _, other_port) = (e[6:].rpartition(":") for e in (one, other))
    return port == other_port and _same_host(host.strip("[]"), other_host.strip("[]"))


def _same_host(one: str, other: str) -> bool:
    return one == other or bool(_addresses(one) & _addresses(other))


def _addresses(host: str) -> set[str]:
    try:
        found = socket.getaddrinfo("0.0.0.0" if host == "*" else host, None)
    except (OSError, UnicodeError):
        return set()
    addresses = (ipaddress.ip_address(each[4][0]) for each in found)
    return {"here" if each.is_loopback or each.is_unspecified else str(each) for each in addresses}
