"""The requests that change something. Each checks everything before it changes anything."""

import logging
from collections import Counter
from typing import Any

from livefit.delivery.session import Message
from livefit.errors import BadRequest
from livefit.values import times
from livefit.values.batch import Batch, make_batch
from livefit.values.floats import Ints, from_bytes
from livefit.values.names import JoinedNames, check_text
from livefitd.decoding import field
from livefitd.engine.face import slot_array
from livefitd.server.cursors import Cursors, Move
from livefitd.storage.journal import Journal
from livefitd.streams import editing, exchange
from livefitd.streams.registry import Registry
from livefitd.streams.settings import parse_settings
from livefitd.streams.spans import parse_extent

log = logging.getLogger("livefitd")


class ChangeHandlers:
    def __init__(self, registry: Registry, journal: Journal, cursors: Cursors) -> None:
        self._registry, self._journal, self._cursors = registry, journal, cursors
        self.added = 0
        self.skipped: Counter[str] = Counter()

    def add(self, request: Message, now: int) -> Message:
        batch, partial = self._parse_batch(request, now), field(request, "partial", bool, False)
        if "once" not in request and "cursor" not in request:
            return self.add_batch(batch, now, partial)
        if (move := self._cursors.check(request, now)) is None:
            return {"added": 0, "skipped": 0, "repeated": len(batch.y)}
        return self.add_batch(batch, now, False, move)

    def add_batch(self, batch: Batch, now: int, partial: bool, move: Move | None = None) -> Message:
        additions, refusals = self._registry.resolve(batch, now, partial)
        skips: dict[str, Any] = {}
        rows = 0
        for addition in additions:
            rows += len(addition.columns[0])
            self._journal.log(self._registry.number, addition)
            for reason, found in self._registry.add(addition).items():
                if not self.skipped[reason]:
                    log.warning("skipped a sample of %r: %s", found["stream"], found["message"])
                self.skipped[reason] += found["count"]
                skips.setdefault(reason, {**found, "count": 0})["count"] += found["count"]
        if move:
            self._cursors.move(move, [addition.slots for addition in additions], now)
        skipped = sum(found["count"] for found in skips.values()) if skips else 0
        self.added += rows - skipped
        reply: Message = {"added": rows - skipped, "skipped": skipped}
        if skips:
            reply["skips"] = skips
        if refusals:
            reply["refused"] = [error.to_wire() for error in refusals]
        return reply

    def configure(self, request: Message, now: int) -> Message:
        pattern, force = pattern_of(request), field(request, "force", bool, False)
        patterns = self._registry.patterns.with_configured(
            {pattern: parse_settings(field(request, "settings", dict))}
        )
        return {"changed": editing.apply_patterns(self._registry, patterns, pattern, force)}

    def delete(self, request: Message, now: int) -> Message:
        extent = parse_extent(request, now)
        if extent.whole:
            raise BadRequest("delete needs start or end; drop removes a whole stream")
        return {"deleted": editing.delete(self._registry, field(request, "stream", str), extent)}

    def drop(self, request: Message, now: int) -> Message:
        return {"dropped": self._registry.drop(pattern_of(request))}

    def merge(self, request: Message, now: int) -> Message:
        data = field(request, "data", bytes)
        replace = field(request, "replace", bool, False)
        move = None
        if ("once" in request or "cursor" in request) and not (
            move := self._cursors.check(request, now)
        ):
            return {"merged": 0}
        parts = exchange.decode_parts(data)
        merged = exchange.merge(self._registry, parts, replace, now)
        if move:
            self._cursors.move(
                move, [slot_array([self._registry.slot_of[part.name] for part in parts])], now
            )
        return {"merged": merged}

    def _parse_batch(self, request: Message, now: int) -> Batch:
        if "y" not in request:
            raise BadRequest("add needs y")
        stream, x = request.get("stream"), request.get("x")
        if type(stream) is bytes:
            stream = JoinedNames(stream)
        if x is None and "x" in request and type(stream) is str:
            slot = self._registry.slot_of.get(stream)
            if slot is not None and (inputs := self._registry.engine.blueprints[slot].inputs):
                x = dict.fromkeys(inputs)  # a sensor's missing reading, not a trend
        index = (
            from_bytes(field(request, "index", bytes), "<i4", "index")
            if "index" in request
            else None
        )
        return make_batch(
            stream, x, request["y"], request.get("weight"), _parse_time(request, now), index
        )


def pattern_of(request: Message, default: str | None = None) -> str:
    return check_text(field(request, "pattern", str, default), "pattern")


def _parse_time(request: Message, now: int) -> int | Ints:
    seconds, exact = request.get("time"), request.get("time_ns")
    if exact is None:
        if seconds is None:
            return now
        return times.to_times(
            from_bytes(seconds, "<f8", "time") if type(seconds) is bytes else seconds
        )
    if seconds is not None:
        raise BadRequest("give time or time_ns, not both")
    if type(exact) is bytes:
        return times.checked(from_bytes(exact, "<i8", "time_ns"), "time_ns")
    exact = field(request, "time_ns", int)
    return exact if exact == times.MISSING else times.in_range(exact, "time_ns")
