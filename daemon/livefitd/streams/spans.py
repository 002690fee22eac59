"""Spans: reading them from a request, placing them on streams, and explaining a refusal."""

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.errors import BadRequest, Refused, shown
from livefit.values import limits
from livefit.values.floats import Floats, Ints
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
from livefitd.engine.face import Engine, SlotArray, slot_array
from livefitd.engine.solving import locate
from livefitd.engine.spans import (
    AFTER_NEWEST,
    NEEDS_ROWS,
    OPEN_END,
    OPEN_START,
    PAST_KEEP,
    Selection,
    Span,
)
from livefitd.engine.upkeep import bucket_means
from livefitd.native.memory import WORD, Allocation, allocate, dtype_of
from livefitd.stats import sums
from livefitd.streams.registry import Registry

SELECTION = dtype_of(Selection)
_SPAN = dtype_of(Span)


class Extent(NamedTuple):
    """The fields of a `Span`."""

    start: int = OPEN_START
    end: int = OPEN_END
    duration: int = 0
    newest: int = 0
    run: bool = False
    whole: bool = False

    def block(self) -> Allocation:
        block = allocate(_SPAN)
        block.array[0] = self
        return block


WHOLE = Extent(whole=True)


def parse_extent(request: dict[str, Any], now: int) -> Extent:
    last, start, end = request.get("last"), request.get("start"), request.get("end")
    if last is None and start is None and end is None:
        return WHOLE
    extent = Extent(
        OPEN_START if start is None else _edge(start, "start"),
        OPEN_END if end is None else AFTER_NEWEST if end == "latest" else _edge(end, "end"),
    )
    if extent.start > extent.end:
        raise BadRequest("start is after end")
    if last is None:
        return extent
    if last == "run":
        return extent._replace(run=True)
    if start is not None:
        raise BadRequest("give last or start, not both")
    if isinstance(last, str):
        duration = to_duration(last, "last")
        # With no end, a sample from a clock that runs a little ahead still counts.
        return (
            extent._replace(start=now - duration)
            if end is None
            else extent._replace(duration=duration)
        )
    if type(last) is not int or not 0 < last < 2**62:
        raise BadRequest(
            f'last must be a count above 0, a duration such as "15m", or "run", not {shown(last)}'
        )
    return extent._replace(newest=last)


def _edge(value: Any, what: str) -> int:
    if (time := to_time(value, what)) == MISSING:
        raise BadRequest(f"{what} must be a time, not {shown(value)}")
    if type(value) is float and not value.is_integer():
        # A reported time stands for all the nanoseconds that round to it.
        time -= int(math.ulp(value) * 1e9 / 2)
    return time


def select(
    slots: Engine, chosen: SlotArray, extent: Extent, with_buckets: bool = True
) -> Allocation:
    """A `Selection` for each chosen stream."""
    span, selections = extent.block(), allocate(SELECTION, len(chosen))
    slots.settle(chosen, with_buckets=with_buckets)
    locate(slots.address, chosen, span.address, selections.address)
    return selections


def select_one(slots: Engine, slot: int, extent: Extent) -> Any:
    return select(slots, slot_array([slot]), extent).array[0]


class KeptRows(NamedTuple):
    time: Ints
    x: list[Floats]
    y: Floats
    weight: Floats


def read_rows(slots: Engine, slot: int, first: int, stop: int) -> KeptRows:
    header, inputs = slots.headers[slot], len(slots.blueprints[slot].inputs)
    starts = [
        header["rows"] + (at * header["capacity"] + first) * WORD
        for at in range(inputs + 2 + header["weighted"])
    ]
    time, *values = (
        np.frombuffer(ctypes.string_at(int(at), int(stop - first) * WORD)) for at in starts
    )
    weight = values[-1] if header["weighted"] else np.ones(len(time))
    return KeptRows(time.view(np.int64), values[:inputs], values[inputs], weight)


class Buckets(NamedTuple):
    n: Ints
    first: Ints
    last: Ints
    weight: Floats
    means: Floats
    """One column for each input, then y."""


def read_buckets(slots: Engine, slot: int, first: int, stop: int) -> Buckets:
    shape, count = slots.blueprints[slot].shape, int(stop - first)
    size, width = sums.size_bytes(shape), sums.inputs_of(shape) + 2
    data = ctypes.string_at(int(slots.headers[slot]["buckets"] + first * size), count * size)
    words: NDArray[Any] = np.frombuffer(data, np.int64).reshape(count, size // WORD)
    means = allocate(np.float64, count * width)
    bucket_means(slots.address, slot, first, stop, means.address)
    table = means.array.reshape(count, width)
    n, earliest, latest = words.T[:3]  # the first fields of `Sums`
    return Buckets(n, earliest, latest, table[:, 0], table[:, 1:])


def refusal(registry: Registry, slot: int, extent: Extent, found: Any) -> Refused:
    """Why a selection cannot be answered, and what would allow it."""
    name, slots = shown(registry.name_of[slot]), registry.engine
    header, keep = slots.headers[slot], slots.blueprints[slot].settings.keep
    if found["refusal"] == PAST_KEEP:
        rows = found["stop_row"] - found["first_row"]
        return Refused(
            f"{name} holds only {rows:,} of those samples as rows (keep={keep}); ask for "
            f"last={rows} or a duration, or configure keep={extent.newest} for the future",
            "span",
        )
    if found["refusal"] == NEEDS_ROWS:
        rows = header["end"] - header["head"]
        return Refused(
            f"this needs every sample as a row, but {name} holds only its newest {rows:,} "
            f"(keep={keep}); ask for last={rows}, or {remedy(slots, slot, found, None)}",
            "span",
        )
    length = min(int(found["end"]), int(header["clock"])) - max(
        int(found["start"]), int(found["wider_start"]), EARLIEST
    )
    return Refused(
        f"over a tenth of that span of {name} lies in history buckets that straddle its edges; "
        f"the nearest span that can be answered is {wider_span(found)}; "
        f"{remedy(slots, slot, found, length // AGE_PER_WIDTH)}",
        "span",
    )


def wider_span(found: Any) -> str:
    edges = {"start": found["wider_start"], "end": found["wider_end"]}
    return " ".join(
        f"{name}={time_text(time)}" for name, time in edges.items() if OPEN_START < time < OPEN_END
    )


def remedy(slots: Engine, slot: int, found: Any, width: int | None) -> str:
    """The settings that would have kept the detail, given the widest bucket that would do."""
    header, settings = slots.headers[slot], slots.blueprints[slot].settings
    buckets = read_buckets(slots, slot, 0, header["bucket_count"])
    since = buckets.last >= found["wider_start"]
    options = []
    if (rows := int(header["end"] - header["head"] + buckets.n[since].sum())) <= limits.KEEP_ROWS:
        options.append(f"keep={rows}")
    if width is not None and since.any():
        age = int(header["clock"] - buckets.first[since][0])
        fitting = next((each for each in WIDTHS if each <= width), WIDTHS[-1])
        retain = f" with retain={age // DAY + 1}d" if age > settings.retain else ""
        options.append(f"resolution={duration_text(min(fitting, settings.resolution))}{retain}")
    return f"configure {' or '.join(options) or 'a larger keep'} to allow such spans in future"
