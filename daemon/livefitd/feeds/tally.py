"""The account of a feed: what became of every line."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from livefit.results.display import printable
from livefit.values.floats import Floats, Ints

log = logging.getLogger("livefitd.feeds")

LISTED_LINES = 5
_MOST_LIVE_NOTES = 100


@dataclass
class LineCount:
    count: int = 0
    lines: list[int] = field(default_factory=list)
    """The numbers of the first few lines."""
    message: str = ""

    def add(self, count: int, lines: Sequence[int]) -> None:
        self.count += count
        self.lines = sorted({*self.lines, *lines})[:LISTED_LINES]


@dataclass
class Tally:
    unit: str = "line"
    live: bool = False
    verb: str = "skipped"
    """What the log of a live source says of a row that was of no use."""
    read: int = 0
    added: int = 0
    """`added` and `skips` count samples: a row gives one for each --y."""
    skips: dict[str, LineCount] = field(default_factory=dict)
    ignored: dict[str, LineCount] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    times: tuple[int, int] | None = None
    streams: set[str] = field(default_factory=set)
    notes: dict[str, None] = field(default_factory=dict)
    resumed_after: int = 0
    """The lines that earlier feeds had covered."""
    interrupted: bool = False

    @property
    def skipped(self) -> int:
        return sum(skips.count for skips in self.skips.values())

    def skip(self, reason: str, count: int, lines: Sequence[int], message: str) -> None:
        if reason not in self.skips and self.live:
            place = f"{self.unit} {lines[0]}" if lines else "a sample"
            log.warning("%s %s (%s): %s", self.verb, place, reason, printable(message))
        self.skips.setdefault(reason, LineCount(message=message)).add(count, lines)

    def note(self, texts: Sequence[str]) -> None:
        for text in texts:
            if self.live and text not in self.notes and len(self.notes) < _MOST_LIVE_NOTES:
                log.info("%s", printable(text))
            elif self.live:
                continue
            self.notes[text] = None

    def ignore(self, kind: str, line: int) -> None:
        self.ignored.setdefault(kind, LineCount()).add(1, [line])

    def widen(self, column: str, values: Floats | Ints) -> None:
        low, high = self.ranges.get(column, (np.inf, -np.inf))
        self.ranges[column] = min(low, float(values.min())), max(high, float(values.max()))

    def widen_times(self, times: Floats | Ints) -> None:
        ends = [int(times.min()), int(times.max()), *(self.times or ())]
        self.times = min(ends), max(ends)
