"""Forecasts: whole ones as the fields of `Forecast`, and verdicts on a level as columns."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.errors import over_limit
from livefit.results.outlook import UNKNOWN, Outlook, Side, judge
from livefit.values import limits
from livefit.values.times import to_seconds
from livefitd.engine.face import Slots, slot_array
from livefitd.engine.spans import AFTER_NEWEST, OPEN_END, PAST_KEEP, Selection, Span
from livefitd.queries.fit import groups_of
from livefitd.streams.advice import refusal
from livefitd.streams.registry import Matches, Registry
from livefitd.streams.spans import ZonedSpan
from livefitd.trends.projection import HEADINGS

_MODEL = ("usual", "spacing", "scatter", "reach", "phase", "ahead", "paths")


def each_forecast(
    registry: Registry, matches: Matches, zoned: ZonedSpan, level: float, now: int
) -> list[dict[str, Any]]:
    if len(matches.names) > limits.FORECASTS:
        raise over_limit("the number of whole forecasts in one request", limits.FORECASTS)
    forecasts: list[Any] = [None] * len(matches.names)
    stream_limits, which = registry.limits_of(matches)
    for positions in groups_of(registry.engine.kind[matches.slots]):
        slots = matches.slots[positions]
        span = zoned.on(registry.engine, int(slots[0]))
        made = _projected(registry, slots, span, level)
        for at, each in zip(positions.tolist(), made, strict=True):
            named = {"stream": matches.names[at], "unit": stream_limits[which[at]].unit}
            forecasts[at] = named | _fields(each, span, level, now)
    return forecasts


def forecast_one(
    registry: Registry, slot: int, name: str, span: Span, level: float, now: int
) -> dict[str, Any]:
    (made,) = _projected(registry, slot_array([slot]), span, level)
    unit = registry.patterns.limits(name).unit
    return {"stream": name, **_fields(made, span, level, now), "unit": unit}


def _projected(registry: Registry, slots: Slots, span: Span, level: float) -> list[dict[str, Any]]:
    """Each stream's `Projection` as a dict. It refuses if any cannot answer the span."""
    selections, projections = project(registry, slots, span, level)
    if PAST_KEEP in (refusals := selections["refusal"].tolist()):
        at = refusals.index(PAST_KEEP)
        raise refusal(registry, int(slots[at]), span, Selection(*selections.item(at)))
    names = projections.dtype.names or ()
    return [dict(zip(names, each, strict=True)) for each in projections.tolist()]


def _fields(made: dict[str, Any], span: Span, level: float, now: int) -> dict[str, Any]:
    fields = dict.fromkeys(
        ("value", "rate", "reading", "doubted", "since", "end", "period", "model")
    )
    if made["n"]:
        model = {key: np.asarray(made[key]).tolist() for key in _MODEL}
        fields = {
            "value": made["value"],
            "rate": None if np.isnan(made["rate"]) else made["rate"],
            "reading": made["reading"],
            "doubted": None if np.isnan(made["doubted"]) else made["doubted"],
            "since": made["since"] / 10**9,
            "end": made["end"] / 10**9,
            "period": made["period"] or None,
            "model": model | {"cycle": made["cycle"].tolist() if made["period"] else None},
        }
    queried = _present(span, now, fields["end"] or now / 1e9)
    heading = HEADINGS[made["heading"]]
    return {"heading": heading, "n": made["n"], "level": level, "queried": queried, **fields}


def project(
    registry: Registry, slots: Slots, span: Span, level: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A `Selection` and a `Projection` for each stream, with a range at this confidence."""
    return registry.projections.of(slots, span, -NormalDist().inv_cdf((1 - level) / 2))


def verdict_columns(
    made: NDArray[Any], span: Span, y: Any, side: Side | None, now: int
) -> dict[str, NDArray[Any]]:
    """`state` and `heading` are positions in `STATES` and `HEADINGS`."""
    end = to_seconds(made["end"])
    present = _present(span, now, end)
    outlook = Outlook(end, *(made[name] for name in Outlook._fields[1:]))
    state, at, low, high, remaining = judge(outlook, y, side, present)
    figures = {"crossing": at, "crossing_low": low, "crossing_high": high, "remaining": remaining}
    figures |= {name: made[name] for name in ("value", "rate", "reading", "doubted")}
    figures["silence"] = present - end
    figures["since"], empty = to_seconds(made["since"]), made["n"] == 0
    columns = {name: np.where(empty, np.nan, values) for name, values in figures.items()}
    return columns | {"state": np.where(empty, UNKNOWN, state), "heading": made["heading"]}


def _present(span: Span, now: int, newest: Any) -> Any:
    """A forecast's "now", in Unix seconds."""
    return newest if span.end == AFTER_NEWEST else (now if span.end == OPEN_END else span.end) / 1e9
