"""What passes between memory and the store."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from livefit.errors import Error

STREAM, PRODUCER, CURSOR, FED, PATTERN, META, LOG = range(7)
"""The kinds of record. The log's keys are the number of each record's first change."""

Key = int | str | bytes


class Damaged(Error):
    code = "damaged"


class Record(NamedTuple):
    kind: int
    key: Key
    value: Any
    """Anything that msgpack carries. None removes the record. A stream's is a list that ends with
    its state, which is bytes of any size."""


@dataclass
class Commit:
    """One transaction. Once it is written, every change up to `number` is durable."""

    number: int
    records: list[Record] = field(default_factory=list)
    trim_log: int = 0
    """The streams' stored states include every log entry up to this number."""
    shrink: bool = False
    """Much was removed, so the files should give their free space back."""
    whole: bool = False
    """It holds everything, and takes the place of the store."""
    uncopied: list[Callable[[], Record]] = field(default_factory=list)
    """Streams that are too many to copy at once. Nothing may change until they are written."""

    def all_records(self) -> Iterator[Record]:
        yield from self.records
        for copy in self.uncopied:
            yield copy()


class Records(Protocol):
    def read(self, kind: int) -> Iterable[Record]:
        """The stored records of one kind. The log's come in order of key."""
        ...
