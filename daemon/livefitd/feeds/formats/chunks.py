"""Cuts the bytes of a file or a pipe into chunks of whole lines, in UTF-8."""

import codecs
import io
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import islice

import numpy as np
import polars as pl
import webencodings

from livefitd.feeds.raw import FeedError

CHUNK_BYTES = 4 << 20
LONGEST_LINE_BYTES = 64 << 20
_DECODED_BYTES = 64 << 10
"""Text of this size stays in the cache, which makes decoding several times as fast."""


class Then(Enum):
    """What follows a chunk."""

    MORE = auto()
    PAUSE = auto()
    LATER = auto()
    """Nothing in this feed, but the file is still being written."""
    END = auto()


class Chunk:
    def __init__(self, data: bytes, after: int, then: Then) -> None:
        self.data, self.then = data, then
        self.after = after
        """The number of lines before this chunk."""
        self.unterminated = False
        """Whether the source ended without the last line's newline."""

    @cached_property
    def count(self) -> int:
        return self.occurrences("\n")

    @cached_property
    def lines(self) -> pl.Series:
        return pl.Series([self.data.decode()]).str.split("\n")[0].head(-1)  # type: ignore[no-any-return]

    def occurrences(self, character: str) -> int:
        # Three times as fast as bytes.count.
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8) == ord(character)))

    def head(self, count: int) -> list[str]:
        return [line.decode()[:-1] for line in islice(io.BytesIO(self.data), count)]

    def without(self, count: int) -> "Chunk":
        """The chunk from the line of this index on."""
        if not count:
            return self
        rest = b"" if count == self.count else self.data.split(b"\n", count)[-1]
        chunk = Chunk(rest, self.after + count, self.then)
        chunk.count = self.count - count
        return chunk

    def before(self, other: "Chunk") -> "Chunk":
        return Chunk(self.data + other.data, self.after, other.then) if self.data else other


def cut(pieces: Iterable[tuple[bytes, Then]], encoding: str | None) -> Iterator[Chunk]:
    """Whole lines as they come. A last line with no newline comes only with the END."""
    decoder, partial, after = _decoder(encoding or "utf-8"), b"", 0
    for data, then in pieces:
        slices = (data[at : at + _DECODED_BYTES] for at in range(0, len(data), _DECODED_BYTES))
        try:
            parts = [partial, *(decoder.decode(each).encode() for each in slices)]
            if then is Then.END:
                parts.append(decoder.decode(b"", True).encode())
        except UnicodeError as error:
            raise FeedError(f"the text is not in --encoding {encoding}: {error}") from None
        last = max((at for at, part in enumerate(parts) if b"\n" in part), default=0)
        head, newline, tail = parts[last].rpartition(b"\n")
        whole, partial = [*parts[:last], head, newline], b"".join([tail, *parts[last + 1 :]])
        if len(partial) > LONGEST_LINE_BYTES:
            raise FeedError(f"line {after + 1} is longer than {LONGEST_LINE_BYTES >> 20} MB")
        unterminated = then is Then.END and bool(partial)
        chunk = Chunk(b"".join([*whole, partial, b"\n"] if unterminated else whole), after, then)
        chunk.unterminated = unterminated
        yield chunk
        after += chunk.count


def _decoder(name: str) -> io.IncrementalNewlineDecoder:
    """A byte-order mark outranks `name`. Bad bytes become U+FFFD, so noise costs only its row."""
    codec = codecs.lookup(name)  # the web's own labels lack names such as cp932
    characters = (
        codec.incrementaldecoder("replace")
        if codec.name.startswith("utf-32")  # the web would take its mark for that of UTF-16
        else webencodings.IncrementalDecoder(webencodings.Encoding(name, codec), "replace")
    )
    return io.IncrementalNewlineDecoder(characters, translate=True)
