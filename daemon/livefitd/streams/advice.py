"""Explains why a stream cannot answer a span, with ways out that work: in words and as data."""

from typing import Any, NamedTuple

from livefit.errors import Refused, shown
from livefit.values import limits
from livefit.values.times import DAY, EARLIEST, LONGEST, duration_text, time_text
from livefitd.engine.buckets import AGE_PER_WIDTH, WIDTHS
from livefitd.engine.face import Engine
from livefitd.engine.spans import NEEDS_ROWS, OPEN_END, OPEN_START, PAST_KEEP, Selection, Span
from livefitd.streams.registry import Registry

NO_SPAN = dict.fromkeys(("last", "start", "end"))


class Way(NamedTuple):
    text: str
    data: dict[str, Any]


def asking(fields: dict[str, Any], words: str = "ask for {}") -> Way:
    """The same request with these fields changed. None leaves one out."""
    return Way(words.format(_assignments(fields)), {"ask": fields})


def edges(start: int, end: int) -> dict[str, Any]:
    """The fields that give just this span."""
    given = {"start": start, "end": end}
    return NO_SPAN | {
        name: time_text(at) for name, at in given.items() if OPEN_START < at < OPEN_END
    }


def advice(cause: str, ways: list[Way], code: str = "span") -> Refused:
    text = "; or ".join(way.text for way in ways)
    return Refused(f"{cause}; {text}" if ways else cause, code, [way.data for way in ways])


def refusal(
    registry: Registry, slot: int, span: Span, found: Selection, needing: tuple[str, ...] = ()
) -> Refused:
    """`needing` names the options of the query that need every sample as a row."""
    name, engine = shown(registry.name_of[slot]), registry.engine
    held, listed = engine.inventory(slot), " and ".join(needing)
    plainer, without = dict.fromkeys(needing), f" without {listed}" * bool(needing)
    nearest = edges(found.wider_start, found.wider_end)
    if found.refusal == PAST_KEEP:
        rows = found.stop_row - found.first_row
        cause = f"{name} holds only {rows:,} of those samples as rows"
        around = edges(*_around_newest(engine, slot, found.wider_end, span.newest))
        ways = [asking({"last": rows})] * (rows > 0)
        ways.append(asking(around | plainer, f"ask for {{}} in place of last{without}"))
        later = held.n - _count(engine, slot, Span(end=found.end))
        return advice(cause, ways + _configuring(registry, slot, min(span.newest + later, held.n)))
    if found.refusal == NEEDS_ROWS:
        cause = (
            f"a fit with {listed} needs every sample as a row, but {name} holds only its newest "
            f"{held.rows:,}"
        )
        ways = [asking(NO_SPAN | {"last": held.rows}, "ask for {} with no start or end")] * (
            held.rows > 0
        )
        ways.append(
            asking(nearest | plainer, f"ask for {{}}{without}")
            if found.omitted
            else asking(plainer, f"ask{without}")
        )
        ways += finer_since(registry, slot, found.wider_start)
        return advice(cause, ways, "degree" if needing == ("degree",) else "span")
    cause = f"over a tenth of that span of {name} lies in history buckets that straddle its edges"
    length = min(found.end, held.last) - max(found.start, found.wider_start, EARLIEST)
    width = next((each for each in WIDTHS if each <= length // AGE_PER_WIDTH), None)
    way = asking(nearest, "ask for the nearest span that can be answered, {}")
    return advice(cause, [way, *finer_since(registry, slot, found.wider_start, width)])


def finer_since(registry: Registry, slot: int, start: int, width: int | None = None) -> list[Way]:
    """The settings that would have kept the detail since `start`, as rows or buckets this wide."""
    engine = registry.engine
    held, settings = engine.inventory(slot), engine.blueprints[slot].settings
    buckets = engine.buckets(slot, engine.select(slot, Span()))
    since, finer = buckets.last >= start, dict[str, str]()
    if width is not None and since.any():
        age = held.last - int(buckets.first[since][0])
        finer |= {"resolution": duration_text(width)} if width < settings.resolution else {}
        finer |= {"retain": f"{age // DAY + 1}d"} if settings.retain < age < LONGEST - DAY else {}
    return _configuring(registry, slot, held.rows + int(buckets.n[since].sum()), finer)


def _configuring(
    registry: Registry, slot: int, keep: int, otherwise: dict[str, str] | None = None
) -> list[Way]:
    """Nothing, if the settings are enough by now or none could be."""
    name = registry.name_of[slot]
    is_larger = registry.engine.blueprints[slot].settings.keep < keep <= limits.KEEP_ROWS
    options: list[Any] = [{"keep": keep} if is_larger else None, otherwise]
    return [
        Way(
            f"configure {_assignments(settings)} for {shown(name)} to allow such spans in future",
            {"configure": settings, "stream": name},
        )
        for settings in filter(None, options)
    ]


def _assignments(fields: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in fields.items() if value is not None)


def _count(engine: Engine, slot: int, span: Span) -> int:
    found = engine.select(slot, span)
    return found.stop_row - found.first_row + int(engine.buckets(slot, found).n.sum())


def _around_newest(engine: Engine, slot: int, end: int, count: int) -> tuple[int, int]:
    """The span up to `end` that holds so many samples, or all, in whole buckets."""
    found = engine.select(slot, Span(end=end))
    buckets = engine.buckets(slot, found)
    from_each = buckets.n[::-1].cumsum()[::-1] + found.stop_row - found.first_row
    return int(buckets.first[max((from_each >= count).sum() - 1, 0)]), end
