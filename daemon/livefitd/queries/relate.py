"""Fits one stream against others, on their means in each clock-aligned interval."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from livefit.errors import Refused, over_limit, shown
from livefit.values import limits
from livefit.values.batch import Batch
from livefit.values.floats import Floats, Ints
from livefit.values.names import checked_inputs
from livefit.values.times import EARLIEST, LATEST, LONGEST, duration_text, time_text
from livefitd.engine.blueprint import make_blueprint
from livefitd.engine.buckets import WIDTHS
from livefitd.engine.face import Addition, Engine, slot_array
from livefitd.engine.settings import Settings
from livefitd.engine.spans import AFTER_NEWEST, OPEN_END, OPEN_START, WHOLE, Span
from livefitd.queries.fit import fit_one
from livefitd.stats.choices import Choices
from livefitd.streams.registry import Registry
from livefitd.streams.spans import advice, remedy_since


class Relation(NamedTuple):
    y: str
    x: tuple[str, ...]
    every: int
    shifts: tuple[int, ...]
    """What is added to the times of y, then of each x."""
    min_samples: int


class _Means(NamedTuple):
    """Interval k covers the shifted times from k × every up to (k + 1) × every."""

    interval: Ints
    n: Ints
    mean: Floats


class _History(NamedTuple):
    """The shifted times of a stream's buckets."""

    slot: int
    shift: int
    first: Ints
    last: Ints

    @classmethod
    def of(cls, engine: Engine, slot: int, shift: int) -> "_History":
        buckets = engine.buckets(slot, engine.select(slot, Span()))
        return cls(slot, shift, buckets.first + shift, buckets.last + shift)

    def resolved_from(self, every: int, end: int) -> int:
        """The interval after the last bucket that begins before `end` and lies in several."""
        split = (self.first // every != self.last // every) & (self.first < end)
        return int((self.last[split] // every + 1).max(initial=(EARLIEST - LONGEST) // every))


def relate(
    registry: Registry, relation: Relation, span: Span, choices: Choices, now: int
) -> dict[str, Any]:
    engine, every = registry.engine, relation.every
    names = (relation.y, *checked_inputs(relation.x))
    streams = list(zip(map(registry.find, names), relation.shifts, strict=True))
    if (choices.degree or 1) > limits.DEGREE:
        raise over_limit("degree", limits.DEGREE)
    first, stop = _intervals_inside(engine, streams, span, every)
    first = _first_resolved(registry, streams, first, stop, every)
    means = [_interval_means(engine, slot, shift, first, stop, every) for slot, shift in streams]
    usable = [each.interval[each.n >= relation.min_samples] for each in means]
    paired = reduce(lambda a, b: np.intersect1d(a, b, assume_unique=True), usable)
    y, *x = (each.mean[np.searchsorted(each.interval, paired)] for each in means)
    batch = Batch([], None, relation.x, x, y, None, paired * every)
    blueprint = make_blueprint(relation.x, Settings(keep=len(y), degree=choices.degree or 1))
    with engine.temporary(blueprint) as slot:
        engine.add(Addition.of(batch, slot_array([slot]), OPEN_END), 1)
        among_pairs = Span(newest=span.newest, run=span.run) if span.newest or span.run else WHOLE
        fields = fit_one(registry, slot, relation.y, among_pairs, choices, now)
    seen = np.unique(np.concatenate([each.interval for each in means]))
    if among_pairs is not WHOLE and fields["n"]:
        seen = seen[seen >= paired[-fields["n"]]]
    fields["pairing"] = {
        "start": int(seen[0]) * every / 10**9 if len(seen) else None,
        "end": (int(seen[-1]) + 1) * every / 10**9 if len(seen) else None,
        "every": every / 10**9,
        "paired": fields["n"],
        "unpaired": len(seen) - fields["n"],
    }
    return fields


def _intervals_inside(
    engine: Engine, streams: list[tuple[int, int]], span: Span, every: int
) -> tuple[int | None, int]:
    """The first interval wholly inside the span, if it has a start, and the one after the last."""
    start, end = span.start, span.end
    stop = min(end, LATEST) // every
    if end == AFTER_NEWEST:
        newest = [engine.inventory(slot).last + shift for slot, shift in streams]
        stop = max(*newest, EARLIEST) // every + 1
        end = stop * every
    if span.duration:
        start = max(end - span.duration, EARLIEST)
    return None if start == OPEN_START else -(-start // every), stop


def _first_resolved(
    registry: Registry, streams: list[tuple[int, int]], asked: int | None, stop: int, every: int
) -> int:
    """The first interval after every bucket that lies in more than one."""
    histories = [_History.of(registry.engine, slot, shift) for slot, shift in streams]
    first = max(each.resolved_from(every, stop * every) for each in histories)
    if first >= stop if asked is None else asked < first:
        raise _too_coarse(
            registry, histories, None if asked is None else asked * every, stop, every
        )
    return first if asked is None else asked


def _too_coarse(
    registry: Registry, histories: list[_History], start: int | None, stop: int, every: int
) -> Refused:
    end, since = stop * every, EARLIEST if start is None else start
    coarsest = max(histories, key=lambda each: each.resolved_from(every, end))
    first = coarsest.resolved_from(every, end)
    if first < stop:
        ways = [f"ask for start={time_text(first * every)} in place of start or last"]
    else:
        later = max(each.resolved_from(every, OPEN_END) for each in histories)
        ways = [f"ask for start={time_text(later * every)} with no end or last"]
    for longer in reversed(WIDTHS):
        firsts = (each.resolved_from(longer, end) for each in histories)
        if longer > every and max(firsts) <= -(-since // longer) < end // longer:
            ways.append(f"use every={duration_text(longer)}")
            break
    width = next((each for each in WIDTHS if math.gcd(every, coarsest.shift) % each == 0), None)
    ways += remedy_since(registry.engine, coarsest.slot, since - coarsest.shift, width)
    name = shown(registry.name_of[coarsest.slot])
    return advice(
        f"{name} has history buckets that straddle intervals of {duration_text(every)}", ways
    )


def _interval_means(
    engine: Engine, slot: int, shift: int, first: int, stop: int, every: int
) -> _Means:
    start, end = (min(max(edge * every - shift, EARLIEST), LATEST) for edge in (first, stop))
    found = engine.select(slot, Span(start, end))
    buckets, rows = engine.buckets(slot, found), engine.rows(slot, found)
    interval = (np.concatenate([buckets.first, rows.time]) + shift) // every
    if len(interval) == 0:
        return _Means(interval, interval, np.empty(0))
    n = np.concatenate([buckets.n, np.ones(len(rows.y), np.int64)])
    weight = np.concatenate([buckets.weight, rows.weight])
    y = np.concatenate([buckets.means[-1], rows.y])
    starts = np.flatnonzero(np.diff(interval, prepend=interval[0] - 1))
    total, lengths = np.add.reduceat(weight, starts), np.diff(starts, append=len(y))
    rough = np.add.reduceat(weight * y, starts) / total
    # A second pass over what is left removes the rounding of the first.
    mean = rough + np.add.reduceat(weight * (y - np.repeat(rough, lengths)), starts) / total
    return _Means(interval[starts], np.add.reduceat(n, starts), mean)
