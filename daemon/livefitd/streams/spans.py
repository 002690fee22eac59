"""Reads a span from a request."""

import math
from typing import Any, NamedTuple

from livefit.errors import BadRequest, shown
from livefit.terms.zones import from_local, is_local, zone_named
from livefit.values.times import MISSING, to_duration, to_time
from livefitd.engine.face import Engine
from livefitd.engine.spans import AFTER_NEWEST, OPEN_END, OPEN_START, WHOLE, Span


class ZonedSpan(NamedTuple):
    """A span whose edges may be readings of a clock, which each stream takes in its own zone."""

    written: Span
    """With such edges as if they were UTC."""
    has_local_start: bool = False
    has_local_end: bool = False
    tz: str | None = None
    """The request's, which outranks the streams'."""

    @property
    def is_local(self) -> bool:
        return self.has_local_start or self.has_local_end

    def on(self, engine: Engine, slot: int) -> Span:
        """It holds for every stream of the same kind, since those share their zone."""
        return self.in_zone(engine.blueprints[slot].settings.tz) if self.is_local else self.written

    def in_zone(self, zone: str) -> Span:
        span, zone = self.written, self.tz or zone
        start = from_local(span.start, zone) if self.has_local_start else span.start
        end = from_local(span.end, zone) if self.has_local_end else span.end
        if start > end:
            raise BadRequest(f"start is after end in {zone}")
        return span._replace(start=start, end=end)


_ALL_TIME = ZonedSpan(WHOLE)


def to_span(
    last: int | str | None, start: Any, end: Any, now: int, tz: str | None = None
) -> ZonedSpan:
    if tz is not None:
        zone_named(tz)
    if last is None and start is None and end is None:
        return _ALL_TIME
    span = Span(
        OPEN_START if start is None else _edge(start, "start"),
        OPEN_END if end is None else AFTER_NEWEST if end == "latest" else _edge(end, "end"),
    )
    if span.start > span.end and is_local(start) == is_local(end):
        raise BadRequest("start is after end")
    if start is not None and last not in (None, "run"):
        raise BadRequest("give last or start, not both")
    return ZonedSpan(_with_last(span, last, now), is_local(start), is_local(end), tz)


def _with_last(span: Span, last: int | str | None, now: int) -> Span:
    if last is None or last == "run":
        return span._replace(run=last == "run")
    if isinstance(last, int):
        return span._replace(newest=last)
    duration = to_duration(last, "last")
    if span.end == OPEN_END:  # a sample from a clock that runs a little ahead still counts
        return span._replace(start=now - duration)
    return span._replace(duration=duration)


def _edge(value: Any, what: str) -> int:
    if (time := to_time(value, what)) == MISSING:
        raise BadRequest(f"{what} must be a time, not {shown(value)}")
    if type(value) is float and not value.is_integer():
        # A reported time stands for all the nanoseconds that round to it.
        time -= int(math.ulp(value) * 1e9 / 2)
    return time
