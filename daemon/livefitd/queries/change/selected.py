"""One stream's samples in a span, to be cut into cells and stretches.

A place among them is the number of samples before it. Buckets are never split, so in history only
some numbers are places.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from livefit.values.floats import Floats, Ints
from livefitd.engine.face import Engine, Fitted, slot_array
from livefitd.engine.spans import ANSWERED, NEEDS_ROWS, PAST_KEEP, Selection, Span
from livefitd.queries.restating import restated, route_for
from livefitd.stats.choices import Choices, Plan
from livefitd.stats.sums import columns_of
from livefitd.streams.advice import refusal
from livefitd.streams.registry import Registry


class Selected:
    def __init__(self, engine: Engine, slot: int, span: Span, plan: Plan) -> None:
        self.plan, self.zone = plan, engine.blueprints[slot].settings.tz
        self._engine, self._slot = engine, slot
        self.columns = columns_of(engine.blueprints[slot].shape)
        self._selection = engine.selections(slot_array([slot]), span)
        self._found = found = Selection(*self._selection.item())
        self.omitted = found.omitted + found.unset
        self._selection[["refusal", "omitted", "unset"]] = ANSWERED, 0, 0
        self.buckets = engine.buckets(slot, found)
        self._bucket_places = np.concatenate([[0], np.cumsum(self.buckets.n)])
        self.rows = found.stop_row - found.first_row
        self.n = int(self._bucket_places[-1]) + self.rows

    def row_times(self) -> Ints:
        return self._engine.times(self._slot, self._found)

    def pieces_before(self, places: Ints) -> Ints:
        """How many buckets and rows lie before each. A bucket counts once its middle does."""
        folded = self._bucket_places
        buckets = np.searchsorted(folded[:-1] + self.buckets.n // 2, places)
        pieces: Ints = buckets + np.clip(places - folded[-1], 0, self.rows)
        return pieces

    def place_after(self, pieces: Ints) -> Ints:
        buckets = np.minimum(pieces, len(self.buckets.n))
        places: Ints = self._bucket_places[buckets] + (pieces - buckets)
        return places

    def snapped(self, numbers: Ints) -> Ints:
        """The distinct places nearest to these numbers, in order."""
        return np.unique(self.place_after(self.pieces_before(numbers)))

    def cells(self, ends: Ints) -> Floats:
        """The sums up to each of these places, from the one before."""
        cells = self._engine.cells(slot_array([self._slot]), self._selection, ends / self.n)
        return cells.reshape(len(ends), -1)

    def fit(self, starts: Ints, stops: Ints, plan: Plan | None = None) -> Fitted:
        """The fit between each two places, as a query of that span alone would give it."""
        selections: NDArray[Any] = self._selection.repeat(len(starts))
        for edge, places in (("first", starts), ("stop", stops)):
            pieces = self.pieces_before(places)
            buckets = np.minimum(pieces, len(self.buckets.n))
            selections[f"{edge}_bucket"] = self._found.first_bucket + buckets
            selections[f"{edge}_row"] = self._found.first_row + pieces - buckets
        slots = np.full(len(starts), self._slot, np.int32)
        return self._engine.fit_selections(slots, selections, plan or self.plan)

    def plan_for(self, **changes: Any) -> Plan:
        choices = structs.replace(self.plan.choices, **changes)
        return route_for(self._engine.blueprints[self._slot], choices).plan


@contextmanager
def selected(registry: Registry, name: str, span: Span, choices: Choices) -> Iterator[Selected]:
    """The span shrinks to whole buckets, however much that leaves out."""
    engine, slot = registry.engine, registry.find(name)
    plan, on_rows, needing = route_for(engine.blueprints[slot], choices)
    found = engine.select(slot, span)
    if needing and (found.stop_bucket > found.first_bucket or found.omitted):
        found.refusal = NEEDS_ROWS
    if found.refusal in (PAST_KEEP, NEEDS_ROWS):
        raise refusal(registry, slot, span, found, needing)
    with ExitStack() as stack:
        if on_rows is not None:
            copies = stack.enter_context(restated(engine, slot_array([slot]), span, on_rows))
            slot, span = int(copies.slots[0]), copies.span
        yield Selected(engine, slot, span, plan)
