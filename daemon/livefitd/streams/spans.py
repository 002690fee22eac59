"""Reads a span from a request."""

import math
from typing import Any

from livefit.errors import BadRequest, shown
from livefit.values.times import (
    MISSING,
    to_duration,
    to_time,
)
from livefitd.engine.spans import (
    AFTER_NEWEST,
    OPEN_END,
    OPEN_START,
    WHOLE,
    Span,
)


def to_span(last: int | str | None, start: Any, end: Any, now: int) -> Span:
    if last is None and start is None and end is None:
        return WHOLE
    span = Span(
        OPEN_START if start is None else _edge(start, "start"),
        OPEN_END if end is None else AFTER_NEWEST if end == "latest" else _edge(end, "end"),
    )
    if span.start > span.end:
        raise BadRequest("start is after end")
    if last is None or last == "run":
        return span._replace(run=last == "run")
    if start is not None:
        raise BadRequest("give last or start, not both")
    if isinstance(last, int):
        return span._replace(newest=last)
    duration = to_duration(last, "last")
    # With no end, a sample from a clock that runs a little ahead still counts.
    return span._replace(start=now - duration) if end is None else span._replace(duration=duration)


def _edge(value: Any, what: str) -> int:
    if (time := to_time(value, what)) == MISSING:
        raise BadRequest(f"{what} must be a time, not {shown(value)}")
    if type(value) is float and not value.is_integer():
        # A reported time stands for all the nanoseconds that round to it.
        time -= int(math.ulp(value) * 1e9 / 2)
    return time
