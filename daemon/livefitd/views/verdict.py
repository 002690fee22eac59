"""Judges fits against limits, in the convention of Nagios plugins."""

import math
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from livefit import Table
from livefit.results.display import printable, span_text
from livefit.results.units import is_timed, unit_per
from livefitd.views.prospect import Prospect
from livefitd.views.threshold import Threshold, seconds_left
from livefitd.views.wording import slope_unit

_MOST_LINES = 20
_USED = ("stream", "status", "trend", "timed", "slope", "age", *Prospect.COLUMNS)


class State(IntEnum):
    """The value is the exit code."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


_WORST_FIRST = [State.CRITICAL, State.WARNING, State.UNKNOWN, State.OK]


class Range(NamedTuple):
    """The values that are fine, ends included, or with `inverted` those that are not."""

    low: float = -math.inf
    high: float = math.inf
    inverted: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """LOW:HIGH, LOW:, ~:HIGH or :HIGH, or HIGH for 0:HIGH; "@" in front inverts it."""
        low, colon, high = text.removeprefix("@").rpartition(":")
        bounds = (
            0.0 if not colon else -math.inf if low in ("", "~") else float(low),
            math.inf if colon and not high else float(high),
        )
        if not bounds[0] <= bounds[1]:
            raise ValueError("its low end is above its high end")
        return cls(*bounds, text.startswith("@"))

    def alerts(self, value: float) -> bool:
        return (self.low <= value <= self.high) == self.inverted


class Limits(NamedTuple):
    warning: Range | None
    critical: Range | None

    def judge(self, value: float | None) -> State:
        if value is None:
            return State.UNKNOWN
        if self.critical and self.critical.alerts(value):
            return State.CRITICAL
        return State.WARNING if self.warning and self.warning.alerts(value) else State.OK


class Finding(NamedTuple):
    stream: str
    state: State
    text: str
    values: dict[str, float | None]


@dataclass(frozen=True)
class Rules:
    slope: Limits
    left: Limits
    age: Limits
    per: str | None
    threshold: Threshold | None

    def judge(self, fits: Table) -> list[Finding]:
        """One finding for each stream, the worst first."""
        used = Table({name: fits[name] for name in _USED if name in fits})
        lefts = seconds_left(fits).tolist() if self.threshold else [0] * len(fits)
        findings = [self._finding(row, left) for row, left in zip(used, lefts, strict=True)]
        return sorted(
            findings,
            key=lambda each: (_WORST_FIRST.index(each.state), each.values.get("left") or 0),
        )

    def _finding(self, row: dict[str, Any], left: float) -> Finding:
        measures: list[tuple[str, Limits, float | None, str]] = []
        why = "not a straight line" if row["status"] == "ok" else row["status"].replace("_", " ")
        if any(self.slope):
            unit = slope_unit(is_timed(row), unit_per(self.per or "1s"))
            slope = unit.scaled(row["slope"])
            text = f"no slope ({why})" if slope is None else f"slope {unit.text(row['slope'], 4)}"
            measures.append(("slope", self.slope, slope, text))
        if self.threshold and row["state"] is None:
            text = f"no forecast ({why if row['status'] == 'refused' else 'not a trend'})"
            measures.append(("left", self.left, None, text))
        elif self.threshold:
            text = Prospect.of_row(row, self.threshold.level).words().sentence
            measures.append(("left", self.left, None if math.isnan(left) else left, text))
        if any(self.age):
            age = row["age"]
            text = "no samples" if age is None else f"newest sample {span_text(age)} old"
            measures.append(("age", self.age, age, text))
        states = [limits.judge(value) for _, limits, value, _ in measures]
        return Finding(
            row["stream"],
            min(states, key=_WORST_FIRST.index),
            "; ".join(text for *_, text in measures),
            {name: value for name, _, value, _ in measures},
        )


def status_line(state: State, text: str) -> str:
    return f"LIVEFIT {state.name} - {_inert(text)}"


def report_text(findings: list[Finding]) -> str:
    """The status line with its performance data, then a line for each further problem."""
    worst, *others = findings
    text = f"{worst.stream}: {worst.text}"
    if not others:
        data = [
            f"{name}={_number(value)}{'' if name == 'slope' else 's'}"
            for name, value in worst.values.items()
            if value is not None and math.isfinite(value)
        ]
        return status_line(worst.state, text) + (f" | {' '.join(data)}" if data else "")
    counts = Counter(finding.state for finding in findings)
    tally = ", ".join(f"{count:,} {state.name.lower()}" for state, count in counts.items())
    data = [f"{state.name.lower()}={counts[state]}" for state in State]
    problems = [finding for finding in others if finding.state]
    lines = [
        f"{status_line(worst.state, f'{tally}; {text}' if worst.state else tally)} | "
        + " ".join(data),
        *(_inert(f"{p.state.name} {p.stream}: {p.text}") for p in problems[:_MOST_LINES]),
    ]
    if len(problems) > _MOST_LINES:
        lines.append(f"and {len(problems) - _MOST_LINES:,} more")
    return "\n".join(lines)


def _number(value: float) -> str:
    """Performance data may not have an exponent."""
    return np.format_float_positional(value, 6, fractional=False, trim="-")


def _inert(text: str) -> str:
    """A monitor reads whatever follows "|" as performance data."""
    return printable(text).replace("|", r"\x7c")
