"""Queries that must go through very many rows, each time or many times.

They run on copies of their streams, in an engine of their own, so that another thread can answer
them while the loop serves everyone else.
"""

from livefit.values import limits
from livefit.values.options import Message
from livefitd.queries.restating import route_for
from livefitd.server.cursors import Cursors
from livefitd.server.query_handlers import QueryHandlers
from livefitd.server.requests import (
    BreaksRequest,
    FitRequest,
    RelateRequest,
    Request,
    RollingRequest,
)
from livefitd.streams.registry import Registry

FEWEST_ROWS = 50_000
"""A robust fit of fewer takes about as long as a commit."""
_SMALLEST_SHARE = 0.1
"""Of the kept rows. For a smaller part, the copy would cost the loop more than the query."""
_OPS = {
    FitRequest: "fit",
    RollingRequest: "rolling",
    BreaksRequest: "breaks",
    RelateRequest: "relate",
}


class LongQuery:
    """`reserve` and `answer` may run in any thread. `copy` runs between them, in the loop."""

    def __init__(self, registry: Registry, names: list[str], request: Request) -> None:
        engine, slots = registry.engine, {name: registry.find(name) for name in names}
        self._registry, self._request = registry, request
        self._sizes = {name: engine.state_bytes(slot) for name, slot in slots.items()}
        self._copies = Registry()
        self._copies.create({name: engine.blueprints[slot] for name, slot in slots.items()})

    def reserve(self) -> None:
        """Getting the memory is most of a copy's cost. Without this step, `copy` gets it."""
        for name, size in self._sizes.items():
            self._copies.engine.reserve_rows(self._copies.find(name), size)

    def copy(self, now: int) -> None:
        """The query is answered as it would be at this moment."""
        registry, copies, self._now = self._registry, self._copies, now
        copies.patterns = registry.patterns
        for name in self._sizes:
            copies.engine.clone(copies.find(name), registry.engine, registry.find(name))

    def answer(self) -> Message:
        handlers = QueryHandlers(self._copies, Cursors(self._copies))
        del self._copies  # so that this thread frees them, not the loop
        reply: Message = getattr(handlers, _OPS[type(self._request)])(self._request, self._now)
        return reply


def as_long_query(registry: Registry, request: Request, now: int) -> LongQuery | None:
    if not isinstance(request, FitRequest | RollingRequest | BreaksRequest | RelateRequest):
        return None
    if isinstance(request, FitRequest) and not _refits_rows(request):
        return None
    engine, zoned, selected = registry.engine, request.span(now), 0
    names = request.streams() if isinstance(request, RelateRequest) else [request.stream]
    if len(names) > 1 + limits.TERMS:
        return None  # it is refused at once
    slots = list(map(registry.find, dict.fromkeys(names)))
    if (kept := sum(engine.inventory(slot).rows for slot in slots)) < FEWEST_ROWS:
        return None  # as with the default `keep`, so the span is not placed twice
    for slot in slots:
        span = zoned.on(engine, slot)
        if isinstance(request, RelateRequest):  # it pairs them all, and then takes the last
            span = span._replace(newest=0, run=False)
        else:  # what is wrong is refused without a copy
            route_for(engine.blueprints[slot], request.choices())
        found = engine.select(slot, span)
        selected += found.stop_row - found.first_row
    is_long = selected >= max(FEWEST_ROWS, _SMALLEST_SHARE * kept)
    return LongQuery(registry, names, request) if is_long else None


def _refits_rows(request: FitRequest) -> bool:
    choices = request.choices()
    return bool(choices.robust or choices.quantile or choices.terms or choices.target)
