"""What streams hold, as columns: their sizes, their kept rows and their buckets."""

from typing import Any

from livefit.values.times import to_seconds
from livefitd.engine.spans import PAST_KEEP
from livefitd.stats.screen import REASONS
from livefitd.stats.sums import TIME_UNIT
from livefitd.streams.registry import Matches, Registry
from livefitd.streams.spans import Extent, read_buckets, read_rows, refusal, select_one


def stream_columns(registry: Registry, matches: Matches, now: int) -> dict[str, Any]:
    slots = registry.engine
    sizes, skips = slots.sizes(matches.slots), slots.headers["skipped"][matches.slots]
    blueprints = map(slots.blueprints.__getitem__, matches.slots.tolist())
    end = to_seconds(sizes["last"])
    return {
        "stream": matches.names,
        "inputs": [blueprint.inputs or ("time",) for blueprint in blueprints],
        "trend": slots.headers["trend"][matches.slots],
        **{name: sizes[name] for name in ("n", "rows", "buckets", "bytes")},
        "start": to_seconds(sizes["first"]),
        "end": end,
        "age": now / 1e9 - end,
        "skipped": skips.sum(axis=1),
        **{f"skipped_{reason}": skips[:, at] for at, reason in enumerate(REASONS)},
    }


def sample_columns(registry: Registry, slot: int, extent: Extent) -> dict[str, Any]:
    found = select_one(registry.engine, slot, extent)
    if found["refusal"] == PAST_KEEP:
        raise refusal(registry, slot, extent, found)
    rows = read_rows(registry.engine, slot, found["first_row"], found["stop_row"])
    fixed = {"y": rows.y, "weight": rows.weight, "time_ns": rows.time}
    return _with_inputs(registry, slot, {"time": to_seconds(rows.time)}, rows.x, fixed)


def history_columns(registry: Registry, slot: int, extent: Extent) -> dict[str, Any]:
    found = select_one(registry.engine, slot, extent)
    buckets = read_buckets(registry.engine, slot, found["first_bucket"], found["stop_bucket"])
    start, end = to_seconds(buckets.first), to_seconds(buckets.last)
    *x, y = buckets.means.T
    time = (
        (start + end) / 2
        if registry.engine.blueprints[slot].inputs
        else x.pop() * (TIME_UNIT / 1e9)
    )
    fixed = {"y": y, "weight": buckets.weight, "n": buckets.n, "start": start, "end": end}
    return _with_inputs(registry, slot, {"time": time}, x, fixed)


def _with_inputs(
    registry: Registry, slot: int, before: dict[str, Any], x: list[Any], after: dict[str, Any]
) -> dict[str, Any]:
    """An input whose name is taken gets "x." in front."""
    names = (
        f"x.{name}" if name in before or name in after else name
        for name in registry.engine.blueprints[slot].inputs
    )
    return before | dict(zip(names, x, strict=True)) | after
