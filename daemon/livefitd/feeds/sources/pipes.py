"""Feeds standard input, a named pipe or a serial device, as its lines arrive."""

import queue
import threading
import time
from collections.abc import Iterator
from typing import IO

from livefitd.feeds.formats.chunks import CHUNK_BYTES, Then, cut
from livefitd.feeds.formats.text import read_text
from livefitd.feeds.samples import Converter, Samples
from livefitd.feeds.sources.files import certain
from livefitd.feeds.sources.pace import UNPACED, Pace

_GATHER_SECONDS = 0.03
_PAUSE_SECONDS = 0.1
_READ_BYTES = 1 << 20


def pipe_samples(
    source: IO[bytes], converter: Converter, stop: threading.Event, pace: Pace = UNPACED
) -> Iterator[Samples]:
    chunks = cut(_pieces(source, stop, pace), converter.mapping.encoding)
    return (certain(converter.convert(rows)) for rows in read_text(chunks, converter.mapping))


def _pieces(source: IO[bytes], stop: threading.Event, pace: Pace) -> Iterator[tuple[bytes, Then]]:
    """What arrives within a moment of each first byte: little if live, much from `cat`."""
    arrivals: queue.Queue[bytes | OSError] = queue.Queue(64)
    threading.Thread(target=_read, args=(source, arrivals), daemon=True).start()
    while not stop.is_set():
        pace.poll()
        parts: list[bytes] = []
        size, due = 0, time.monotonic() + _PAUSE_SECONDS
        while size < CHUNK_BYTES and (seconds := due - time.monotonic()) > 0:
            try:
                part = arrivals.get(timeout=seconds)
            except queue.Empty:
                break
            if isinstance(part, OSError) or not part:
                yield b"".join(parts), Then.MORE
                if part:
                    raise part
                yield b"", Then.END
                return
            if not parts:
                due = time.monotonic() + _GATHER_SECONDS
            parts.append(part)
            size += len(part)
        yield b"".join(parts), Then.MORE if parts else Then.PAUSE


def _read(source: IO[bytes], arrivals: "queue.Queue[bytes | OSError]") -> None:
    # A buffered reader would wait for a full buffer, and hold a lock that the exit needs.
    raw = getattr(source, "raw", source)
    try:
        while data := raw.read(_READ_BYTES):
            arrivals.put(data)
        arrivals.put(b"")
    except OSError as error:
        arrivals.put(error)
