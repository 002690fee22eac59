"""Forecasts: of one stream as the fields of `Forecast`, and of many as columns."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.results.outlook import UNKNOWN, Outlook, Side, judge
from livefit.values.times import to_seconds
from livefitd.engine.face import Slots, slot_array
from livefitd.engine.spans import AFTER_NEWEST, OPEN_END, PAST_KEEP, Selection, Span
from livefitd.streams.advice import refusal
from livefitd.streams.registry import Registry
from livefitd.trends.projection import HEADINGS

_MODEL = ("usual", "spacing", "scatter", "reach", "phase", "ahead", "paths")


def forecast_one(
    registry: Registry, name: str, span: Span, level: float, now: int
) -> dict[str, Any]:
    slot = registry.find(name)
    selections, projections = project(registry, slot_array([slot]), span, level)
    if (found := Selection(*selections.item())).refusal == PAST_KEEP:
        raise refusal(registry, slot, span, found)
    made = dict(zip(projections.dtype.names or (), projections.item(), strict=True))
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
    return {
        "stream": name,
        "heading": heading,
        "n": made["n"],
        "level": level,
        "queried": queried,
        **fields,
        "unit": registry.patterns.limits(name).unit,
    }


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
