"""What `missing` and `valid` mean, as a stream's settings and as a feed's flags.

It imports no kernel, so a feed starts without numba.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from livefit.errors import BadRequest, shown
from livefit.values.times import to_time

ALL_COLUMNS = ""
TIME = "time"
"""In a rule, a sample's time, unless an input has that name."""
SKIP_REASONS = {
    "missing": "a value is missing or not finite",
    "invalid": "a value is outside its valid range",
}


class ColumnRule(NamedTuple):
    """The markers that mean "no reading" in one column, and its valid range."""

    markers: tuple[float | str, ...] = ()
    low: float = -math.inf
    high: float = math.inf

    def numbers(self) -> list[float]:
        """The markers that are numbers, also as float32, which holds -999.9 only roughly."""
        found: set[float] = set()
        for marker in self.markers:
            with suppress(ValueError), np.errstate(over="ignore"):
                found |= {float(marker), float(np.float32(float(marker)))}
        return list(found)


def column_rules(
    columns: Sequence[str],
    outputs: Sequence[str],
    missing: Mapping[str, Sequence[float | str]],
    valid: Mapping[str, Sequence[float]],
    spelling: Callable[[str], str] = str,
) -> tuple[dict[str, ColumnRule], list[str]]:
    """Each column's rule, and the names that mean no column. `spelling` evens out names."""
    rules, unknown = dict.fromkeys(columns, ColumnRule()), []
    for name in {**missing, **valid}:
        meant = [each for each in rules if name == ALL_COLUMNS or spelling(name) == spelling(each)]
        if name == "y" and name not in columns:
            meant = list(outputs)
        if not meant:
            unknown.append(name)
        low, high = valid.get(name, (-math.inf, math.inf))
        for column in meant:
            old = rules[column]
            markers = (*old.markers, *missing.get(name, ()))
            rules[column] = ColumnRule(markers, max(low, old.low), min(high, old.high))
    return rules, unknown


def checked_range(column: str, low: float | None, high: float | None) -> tuple[float, float]:
    """None leaves a side open."""
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if not low <= high:
        raise BadRequest(f"the valid range [{low}, {high}] of {shown(column)} is empty")
    return low, high


def parse_missing(flags: Iterable[str]) -> dict[str, list[str]]:
    """Each column's markers, from flags of the form V or COL=V."""
    markers: dict[str, list[str]] = {}
    for flag in flags:
        column, _, marker = flag.rpartition("=")
        markers.setdefault(column, []).append(marker)
    return markers


def parse_valid(flags: Iterable[str]) -> dict[str, list[float]]:
    """Each column's range, from flags of the form COL=LOW:HIGH. Either bound may be left out."""
    ranges = {}
    for flag in flags:
        column, _, bounds = flag.rpartition("=")
        # A colon before two digits is part of a time of day.
        colon = r":(?!\d\d(?:[:.Z+-]|$))" if "T" in bounds else ":"
        try:
            low, high = (_bound(text) if text else None for text in re.split(colon, bounds))
        except ValueError:
            column = ""
        if not column:
            raise BadRequest(
                f"--valid must be COL=LOW:HIGH with numbers or times, not {shown(flag)}"
            )
        ranges[column] = list(checked_range(column, low, high))
    return ranges


def _bound(text: str) -> float:
    return to_time(text) / 10**9 if re.match(r"\d{4}-\d\d-", text) else float(text)
