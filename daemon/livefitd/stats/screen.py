"""Decides which samples are skipped, and why."""

import math
from typing import Annotated

from livefit.values import limits
from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.native.memory import dtype_of, floats_at, ints_at, struct_at
from livefitd.stats import sums
from livefitd.stats.rows import Rows, part, time_range
from livefitd.stats.rules import SKIP_REASONS
from livefitd.stats.sums import NO_TIME

REASONS = {
    **SKIP_REASONS,
    "too_large": f"a term or y is beyond {limits.LARGEST_TERM:g}",
    "weight": f"the weight is outside {limits.SMALLEST_WEIGHT:g} to {limits.LARGEST_WEIGHT:g}",
    "future": "its time is over an hour ahead of the daemon's clock",
}
MISSING, INVALID, TOO_LARGE, WEIGHT, FUTURE = range(len(REASONS))
ACCEPTED = REASON_COUNT = len(REASONS)

_GROWTH = 8
_LARGEST = tuple(limits.LARGEST_TERM ** (1 / max(k, 1)) for k in range(limits.DEGREE + 1))
_SMALLEST_WEIGHT, _LARGEST_WEIGHT = limits.SMALLEST_WEIGHT, limits.LARGEST_WEIGHT


class Rule:
    """The `valid` and `missing` settings of one variable, or of the time in Unix seconds."""

    low: float
    high: float
    missing_count: int
    missing: Annotated[Floats, 2 * limits.MISSING_VALUES]


rule_at = struct_at(Rule)
RULE_BYTES = dtype_of(Rule).itemsize


@kernel
def clean_stretch(
    rows: Rows, start: int, stop: int, shape: int, rules: int, latest: int
) -> tuple[int, int]:
    """How many rows from `start` on are accepted, and the reason why the next is not.

    The longer a stretch has been clean, the more rows are checked at once.
    """
    at = start
    while at < stop:
        ahead = part(rows, at, min(_GROWTH * (at - start + 4), stop - at))
        at_once = ahead.size >= _GROWTH and not rules
        if not (at_once and all_usable(ahead, shape) and _timely(ahead, latest)):
            for row in range(at, at + ahead.size):
                reason = _reason_to_skip(rows, row, shape, rules, latest)
                if reason != ACCEPTED:
                    return row - start, reason
        at += ahead.size
    return stop - start, ACCEPTED


@kernel
def _timely(rows: Rows, latest: int) -> bool:
    earliest, newest = time_range(rows) if rows.time else (0, 0)
    return earliest != NO_TIME and newest <= latest


@kernel
def _reason_to_skip(rows: Rows, at: int, shape: int, rules: int, latest: int) -> int:
    """The first reason in `REASONS` that applies, or ACCEPTED."""
    time = ints_at(rows.time)[at] if rows.time else 0
    reason = MISSING if time == NO_TIME else FUTURE if time > latest else ACCEPTED
    if rows.weight and not _usable_weight(floats_at(rows.weight)[at]):
        reason = min(reason, WEIGHT if math.isfinite(floats_at(rows.weight)[at]) else MISSING)
    inputs = sums.inputs_of(shape)
    for variable in range(0 if rows.x else inputs, inputs + 1):
        value = floats_at(_column(rows, variable, inputs))[at]
        if not abs(value) <= largest_value(shape, variable):
            reason = min(reason, TOO_LARGE if math.isfinite(value) else MISSING)
        if rules:
            reason = min(reason, _verdict(rule_at(rules + variable * RULE_BYTES), value))
    if rules:
        reason = min(reason, _verdict(rule_at(rules + (inputs + 1) * RULE_BYTES), time / 1e9))
    return reason


@kernel
def _verdict(rule: Rule, value: float) -> int:
    for marker in range(rule.missing_count):
        if value == rule.missing[marker]:
            return MISSING
    return INVALID if value < rule.low or value > rule.high else ACCEPTED


@kernel
def all_usable(rows: Rows, shape: int) -> bool:
    """Whether no row would be skipped under no rules. These loops vectorise."""
    unusable = 0
    inputs = sums.inputs_of(shape)
    for variable in range(0 if rows.x else inputs, inputs + 1):
        values = floats_at(_column(rows, variable, inputs))
        largest = largest_value(shape, variable)
        for at in range(rows.size):
            unusable += not abs(values[at]) <= largest
    for at in range(rows.size if rows.weight else 0):
        unusable += not _usable_weight(floats_at(rows.weight)[at])
    return unusable == 0


@kernel
def largest_value(shape: int, variable: int) -> float:
    return _LARGEST[sums.powers_of(shape, variable)]  # type: ignore[no-any-return]


@kernel
def _usable_weight(weight: float) -> bool:
    return (weight >= _SMALLEST_WEIGHT) & (weight <= _LARGEST_WEIGHT)


@kernel
def _column(rows: Rows, variable: int, inputs: int) -> int:
    return rows.y if variable == inputs else rows.x + variable * rows.stride
