"""What passes between memory and the store."""

from collections.abc import Iterable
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
    """Anything that msgpack carries. None removes the record."""


@dataclass
class Commit:
    """One transaction. Once it is written, every change up to `number` is durable."""

    number: int
    records: list[Record] = field(default_factory=list)
    trim_log: int = 0
    """The streams' stored states include every log entry up to this number."""


class Records(Protocol):
    def read(self, kind: int) -> Iterable[Record]:
        """The stored records of one kind, in order of key."""
        ...
