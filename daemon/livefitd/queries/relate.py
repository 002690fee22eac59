"""Fits one stream against others, on one value from each for every interval of a clock."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from livefit.errors import Refused, shown
from livefit.values.batch import Batch
from livefit.values.floats import Floats, Ints
from livefit.values.names import checked_inputs
from livefit.values.times import duration_text, time_text
from livefitd.cells.intervals import places_among
from livefitd.engine.blueprint import make_blueprint
from livefitd.engine.buckets import WIDTHS
from livefitd.engine.face import Addition, slot_array
from livefitd.engine.settings import Settings
from livefitd.engine.spans import AFTER_NEWEST, OPEN_END, OPEN_START, WHOLE, Span
from livefitd.queries.fit import fit_one
from livefitd.queries.intervals import METER_PIECES, Grid, Points, Values, increases, means
from livefitd.stats.choices import Choices
from livefitd.streams.advice import NO_SPAN, advice, asking, finer_since
from livefitd.streams.registry import Registry
from livefitd.streams.spans import ZonedSpan

_ALWAYS = -(2**62)
"""Lower than any interval's number."""


class Member(NamedTuple):
    name: str
    shift: int
    """What is added to its times."""
    is_meter: bool


class Relation(NamedTuple):
    members: tuple[Member, ...]
    """y, then each x."""
    every: int
    min_samples: int


class _Source:
    def __init__(self, registry: Registry, member: Member) -> None:
        self.engine, self.slot = registry.engine, registry.find(member.name)
        self.name, self.shift, self.is_meter = member
        self.registry = registry
        buckets = self.engine.buckets(self.slot, self.engine.select(self.slot, Span()))
        self._first, self._last = buckets.first + self.shift, buckets.last + self.shift
        held = self.engine.inventory(self.slot)
        self.ends = [held.first + self.shift, held.last + self.shift] if held.n else []

    def resolved_from(self, grid: Grid, stop: int = -_ALWAYS) -> int:
        """The interval after the last bucket before `stop` that is too coarse for the grid."""
        begins, ends = grid.index(self._first), grid.index(self._last)
        is_wide = self.is_meter & (self._last - self._first > grid.every // METER_PIECES)
        return int((ends + 1)[((begins != ends) | is_wide) & (begins < stop)].max(initial=_ALWAYS))

    def points(self, start: int, end: int) -> Points:
        return Points.of(self.engine, self.slot, self.shift, start, end)

    def values(self, grid: Grid, first: int, stop: int) -> Values:
        if not self.is_meter or not self.ends:
            return means(self.points(int(grid.start(first)), int(grid.start(stop))), grid)
        # The readings on the far side of an edge may lie any distance away.
        earliest = max(self.resolved_from(grid, stop), int(grid.index(self.ends[0])))
        return increases(
            self.points(int(grid.start(earliest)), self.ends[1] + 1), grid, first, stop
        )


def relate(
    registry: Registry, relation: Relation, zoned: ZonedSpan, choices: Choices, now: int
) -> dict[str, Any]:
    engine = registry.engine
    inputs = checked_inputs(tuple(member.name for member in relation.members[1:]))
    sources = [_Source(registry, member) for member in relation.members]
    zones = (engine.blueprints[source.slot].settings.tz for source in sources)
    zone = choices.tz or next((each for each in zones if each != "UTC"), "UTC")
    span = zoned.in_zone(zone)
    ends = [time for source in sources for time in source.ends] or [0]
    extent = min(ends), max(ends)
    grid = Grid(relation.every, zone, *extent)
    asked, stop = _intervals_inside(grid, span, *extent)
    first = max(asked, *(source.resolved_from(grid, stop) for source in sources))
    if asked < first and (first >= stop or span.start != OPEN_START or span.duration):
        raise _too_coarse(sources, grid, zone, extent, asked, stop)
    values = [source.values(grid, first, stop) for source in sources]
    paired, (y, *x) = _paired(values, relation.min_samples)
    batch = Batch([], None, inputs, x, y, None, grid.start(paired))
    among_pairs = Span(newest=span.newest, run=span.run) if span.newest or span.run else WHOLE
    with engine.temporary(make_blueprint(inputs, Settings(keep=len(y), tz=zone))) as slot:
        engine.add(Addition.of(batch, slot_array([slot]), OPEN_END), 1)
        fields = fit_one(registry, slot, sources[0].name, among_pairs, choices, now)
    seen, used = reduce(_union, (each.interval for each in values)), fields["n"]
    is_cut = among_pairs is not WHOLE and 0 < used + fields["skipped"] < len(paired)
    seen = seen[seen >= paired[-used - fields["skipped"]]] if is_cut else seen
    lost = sources[0].points(
        extent[0], extent[0] if is_cut or first == asked else int(grid.start(first))
    )
    fields["omitted"] = int(lost.n.sum())
    fields["pairing"] = {
        "start": int(grid.start(seen[0])) / 10**9 if len(seen) else None,
        "end": int(grid.start(seen[-1] + 1)) / 10**9 if len(seen) else None,
        "every": grid.every / 10**9,
        "paired": used,
        "unpaired": len(seen) - used,
        "unresolved": _covered(grid, lost),
    }
    return fields


def _paired(values: list[Values], min_samples: int) -> tuple[Ints, list[Floats]]:
    """The intervals in which every stream has a value, and those values."""
    paired, columns = values[0].interval, list[Floats]()
    for interval, n, value in values:
        is_usable = (n >= min_samples) & ~np.isnan(value)
        if not np.array_equal(interval, paired):
            places = places_among(paired, interval)
            is_usable, value = (np.append(each, False)[places] for each in (is_usable, value))
        columns.append(value)
        if not is_usable.all():
            paired, columns = paired[is_usable], [each[is_usable] for each in columns]
    return paired, columns


def _union(one: Ints, other: Ints) -> Ints:
    """Of ascending columns, which a stable sort merges in one pass."""
    if np.array_equal(one, other) or not len(more := other[places_among(other, one) < 0]):
        return one
    return np.sort(np.concatenate([one, more]), kind="stable")


def _intervals_inside(grid: Grid, span: Span, oldest: int, newest: int) -> tuple[int, int]:
    """The first interval that is wholly inside the span and may have samples, and the stop."""
    first, stop = int(grid.index(oldest)), int(grid.index(newest)) + 1
    end = int(grid.start(stop)) if span.end == AFTER_NEWEST else span.end
    start = end - span.duration if span.duration else span.start
    if end < grid.start(stop):
        stop = int(grid.index(end))
    if start > grid.start(first):
        first = grid.first_from(start)
    return min(first, stop), stop


def _covered(grid: Grid, points: Points) -> int:
    """How many intervals these points had samples in, as far as buckets show."""
    begins, ends = grid.index(points.first), grid.index(points.last)
    fresh: Ints = ends - np.maximum(begins - 1, np.r_[_ALWAYS, ends[:-1]])
    return int(np.minimum(fresh, points.n).sum())


def _too_coarse(
    sources: list[_Source], grid: Grid, zone: str, extent: tuple[int, int], asked: int, stop: int
) -> Refused:
    coarsest = max(sources, key=lambda source: source.resolved_from(grid, stop))
    start, end = int(grid.start(asked)), int(grid.start(stop))
    if (first := coarsest.resolved_from(grid, stop)) < stop:
        ways = [
            asking(
                {"last": None, "start": time_text(grid.start(first))},
                "ask for {} in place of start or last",
            )
        ]
    else:
        later = max(source.resolved_from(grid) for source in sources)
        ways = [
            asking(
                NO_SPAN | {"start": time_text(grid.start(later))}, "ask for {} with no end or last"
            )
        ]
    for width in (each for each in reversed(WIDTHS) if each > grid.every):
        longer = Grid(width, zone, *extent)
        around = int(longer.index(start)), longer.first_from(end)
        resolved = max(source.resolved_from(longer, around[1]) for source in sources)
        if resolved <= around[0] and longer.first_from(start) < longer.index(end):
            ways.append(asking({"every": duration_text(width)}, "use {}"))
            break
    for source in {each.name: each for each in sources}.values():
        if source.resolved_from(grid, stop) > asked:
            widest = grid.every // (METER_PIECES if source.is_meter else 1)
            step = math.gcd(grid.step, source.shift)
            narrow = next((each for each in WIDTHS if step % each == 0 and each <= widest), None)
            ways += finer_since(source.registry, source.slot, start - source.shift, narrow)
    every = duration_text(grid.every)
    return advice(
        f"{shown(coarsest.name)} has history buckets too wide for intervals of {every}", ways
    )
