"""Cuts the bytes of a file or a pipe into blocks of whole lines, in UTF-8."""

import codecs
import io
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cached_property

import numpy as np
import polars as pl

from livefitd.feeds.rows import FeedError

BLOCK_BYTES = 4 << 20
LONGEST_LINE_BYTES = 64 << 20


class Then(Enum):
    """What follows a block."""

    MORE = auto()
    PAUSE = auto()
    LATER = auto()
    """Nothing in this feed, but the file is still being written."""
    END = auto()


class Block:
    def __init__(self, data: bytes, after: int, then: Then) -> None:
        self.data, self.then = data, then
        self.after = after
        """The number of lines before this block."""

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
        return [
            line.decode()[:-1] for _, line in zip(range(count), io.BytesIO(self.data), strict=False)
        ]

    def without(self, count: int) -> "Block":
        """The block from the line of this index on."""
        if not count:
            return self
        rest = b"" if count == self.count else self.data.split(b"\n", count)[-1]
        block = Block(rest, self.after + count, self.then)
        block.count = self.count - count
        return block

    def before(self, other: "Block") -> "Block":
        return Block(self.data + other.data, self.after, other.then) if self.data else other


def cut(pieces: Iterable[tuple[bytes, Then]], encoding: str | None) -> Iterator[Block]:
    """A last line with no newline comes in a block of its own, if the pieces come to an END."""
    partial, after = b"", 0
    for data, then in _as_utf8(pieces, encoding):
        if then is Then.END and (partial or data) and not data.endswith(b"\n"):
            data += b"\n"
        if end := data.rfind(b"\n") + 1:
            whole, partial = partial + memoryview(data)[:end], data[end:]
        else:
            whole, partial = b"", partial + data
        if len(partial) > LONGEST_LINE_BYTES:
            raise FeedError(f"line {after + 1} is longer than {LONGEST_LINE_BYTES >> 20} MB")
        yield (block := Block(whole if after else whole.removeprefix(codecs.BOM_UTF8), after, then))
        after += block.count


def _as_utf8(
    pieces: Iterable[tuple[bytes, Then]], encoding: str | None
) -> Iterator[tuple[bytes, Then]]:
    """Bad bytes become U+FFFD, so that line noise costs its own row and not the whole feed."""
    characters = codecs.getincrementaldecoder(encoding or "utf-8")(errors="replace")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    for data, then in pieces:
        # Decoding what would not change costs a fifth of a feed's time.
        if encoding or decoder.getstate() != (b"", 0) or not data.isascii() or b"\r" in data:
            try:
                data = decoder.decode(data, then is Then.END).encode()
            except UnicodeError as error:
                raise FeedError(f"the text is not in --encoding {encoding}: {error}") from None
        yield data, then
