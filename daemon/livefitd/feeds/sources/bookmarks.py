"""Remembers in the daemon how much of a file each stream has, so that no row counts twice."""

import dataclasses
import hashlib
import json
import re
from typing import NamedTuple

import msgpack

from livefit import Client
from livefit.calls import Cursor
from livefit.errors import shown
from livefit.values.batch import make_batch
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import FeedError
from livefitd.feeds.sources.disk import File, Prefix


class Bookmark(NamedTuple):
    options: bytes
    size: int
    checksum: int
    """Of the first `size` bytes, which hold every line up to `line`."""
    line: int
    finished: bool
    """Whether nothing in those bytes is left to feed."""
    unterminated: bool
    """Whether `line` had no newline."""


class Bookmarks:
    """One cursor for each --y, keyed by the file's path and the stream."""

    def __init__(self, client: Client, file: File, mapping: Mapping, again: bool) -> None:
        self._client, self._file, self._mapping = client, file, mapping
        self._values: dict[str, bytes | None] = {}
        self._options = {y: _digest(mapping, y) for y in mapping.y}
        self.done = dict.fromkeys(mapping.y, 0)
        """The last line that each output had when this feed began."""
        bookmarks = {}
        for y in mapping.y:
            self._values[y], dropped = client.cursor(self._key(y))
            if (value := self._values[y]) and not again:
                bookmarks[y] = bookmark = Bookmark(*msgpack.unpackb(value))
                if dropped:
                    raise self._refusal(y, f"{dropped:,} of the streams were dropped")
                if bookmark.options != self._options[y]:
                    raise self._refusal(y, "the options have changed")
                self.done[y] = bookmark.line
        self._furthest = Prefix(0, 0)
        self.nothing_new = len(bookmarks) == len(mapping.y)
        for bookmark, y in {bookmark: y for y, bookmark in bookmarks.items()}.items():
            self._check(y, bookmark)

    def _check(self, y: str, bookmark: Bookmark) -> None:
        prefix = Prefix(bookmark.size, bookmark.checksum)
        following = self._file.after(prefix)
        if following is None:
            raise self._refusal(y, "the file has changed")
        if bookmark.unterminated and following.lstrip(b"\0")[:1] not in b"\r\n":
            raise self._refusal(y, f"line {bookmark.line}, then the last, has grown")
        self.nothing_new &= bookmark.finished and not following
        self._furthest = max(self._furthest, prefix)

    def move(self, y: str, line: int, *, finished: bool = False) -> Cursor:
        prefix = max(self._file.read, self._furthest)
        unterminated = line == self._file.unterminated_line
        value = msgpack.packb(Bookmark(self._options[y], *prefix, line, finished, unterminated))
        expected, self._values[y] = self._values[y], value
        return Cursor(self._key(y), expected, value)

    def finish(self, line: int, fed: dict[str, int]) -> None:
        """Note that all up to `line` is dealt with. `fed` has each output's last good line."""
        for y in self._mapping.y:
            if self._values[y] is not None:
                # A last line that was cut short and skipped may yet be completed.
                retry = line == self._file.unterminated_line and max(fed[y], self.done[y]) < line
                reached = max(line - retry, self.done[y])  # a line that waits may have been fed
                move = self.move(y, reached, finished=not self._file.waiting)
                self._client.submit(make_batch("-", None, [], None, 0), move)

    def _key(self, y: str) -> str:
        stream = re.sub(
            r"\{y(:[^{}]*)?\}", lambda field: y + (field[1] or ""), self._mapping.stream
        )
        return "feed:" + json.dumps([str(self._file.path), stream])

    def _refusal(self, y: str, cause: str) -> FeedError:
        pattern = shown(self._mapping.template.pattern(y))
        return FeedError(
            f"this file was fed to {pattern} before, and {cause} since. Run `livefit drop "
            f"{pattern}` to start afresh, or give --again to add all its rows to what is there"
        )


def _digest(mapping: Mapping, y: str) -> bytes:
    options = dataclasses.asdict(mapping) | {"y": y, "stream": None, "x": sorted(mapping.x)}
    given = {name: value for name, value in options.items() if value}
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).digest()[:16]
