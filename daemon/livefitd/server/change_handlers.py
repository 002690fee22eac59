"""The requests that change something. Each checks everything before it changes anything."""

import logging
import math
from collections import Counter
from typing import Any

import numpy as np
from msgspec import UNSET

from livefit.errors import BadRequest
from livefit.values import times
from livefit.values.batch import Batch, make_batch
from livefit.values.floats import Ints, from_bytes, to_floats
from livefit.values.names import JoinedNames, check_text
from livefit.values.options import Message
from livefitd.engine.face import slot_array
from livefitd.server import requests
from livefitd.server.clock_watch import ClockWatch
from livefitd.server.cursors import Cursors, Move
from livefitd.storage.journal import Journal
from livefitd.streams import editing, exchange, merging
from livefitd.streams.registry import Registry
from livefitd.streams.settings import parse_settings
from livefitd.streams.spans import to_span

log = logging.getLogger("livefitd")


class ChangeHandlers:
    def __init__(self, registry: Registry, journal: Journal, cursors: Cursors) -> None:
        self._registry, self._journal, self._cursors = registry, journal, cursors
        self.clock_watch = ClockWatch(registry)
        self.added = 0
        self.skipped: Counter[str] = Counter()

    def add(self, request: requests.AddRequest, now: int) -> Message:
        batch, move = self._to_batch(request, now), self._cursors.check(request, now)
        if request.once and not move:
            return {"added": 0, "skipped": 0, "repeated": len(batch.y)}
        if request.x is None and any(name not in self._registry.slot_of for name in batch.streams):
            return self._skip_first_reading(batch, move)
        if move:
            self._registry.room.require_for_cursor(self._cursors.growth(move))
        return self.add_batch(batch, now, request.partial and not move, move)

    def add_batch(self, batch: Batch, now: int, partial: bool, move: Move | None = None) -> Message:
        additions, refusals, no_room = self._registry.resolve(batch, now, partial)
        skips: dict[str, Any] = {}
        rows = 0
        for addition in additions:
            rows += len(addition.y)
            self._journal.log(self._registry.number, addition)
            for reason, found in self._registry.add(addition).items():
                if reason == "future":
                    self.clock_watch.note(int(addition.time[found["rows"][-1]]) - now)
                skips.setdefault(reason, {**found, "count": 0})["count"] += found["count"]
        if move:
            self._cursors.move(move, [addition.slots for addition in additions], now)
        reply = self._tally(rows, skips)
        if refusals:
            reply["refused"] = [error.to_wire() for error in refusals]
        if no_room is not None:
            message = self._registry.room.shortage()
            reply["no_room"] = {"message": message, "rows": np.packbits(no_room).tobytes()}
        return reply

    def _skip_first_reading(self, batch: Batch, move: Move | None) -> Message:
        """A missing reading cannot say what a new stream's inputs are."""
        message = "x is missing, so the stream cannot begin yet; leave x out for a trend"
        if move or len(batch.streams) > 1:
            raise BadRequest(message)
        rows = len(batch.y)
        found = {"count": rows, "message": message, "stream": batch.streams[0], "rows": [0]}
        return self._tally(rows, {"missing": found} if rows else {})

    def _tally(self, rows: int, skips: dict[str, Any]) -> Message:
        for reason, found in skips.items():
            if not self.skipped[reason]:
                # A feed sends each row that it skips with no y, whatever its own reason.
                other = ", or a feed skipped its row and says why" * (reason == "missing")
                log.warning(
                    "skipped a sample of %r: %s%s", found["stream"], found["message"], other
                )
            self.skipped[reason] += found["count"]
            rows -= found["count"]
        self.added += rows
        if not skips:
            return {"added": rows, "skipped": 0}
        skipped = sum(found["count"] for found in skips.values())
        return {"added": rows, "skipped": skipped, "skips": skips}

    def configure(self, request: requests.ConfigureRequest, now: int) -> Message:
        registry, settings = self._registry, parse_settings(request.settings)
        given = [request.pattern] if isinstance(request.pattern, str) else request.pattern
        scopes = [check_text(each, "pattern") for each in given]
        if request.until_dropped:
            patterns = registry.patterns.with_adopted(scopes, settings)
        else:
            patterns = registry.patterns.with_configured(dict.fromkeys(scopes, settings))
        return {"changed": editing.apply_patterns(registry, patterns, scopes, request.force)}

    def delete(self, request: requests.DeleteRequest, now: int) -> Message:
        if (span := to_span(None, request.start, request.end, now)).written.whole:
            raise BadRequest("delete needs start or end; drop removes a whole stream")
        zone = self._registry.patterns.settings(request.stream).tz
        reply = {"deleted": editing.delete(self._registry, request.stream, span.in_zone(zone))}
        # The client deletes the same span among the samples that it still holds.
        return {**reply, "tz": zone} if span.is_local and zone != "UTC" else reply

    def drop(self, request: requests.DropRequest, now: int) -> Message:
        return {"dropped": self._registry.drop(self._registry.match(request.pattern).names)}

    def merge(self, request: requests.MergeRequest, now: int) -> Message:
        move = self._cursors.check(request, now)
        if request.once and not move:
            return {"merged": 0}
        parts = exchange.decode_parts(request.data)
        merged = merging.merge(self._registry, parts, request.replace, request.force, now)
        if move:
            fed = slot_array([self._registry.slot_of[part.name] for part in parts])
            self._cursors.move(move, [fed], now)
        return {"merged": merged}

    def _to_batch(self, request: requests.AddRequest, now: int) -> Batch:
        stream, x = request.stream, None if request.x is UNSET else request.x
        if type(stream) is bytes:
            stream = JoinedNames(stream)
        if request.x is None and type(stream) is str:
            slot = self._registry.slot_of.get(stream)
            if slot is not None and (inputs := self._registry.engine.blueprints[slot].inputs):
                # A sensor's missing readings, not a trend.
                x = dict.fromkeys(inputs, to_floats(request.y, "y") * math.nan)
        index = None if request.index is None else from_bytes(request.index, "<i4", "index")
        time = _to_time(request.time, request.time_ns, now)
        return make_batch(stream, x, request.y, request.weight, time, index)


def _to_time(seconds: Any, exact: int | bytes | None, now: int) -> int | Ints:
    if exact is None:
        if type(seconds) is bytes:
            seconds = from_bytes(seconds, "<f8", "time")
        return now if seconds is None else times.to_times(seconds)
    if seconds is not None:
        raise BadRequest("give time or time_ns, not both")
    if isinstance(exact, bytes):
        return times.checked(from_bytes(exact, "<i8", "time_ns"), "time_ns")
    return exact if exact == times.MISSING else times.in_range(exact, "time_ns")
