"""A file on disk, which may be compressed, and which a logger may still be writing."""

import bz2
import copy
import dataclasses
import fcntl
import gzip
import io
import lzma
import os
import signal
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from livefit.errors import shown
from livefitd.feeds.formats import chunks, parquet, sheets
from livefitd.feeds.formats.chunks import Chunk, Then
from livefitd.feeds.formats.text import ZIP_MAGIC, read_text
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import FeedError, RawRows

QUIET_SECONDS = 1.0
_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OLD_OR_ENCRYPTED = b"\xd0\xcf\x11\xe0"
_CACHED_BYTES = 256 << 10


class Prefix(NamedTuple):
    """The start of a file. CRC-32 notices an edit, at a quarter of the cost of SHA-256."""

    size: int
    checksum: int

    def extended(self, data: bytes) -> "Prefix":
        return Prefix(self.size + len(data), zlib.crc32(data, self.checksum))


class File:
    """A workbook stands for the text of its sheet, so one that has gained rows has only grown."""

    def __init__(self, path: Path, mapping: Mapping) -> None:
        self.path, self._mapping = path.resolve(), mapping
        self._rewind()
        with self.path.open("rb") as raw:
            magic = raw.read(4)
        if magic == _OLD_OR_ENCRYPTED:
            raise FeedError(
                "this workbook is encrypted, or in the old .xls format; save it as .xlsx with no "
                "password, or as CSV"
            )
        self.is_parquet = mapping.format == "parquet" if mapping.format else magic == parquet.MAGIC
        self._sheet: bytes | None = None
        self._notes: list[str] = []
        if self.is_parquet and (mapping.records or mapping.sheet):
            raise FeedError("--records is for JSON and --sheet for a workbook, but this is Parquet")
        if mapping.format == "xlsx" or magic == ZIP_MAGIC:
            self._load_sheet(mapping)
        self.unit = "row" if self.is_parquet or self._sheet is not None else "line"

    def _rewind(self) -> None:
        self.read = Prefix(0, 0)
        self.fraction = 0.0
        self.unterminated_line = -1
        """The last line's number, if it was read and has no newline."""
        self.waiting = False
        """Whether a last line with no newline was left for later."""

    def _load_sheet(self, mapping: Mapping) -> None:
        from livefitd.feeds.formats.workbook import sheet_text  # other files need no calamine

        for option in ("records", "separator", "encoding", "format"):
            if getattr(mapping, option) not in (None, "xlsx"):
                raise FeedError(f"this is a workbook or a zip archive, so leave out --{option}")
        as_text = dataclasses.replace(mapping, format="csv", separator=sheets.SEPARATOR)
        name, self._sheet = sheet_text(self.path, as_text)
        self._mapping = dataclasses.replace(as_text, sheet=None)
        self._notes = [f"read the sheet {shown(name)}"]

    def afresh(self) -> "File":
        """The same file, to be read from its start without disturbing this one."""
        other = copy.copy(self)
        other._rewind()
        return other

    def blocks(self) -> Iterator[bytes]:
        """Its bytes, unpacked, in pieces that stay in the processor's cache."""
        with self._open() as (_, stream):
            while data := stream.read(_CACHED_BYTES):
                yield data

    def rows(self) -> Iterator[RawRows]:
        if not self.is_parquet:
            for rows in read_text(self._chunks(), self._mapping):
                yield rows._replace(notes=[*self._notes, *rows.notes])
            return
        for data in self.blocks():
            self.read = self.read.extended(data)
        for rows, fraction in parquet.read_parquet(self.path, self._mapping):
            self.fraction = fraction
            yield rows

    def after(self, prefix: Prefix) -> bytes | None:
        """The next few bytes after a prefix, or None if the file no longer starts with it."""
        found = Prefix(0, 0)
        with self._open() as (_, stream):
            while data := stream.read(min(chunks.CHUNK_BYTES, prefix.size - found.size)):
                found = found.extended(data)
            return stream.read(4) if found == prefix else None

    def _chunks(self) -> Iterator[Chunk]:
        with self._open() as (raw, stream):
            size = os.fstat(raw.fileno()).st_size if self._sheet is None else len(self._sheet)
            for chunk in chunks.cut(self._pieces(raw, stream, size), self._mapping.encoding):
                self.waiting = chunk.unterminated and _being_written(raw, size)
                if chunk.unterminated and not self.waiting:
                    self.unterminated_line = chunk.after + chunk.count
                yield Chunk(b"", chunk.after, Then.LATER) if self.waiting else chunk

    def _pieces(self, raw: IO[bytes], stream: IO[bytes], size: int) -> Iterator[tuple[bytes, Then]]:
        most = chunks.CHUNK_BYTES
        # What a logger appends beyond `size` is for the next feed, or this one might not end.
        while data := stream.read(min(most, size - raw.tell()) if stream is raw else most):
            self.read, self.fraction = self.read.extended(data), raw.tell() / size
            yield data, Then.MORE
        yield b"", Then.END

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        if self._sheet is not None:
            text = io.BytesIO(self._sheet)
            yield text, text
            return
        with self.path.open("rb") as raw:
            unpack = _UNPACKERS.get(self.path.suffix.lower())
            try:
                yield raw, unpack(raw) if unpack else raw
            except (EOFError, zlib.error, lzma.LZMAError) as error:
                raise FeedError(f"the file cannot be unpacked: {error}") from None


def _being_written(raw: IO[bytes], size: int) -> bool:
    """Whether a program has the file open for writing, or it grows within a moment."""
    if _open_for_writing(raw.fileno()):
        return True
    age = time.time() - os.fstat(raw.fileno()).st_mtime
    time.sleep(min(max(QUIET_SECONDS - age, 0), QUIET_SECONDS))
    return os.fstat(raw.fileno()).st_size != size


def _open_for_writing(descriptor: int) -> bool:
    """Linux refuses a read lease on such a file, though it tells only the file's owner."""
    if sys.platform != "linux":
        return False
    try:
        # A writer that comes during the lease causes a signal, and the default one is fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
