"""Cuts the bytes of a file or a pipe into blocks of whole lines, in UTF-8."""

import codecs
import io
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from typing import Any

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


def decoder_for(encoding: str | None) -> Any:
    """Bad bytes become U+FFFD, so that line noise costs its own row and not the whole feed."""
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")(errors="replace")
    return io.IncrementalNewlineDecoder(decoder, translate=True)


def cut(pieces: Iterable[tuple[bytes, Then]], encoding: str | None) -> Iterator[Block]:
    """A last line with no newline comes in a block of its own, if the pieces come to an END."""
    decoder, partial, after = decoder_for(encoding), "", 0
    for data, then in pieces:
        try:
            text = decoder.decode(data, then is Then.END)
        except UnicodeError as error:
            raise FeedError(f"the text is not in --encoding {encoding}: {error}") from None
        if not after and not partial:
            text = text.removeprefix("\ufeff")
        if then is Then.END and (partial or text) and not text.endswith("\n"):
            text += "\n"
        if end := text.rfind("\n") + 1:
            whole, partial = partial + text[:end], text[end:]
        else:
            whole, partial = "", partial + text
        if len(partial) > LONGEST_LINE_BYTES:
            raise FeedError(f"line {after + 1} is longer than {LONGEST_LINE_BYTES >> 20} MB")
        yield (block := Block(whole.encode(), after, then))
        after += block.count
