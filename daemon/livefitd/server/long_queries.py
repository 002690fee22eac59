"""Queries that must go through very many rows, each time or many times.

They run on a copy of their stream, in an engine of their own, so that another thread can answer
them while the loop serves everyone else.
"""

from collections.abc import Callable

from livefit.values.options import Message
from livefitd.queries.restating import route_for
from livefitd.server import requests
from livefitd.server.cursors import Cursors
from livefitd.server.query_handlers import QueryHandlers
from livefitd.streams.registry import Registry

Job = Callable[[], Message]

FEWEST_ROWS = 50_000
"""A robust fit of fewer takes about as long as a commit."""
_SMALLEST_SHARE = 0.1
"""Of the kept rows. For a smaller part, the copy would cost the loop more than the query."""
_OPS = {
    requests.FitRequest: "fit",
    requests.RollingRequest: "rolling",
    requests.BreaksRequest: "breaks",
}


def detached(registry: Registry, request: requests.Request, now: int) -> Job | None:
    """The query as it would be answered now, if it is a long one."""
    if not isinstance(
        request, requests.FitRequest | requests.RollingRequest | requests.BreaksRequest
    ):
        return None
    choices = request.choices()
    needs_rows = choices.robust or choices.quantile or choices.terms or choices.target
    if type(request) is not requests.RollingRequest and not needs_rows:
        return None
    engine, name = registry.engine, request.stream
    slot = registry.find(name)
    blueprint, span = engine.blueprints[slot], request.span(now).on(engine, slot)
    found = engine.select(slot, span)
    rows = found.stop_row - found.first_row
    if rows < max(FEWEST_ROWS, _SMALLEST_SHARE * engine.inventory(slot).rows):
        return None
    route_for(blueprint, choices)  # what is wrong is refused without a copy
    state, patterns = engine.state(slot), registry.patterns

    def job() -> Message:
        private = Registry()
        private.patterns = patterns
        private.create({name: blueprint})
        private.engine.absorb(private.find(name), state)
        handlers = QueryHandlers(private, Cursors(private))
        reply: Message = getattr(handlers, _OPS[type(request)])(request, now)
        return reply

    return job
