"""The table of `check` as a report in the convention of Nagios plugins."""

from collections import Counter
from enum import IntEnum
from typing import Any

import numpy as np

from livefit import Table
from livefit.results.display import printable

_MOST_LINES = 20


class State(IntEnum):
    """The value is the exit code."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


def status_line(state: State, text: str) -> str:
    return f"LIVEFIT {state.name} - {_inert(text)}"


def report_fields(table: Table) -> dict[str, Any]:
    """The command's JSON."""
    rows = [row | {"state": row["state"].upper(), "text": row["reason"]} for row in table]
    return {"state": rows[0]["state"] if rows else State.UNKNOWN.name, "streams": rows}


def unknown_fields(why: str) -> dict[str, Any]:
    return {"state": State.UNKNOWN.name, "error": why, "streams": []}


def report_text(table: Table, has_age: bool) -> str:
    """The status line with its performance data, then a line for each further problem."""
    worst, *others = table.take(slice(1 + _MOST_LINES))
    state, text = State[worst["state"].upper()], f"{worst['stream']}: {worst['reason']}"
    if not others:
        data = [
            f"{name}={_number(worst[name])}{'s' if name in ('left', 'age') else ''}"
            for name in ("slope", "left", "bias", *["age"] * has_age)
            if worst[name] is not None
        ]
        return status_line(state, text) + (f" | {' '.join(data)}" if data else "")
    counts = Counter(table["state"].tolist())
    tally = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    data = [f"{each.name.lower()}={counts[each.name.lower()]}" for each in State]
    lines = [f"{status_line(state, f'{tally}; {text}' if state else tally)} | {' '.join(data)}"]
    for row in others:
        if row["state"] != "ok":
            lines.append(_inert(f"{row['state'].upper()} {row['stream']}: {row['reason']}"))
    if (more := len(table) - counts["ok"] - len(lines)) > 0:
        lines.append(f"and {more:,} more")
    return "\n".join(lines)


def _number(value: float) -> str:
    """Performance data may not have an exponent."""
    return np.format_float_positional(value, 6, fractional=False, trim="-")


def _inert(text: str) -> str:
    """A monitor reads whatever follows "|" as performance data."""
    return printable(text).replace("|", r"\x7c")
