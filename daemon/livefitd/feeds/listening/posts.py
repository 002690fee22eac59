"""A request's body on its way from the server's thread to the feed's, and what became of it."""

import dataclasses
from concurrent.futures import Future
from enum import Enum, auto
from typing import NamedTuple

MOST_BYTES = 25_000_000
"""The largest body, also once unpacked. It is InfluxDB's own default."""


class Result(Enum):
    STORED = auto()
    MALFORMED = auto()
    """Some of it cannot be parsed."""
    SKIPPED = auto()
    """It parses, but some samples were not taken."""
    UNAVAILABLE = auto()


class Outcome(NamedTuple):
    result: Result
    message: str = ""


@dataclasses.dataclass
class Post:
    body: bytes
    topic: str
    arrived: int
    precision: int
    """The nanoseconds in a unit of its timestamps, or 0 if it does not say."""
    expects_lines: bool
    is_atomic: bool
    """Whether one malformed line refuses all the others, as in InfluxDB 2."""
    outcome: Future[Outcome] = dataclasses.field(default_factory=Future)
    is_abandoned: bool = False
    """Its sender has not heard of its success, and may well send it again."""
