"""Reads a span from a request, and explains why a stream cannot answer it."""

import math
from typing import Any

from livefit.errors import BadRequest, Refused, shown
from livefit.values import limits
from livefit.values.times import (
    DAY,
    EARLIEST,
    MISSING,
    duration_text,
    time_text,
    to_duration,
    to_time,
)
from livefitd.engine.buckets import AGE_PER_WIDTH, WIDTHS
from livefitd.engine.face import Engine
from livefitd.engine.spans import (
    AFTER_NEWEST,
    NEEDS_ROWS,
    OPEN_END,
    OPEN_START,
    PAST_KEEP,
    WHOLE,
    Selection,
    Span,
)
from livefitd.streams.registry import Registry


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


def refusal(registry: Registry, slot: int, span: Span, found: Selection) -> Refused:
    """Why a selection cannot be answered, and what would allow it."""
    name, engine = shown(registry.name_of[slot]), registry.engine
    held, keep = engine.inventory(slot), engine.blueprints[slot].settings.keep
    if found.refusal == PAST_KEEP:
        rows = found.stop_row - found.first_row
        message = (
            f"{name} holds only {rows:,} of those samples as rows (keep={keep}); ask for "
            f"last={rows} or a duration, or configure keep={span.newest} for the future"
        )
    elif found.refusal == NEEDS_ROWS:
        message = (
            f"this needs every sample as a row, but {name} holds only its newest {held.rows:,} "
            f"(keep={keep}); ask for last={held.rows}, or {remedy(engine, slot, found.wider_start)}"
        )
    else:
        length = min(found.end, held.clock) - max(found.start, found.wider_start, EARLIEST)
        message = (
            f"over a tenth of that span of {name} lies in history buckets that straddle its edges; "
            f"the nearest span that can be answered is {wider_span(found)}; "
            f"{remedy(engine, slot, found.wider_start, length // AGE_PER_WIDTH)}"
        )
    return Refused(message, "span")


def wider_span(found: Selection) -> str:
    edges = {"start": found.wider_start, "end": found.wider_end}
    return " ".join(
        f"{name}={time_text(time)}" for name, time in edges.items() if OPEN_START < time < OPEN_END
    )


def remedy(engine: Engine, slot: int, start: int, width: int | None = None) -> str:
    """The settings that would have kept the detail since `start`, as rows or buckets this wide."""
    held, settings = engine.inventory(slot), engine.blueprints[slot].settings
    buckets = engine.buckets(slot, engine.select(slot, WHOLE))
    since, options = buckets.last >= start, []
    if (rows := held.rows + int(buckets.n[since].sum())) <= limits.KEEP_ROWS:
        options.append(f"keep={rows}")
    if width is not None and since.any():
        age = held.clock - int(buckets.first[since][0])
        narrow = next((each for each in WIDTHS if each <= width), WIDTHS[-1])
        retain = f" with retain={age // DAY + 1}d" if age > settings.retain else ""
        options.append(f"resolution={duration_text(min(narrow, settings.resolution))}{retain}")
    return f"configure {' or '.join(options) or 'a larger keep'} to allow such spans in future"
