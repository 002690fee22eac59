"""The requests that only read. They read memory, and never wait for the disk."""

import math
import secrets
from typing import Any

from livefit.delivery.session import Message
from livefit.errors import BadRequest, shown
from livefit.values.floats import to_float
from livefit.values.names import checked_names
from livefit.values.times import to_duration
from livefitd.decoding import field
from livefitd.queries import contents, fleet
from livefitd.queries.changed_fits import changed_since, each_fit
from livefitd.queries.fit import Fitter
from livefitd.queries.relate import Relation, relate
from livefitd.server.change_handlers import pattern_of
from livefitd.server.cursors import Cursors
from livefitd.stats.choices import Choices
from livefitd.streams import exchange
from livefitd.streams.registry import Matches, Registry
from livefitd.streams.spans import parse_extent

_DEFAULT_CHOICES = Choices()
_CHOICE_FIELDS = frozenset(Choices._fields)


class QueryHandlers:
    def __init__(self, registry: Registry, cursors: Cursors) -> None:
        self._registry, self._cursors = registry, cursors
        self._fitter = Fitter(registry)
        self._run_id = secrets.token_hex(8)

    def fit(self, request: Message, now: int) -> Message:
        name = field(request, "stream", str)
        extent, choices = parse_extent(request, now), _choices(request)
        return {"fit": self._fitter.fit(self._registry.find(name), name, extent, choices, now)}

    def fits(self, request: Message, now: int) -> Message:
        level = (
            None if request.get("crossing") is None else to_float(request["crossing"], "crossing")
        )
        sort, limit = field(request, "sort", str, "stream"), field(request, "limit", int, 2**62)
        if limit < 0:
            raise BadRequest("limit cannot be negative")
        if not math.isfinite(level or 0):
            raise BadRequest("the level to cross must be finite")
        extent, choices = parse_extent(request, now), _choices(request)
        columns = fleet.fit_columns(
            self._registry, self._matches(request), extent, choices, level, now
        )
        return _table(fleet.sort_and_limit(columns, sort, limit))

    def changes(self, request: Message, now: int) -> Message:
        extent, since = parse_extent(request, now), field(request, "since", dict, {})
        epoch = f"{self._run_id}/{self._registry.drops}"
        matches, complete = self._matches(request), since.get("epoch") != epoch
        if not complete:
            number, start = field(since, "number", int), field(since, "start", int)
            matches = changed_since(self._registry, matches, number, start, extent.start)
        return {
            "fits": each_fit(self._registry, matches, extent, _choices(request), now, complete),
            "mark": {"epoch": epoch, "number": self._registry.number, "start": extent.start},
            "complete": complete,
        }

    def relate(self, request: Message, now: int) -> Message:
        y, x = field(request, "y", str), request.get("x")
        names = [x] if type(x) is str else x
        if type(names) is not list or not all(type(name) is str for name in names):
            raise BadRequest("x must be a stream's name or a list of them")
        shift = request.get("shift", {})
        by_name = shift if type(shift) is dict else {y: shift}
        if strangers := [name for name in by_name if name != y and name not in names]:
            raise BadRequest(f"shift names {shown(strangers[0])}, which is not one of the streams")
        # A stream may be related to its own past, so a shift of y is not one of the same x.
        given = [by_name.get(y, 0), *(by_name.get(name, 0) if name != y else 0 for name in names)]
        shifts = tuple(to_duration(by, "shift", signed=True) for by in given)
        if (
            request.get("every") is None
            or (min_samples := field(request, "min_samples", int, 1)) < 1
        ):
            raise BadRequest("relate needs every, and min_samples of at least 1")
        relation = Relation(
            y, tuple(names), to_duration(request["every"], "every"), shifts, min_samples
        )
        return {
            "fit": relate(
                self._fitter, relation, parse_extent(request, now), _choices(request), now
            )
        }

    def samples(self, request: Message, now: int) -> Message:
        return _table(
            contents.sample_columns(self._registry, self._slot(request), parse_extent(request, now))
        )

    def history(self, request: Message, now: int) -> Message:
        return _table(
            contents.history_columns(
                self._registry, self._slot(request), parse_extent(request, now)
            )
        )

    def streams(self, request: Message, now: int) -> Message:
        return _table(contents.stream_columns(self._registry, self._matches(request), now))

    def settings(self, request: Message, now: int) -> Message:
        names = checked_names(field(request, "streams", list))
        settings = self._registry.patterns.settings
        return {"settings": [settings(name).to_wire() for name in names]}

    def export(self, request: Message, now: int) -> Message:
        return {"data": exchange.export(self._registry, pattern_of(request, "*"), now)}

    def cursor(self, request: Message, now: int) -> Message:
        value, dropped = self._cursors.get(field(request, "key", str))
        return {"value": value, "dropped": dropped}

    def _slot(self, request: Message) -> int:
        return self._registry.find(field(request, "stream", str))

    def _matches(self, request: Message) -> Matches:
        return self._registry.match(pattern_of(request, "*"))


def _choices(request: Message) -> Choices:
    return _DEFAULT_CHOICES if _CHOICE_FIELDS.isdisjoint(request) else Choices.parse(request)


def _table(columns: dict[str, Any]) -> Message:
    return {"columns": fleet.columns_to_wire(columns)}
