"""Where rows go: a file or standard output, or a ZeroMQ socket."""

import io
import logging
import sys
from contextlib import ExitStack, suppress
from threading import Event
from typing import IO

import zmq

from livefit.errors import Error
from livefit.results.display import printable
from livefitd.feeds.predictions.columns import Added
from livefitd.feeds.predictions.csv_rows import CsvRows
from livefitd.feeds.predictions.json_rows import JsonRows
from livefitd.feeds.raw import FeedError, Whole
from livefitd.feeds.sources.packets import POLL_SECONDS
from livefitd.feeds.sources.sockets import attached

log = logging.getLogger("livefitd.feeds")

PARTING_SECONDS = 2
"""How long what is still queued may take to leave, after a signal."""


class Outlet(ExitStack):
    def send(self, whole: Whole, added: Added) -> None:
        raise NotImplementedError

    def poll(self) -> bool:
        """Whether all that was sent has been handed over."""
        return True

    def settle(self) -> None:
        """Wait until all that was sent has been handed over."""


class Text(Outlet):
    """A file is opened with the first row, so a command that fails before that leaves it alone."""

    def __init__(self, path: str | None, *, as_csv: bool, append: bool) -> None:
        super().__init__()
        self._path, self._mode = path, "ab" if append else "wb"
        self._rows = CsvRows() if as_csv else JsonRows()
        self._file: IO[bytes] | None = None if path else sys.stdout.buffer

    def send(self, whole: Whole, added: Added) -> None:
        if self._file is None:
            self._file = self.enter_context(open(str(self._path), self._mode))  # noqa: SIM115
        # Polars would turn a closed pipe into an error that click does not know to keep quiet.
        self._rows.write(whole, added, buffer := io.BytesIO())
        if self._file.isatty():
            lines = buffer.getvalue().decode().split("\n")
            buffer = io.BytesIO("\n".join(map(printable, lines)).encode())
        self._file.write(buffer.getbuffer())
        self._file.flush()


class Socket(Outlet):
    """One JSON message for each row. It waits for a slow receiver, and drops nothing."""

    def __init__(self, endpoint: str, *, publish: bool, bind: bool, stop: Event) -> None:
        super().__init__()
        self._rows, self._stop, self._endpoint = JsonRows(), stop, endpoint
        context = self.enter_context(zmq.Context())
        self._socket = socket = self.enter_context(
            context.socket(zmq.XPUB if publish else zmq.PUSH)
        )
        socket.sndtimeo = int(POLL_SECONDS * 1000)
        if publish:
            socket.setsockopt(zmq.XPUB_NODROP, 1)
        else:
            socket.immediate = True
        self._is_heard, self._has_warned = not publish, False
        try:
            self.enter_context(attached(socket, endpoint, bind=bind))
        except Error:
            self.close()
            raise
        self.callback(self._part)
        log.info("%s %s", "offering rows on" if bind else "sending to", endpoint)

    def send(self, whole: Whole, added: Added) -> None:
        for line in self._rows.messages(whole, added):
            waited = 0.0
            while not self._try(line):
                waited += POLL_SECONDS
                if self._stop.is_set():
                    raise FeedError(f"stopped with rows that {self._endpoint} had not taken")
                if waited > 1 and not self._has_warned:
                    log.warning("waiting for a receiver at %s", self._endpoint)
                    self._has_warned = True

    def _try(self, line: bytes) -> bool:
        # With no subscriber yet, a PUB socket would discard the row.
        self._is_heard = self._is_heard or bool(self._socket.poll(int(POLL_SECONDS * 1000)))
        with suppress(zmq.Again):
            if self._is_heard:
                self._socket.send(line)
                return True
        return False

    def _part(self) -> None:
        self._socket.linger = PARTING_SECONDS * 1000 if self._stop.is_set() else -1
