"""Applies a mapping to rows. Every source comes through here."""

from typing import NamedTuple

import numpy as np

from livefitd.feeds import naming
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import Fault, Faults, Names, Parsed, RawRows
from livefitd.feeds.timing import Timing
from livefitd.feeds.values.numbers import Numbers
from livefitd.stats.rules import ColumnRule


class Output(NamedTuple):
    """Where one --y sends its samples, and which it skips."""

    y: str
    streams: list[str]
    """One for each of `Samples.names.keys`, empty if it makes no valid name."""
    faults: Faults | None


class Samples(NamedTuple):
    rows: RawRows
    numbers: dict[str, Parsed]
    time: Parsed | None
    names: Names
    outputs: list[Output]
    doubt: str
    """The first ambiguous value, with its line."""


class Converter:
    """Holds what has been learnt about how one source writes its numbers and times."""

    def __init__(self, mapping: Mapping, *, is_live: bool = True, uses_time: bool = False) -> None:
        """`uses_time`: a stream with inputs has the time among its terms."""
        self._is_live, self._uses_time = is_live, uses_time
        self.remap(mapping)

    def remap(self, mapping: Mapping) -> None:
        """Start afresh with other columns. Among sources, only messages can follow that."""
        self.mapping = mapping
        self._numbers = Numbers(mapping)
        is_needed = self._uses_time or not mapping.x
        self._timing = Timing(mapping, is_live=self._is_live, is_needed=is_needed)
        self._streams = {y: naming.StreamNames(mapping, y) for y in mapping.y}

    @property
    def notes(self) -> list[str]:
        return self._numbers.notes + self._timing.written.notes

    @property
    def zone(self) -> str | None:
        return self._timing.written.zone

    def learn_from(self, other: "Converter") -> bool:
        """Take over what a look further down the source has settled. Says if there was any."""
        learnt = self._numbers.learn_from(other._numbers)
        return self._timing.written.learn_from(other._timing.written) or learnt

    def convert(self, rows: RawRows) -> Samples:
        mapping = self.mapping
        names = rows.names or naming.group(rows.cells, mapping)
        numbers = self._numbers.read(rows)
        time = self._timing.read(rows, names)
        time = time and _screened(time, mapping.time_rule)
        inputs = (numbers[name].faults for name in mapping.used_by())
        shared = first_faults(rows.faults, time.faults if time else None, *inputs)
        outputs = []
        for y in mapping.y:
            streams = list(map(self._streams[y].__getitem__, names.keys))
            unnamed = None
            if "" in streams:
                by_key = np.array([0 if name else Fault.BAD_NAME for name in streams], np.uint8)
                unnamed = by_key[names.places(len(rows.lines))]
            outputs.append(Output(y, streams, first_faults(shared, numbers[y].faults, unnamed)))
        doubts = (
            f"{rows.lines[np.argmax(column.faults == Fault.AMBIGUOUS)]}: {column.doubt}"
            for column in (time, *numbers.values())
            if column and column.doubt
        )
        return Samples(rows, numbers, time, names, outputs, next(doubts, ""))


def _screened(time: Parsed, rule: ColumnRule) -> Parsed:
    if rule == ColumnRule():
        return time
    seconds = time.values / 1e9
    broken = [np.isin(seconds, rule.numbers()), (seconds < rule.low) | (seconds > rule.high)]
    faults = np.select(broken, [Fault.MISSING, Fault.INVALID]).astype(np.uint8)
    return time._replace(faults=first_faults(time.faults, faults))


def first_faults(*layers: Faults | None) -> Faults | None:
    """Each row's first fault, or None if no row has one."""
    merged = None
    for faults in layers:
        if faults is not None and faults.any():
            merged = faults if merged is None else np.where(merged, merged, faults)
    return merged
