"""What streams hold, as columns: their sizes, their kept rows and their buckets."""

from typing import Any

import numpy as np

from livefit.values.floats import Floats
from livefit.values.names import Inputs
from livefit.values.times import to_seconds
from livefitd.engine.spans import PAST_KEEP, Span
from livefitd.stats.screen import REASONS
from livefitd.stats.sums import TIME_UNIT
from livefitd.streams.advice import refusal
from livefitd.streams.registry import Matches, Registry


def stream_columns(registry: Registry, matches: Matches, now: int) -> dict[str, Any]:
    held = registry.engine.inventories(matches.slots)
    inputs = [registry.engine.blueprints[slot].inputs for slot in matches.slots.tolist()]
    end, skips = to_seconds(held["last"]), held["skipped"]
    return {
        "stream": matches.names,
        "inputs": [names or ("time",) for names in inputs],
        "trend": np.array([not names for names in inputs], bool),
        **{name: held[name] for name in ("n", "rows", "buckets", "bytes")},
        "start": to_seconds(held["first"]),
        "end": end,
        "age": now / 1e9 - end,
        "skipped": skips.sum(axis=1),
        **{f"skipped_{reason}": skips[:, at] for at, reason in enumerate(REASONS)},
    }


def sample_columns(registry: Registry, slot: int, span: Span) -> tuple[dict[str, Any], int]:
    """The kept rows, and how many more samples lie in buckets that the span touches."""
    engine = registry.engine
    if (found := engine.select(slot, _with_unset(span))).refusal == PAST_KEEP:
        raise refusal(registry, slot, span, found)
    rows = engine.rows(slot, found)
    others = {"y": rows.y, "weight": rows.weight, "time_ns": rows.time}
    columns = _columns(to_seconds(rows.time), engine.blueprints[slot].inputs, rows.x, others)
    return columns, found.omitted + int(engine.buckets(slot, found).n.sum())


def history_columns(registry: Registry, slot: int, span: Span) -> dict[str, Any]:
    engine, inputs = registry.engine, registry.engine.blueprints[slot].inputs
    buckets = engine.buckets(slot, engine.select(slot, _with_unset(span)))
    start, end, (*x, y) = to_seconds(buckets.first), to_seconds(buckets.last), buckets.means
    time = (start + end) / 2 if inputs else x.pop() * (TIME_UNIT / 1e9)
    others = {"y": y, "weight": buckets.weight, "n": buckets.n, "start": start, "end": end}
    return _columns(time, inputs, x, others)


def _with_unset(span: Span) -> Span:
    """Only a fit leaves out the samples of an unset clock. A listing is how people find them."""
    return span._replace(whole=False)


def _columns(time: Floats, inputs: Inputs, x: list[Floats], rest: dict[str, Any]) -> dict[str, Any]:
    """An input whose name is taken gets "x." in front."""
    names = (f"x.{name}" if name == "time" or name in rest else name for name in inputs)
    return {"time": time, **dict(zip(names, x, strict=True)), **rest}
