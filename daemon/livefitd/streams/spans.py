"""Reads a span from a request, and explains why a stream cannot answer it."""

import math
from typing import Any

from livefit.errors import BadRequest, Refused, shown
from livefit.values import limits
from livefit.values.times import (
    DAY,
    EARLIEST,
    LONGEST,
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


def refusal(
    registry: Registry, slot: int, span: Span, found: Selection, robust: bool = False
) -> Refused:
    """Why a selection cannot be answered, and what would allow it."""
    name, engine = shown(registry.name_of[slot]), registry.engine
    held = engine.inventory(slot)
    if found.refusal == PAST_KEEP:
        rows = found.stop_row - found.first_row
        cause = f"{name} holds only {rows:,} of those samples as rows"
        start, end = _around_newest(engine, slot, found.wider_end, span.newest)
        ways = [f"ask for last={rows}"] * (rows > 0)
        ways.append(
            f"ask for {edges_text(start, end)} in place of last{' without robust' * robust}"
        )
        later = held.n - _count(engine, slot, Span(end=found.end))
        ways += remedy(engine, slot, min(span.newest + later, held.n))
    elif found.refusal == NEEDS_ROWS:
        cause = f"this needs every sample as a row, but {name} holds only its newest {held.rows:,}"
        ways = [f"ask for last={held.rows} with no start or end"] * (held.rows > 0)
        nearest = f" for {edges_text(found.wider_start, found.wider_end)}" * (found.omitted > 0)
        ways += [f"ask{nearest} without robust", *remedy_since(engine, slot, found.wider_start)]
    else:
        cause = (
            f"over a tenth of that span of {name} lies in history buckets that straddle its edges"
        )
        length = min(found.end, held.last) - max(found.start, found.wider_start, EARLIEST)
        width = next((each for each in WIDTHS if each <= length // AGE_PER_WIDTH), None)
        nearest = edges_text(found.wider_start, found.wider_end)
        ways = [f"ask for the nearest span that can be answered, {nearest}"]
        ways += remedy_since(engine, slot, found.wider_start, width)
    return advice(cause, ways)


def advice(cause: str, ways: list[str]) -> Refused:
    return Refused(f"{cause}; {'; or '.join(ways)}" if ways else cause, "span")


def edges_text(start: int, end: int) -> str:
    edges = {"start": start, "end": end}
    return " ".join(
        f"{name}={time_text(time)}" for name, time in edges.items() if OPEN_START < time < OPEN_END
    )


def remedy_since(engine: Engine, slot: int, start: int, width: int | None = None) -> list[str]:
    """The settings that would have kept the detail since `start`, as rows or buckets this wide."""
    held, settings = engine.inventory(slot), engine.blueprints[slot].settings
    buckets = engine.buckets(slot, engine.select(slot, Span()))
    since, finer = buckets.last >= start, []
    if width is not None and since.any():
        age = held.last - int(buckets.first[since][0])
        finer = [f"resolution={duration_text(width)}"] * (width < settings.resolution)
        finer += [f"retain={age // DAY + 1}d"] * (settings.retain < age < LONGEST - DAY)
    return remedy(engine, slot, held.rows + int(buckets.n[since].sum()), " with ".join(finer))


def remedy(engine: Engine, slot: int, keep: int, otherwise: str = "") -> list[str]:
    """Nothing, if the settings are enough by now or none could be."""
    is_larger = engine.blueprints[slot].settings.keep < keep <= limits.KEEP_ROWS
    options = " or ".join(filter(None, [f"keep={keep}" * is_larger, otherwise]))
    return [f"configure {options} to allow such spans in future"] if options else []


def _count(engine: Engine, slot: int, span: Span) -> int:
    found = engine.select(slot, span)
    return found.stop_row - found.first_row + int(engine.buckets(slot, found).n.sum())


def _around_newest(engine: Engine, slot: int, end: int, count: int) -> tuple[int, int]:
    """The span up to `end` that holds so many samples, or all, in whole buckets."""
    found = engine.select(slot, Span(end=end))
    buckets = engine.buckets(slot, found)
    from_each = buckets.n[::-1].cumsum()[::-1] + found.stop_row - found.first_row
    return int(buckets.first[max((from_each >= count).sum() - 1, 0)]), end
