"""Numbers, times and tables as text for a terminal, and as HTML for a notebook."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

_ABSENT = "-"
_LARGEST_LOG = 700  # beyond which exp overflows
_LENGTHS = (("years", 31_557_600, 2), ("days", 86_400, 2), ("h", 3600, 1.5), ("min", 60, 1.5))
"""Each unit of time, its seconds, and the least count for which that unit is used."""


def printable(text: str) -> str:
    """Text with its control characters escaped, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cell(value: object, digits: int = 6) -> str:
    if value is None:
        return _ABSENT
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def height_text(y: float | None, digits: int = 6) -> str:
    """A value or a change of y, with all its whole digits: a meter's reading needs no exponent."""
    whole = len(f"{abs(y or 0):.0f}")
    return cell(y, max(digits, whole) if whole <= 15 else digits)


def with_unit(text: str, unit: str | None) -> str:
    return f"{text} {unit}" if unit and text != _ABSENT else text


def quantity_text(y: float | None, unit: str | None, digits: int = 6) -> str:
    return with_unit(height_text(y, digits), unit)


def labelled(name: str, unit: str | None) -> str:
    """A name with its unit, for an axis or a column."""
    return f"{name} ({unit})" if unit else name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent_text(share: float) -> str:
    return f"{100 * share:g}%"


def log_change_text(change: float) -> str:
    """A change of log(y), as a percentage of y."""
    percent = 100 * math.expm1(change) if change < _LARGEST_LOG else math.inf
    return f"{'+' * (percent > 0)}{height_text(percent, 3)}%"


def omitted_text(count: int) -> str:
    return f"left out {counted(count, 'older sample')} of the span, which only `history` holds"


def date_text(seconds: float | None) -> str:
    """A time in UTC, to the second."""
    return _ABSENT if seconds is None else moment_text((seconds + 1e-3) // 1)


def moment_text(seconds: float) -> str:
    """A time in UTC, to the microsecond, which is about what a float holds of a time."""
    try:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    except (OverflowError, ValueError):
        return "after the year 9999" if seconds > 0 else "before the year 1"
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".") + "Z"


def span_text(seconds: float | None) -> str:
    """A rough length of time."""
    if seconds is None:
        return _ABSENT
    for unit, length, fewest in _LENGTHS:
        if abs(count := seconds / length) >= fewest:
            return f"{count:,.{0 if unit == 'min' and abs(count) >= 10 else 1}f} {unit}"
    return f"{seconds:.1f} s"


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [[printable(text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )


def table_html(rows: Sequence[Sequence[str]], caption: str) -> str:
    from html import escape

    lines = (
        "".join(f"<{tag}>{escape(text)}</{tag}>" for text in row)
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    )
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><caption>{escape(caption)}</caption>{body}</table>"
