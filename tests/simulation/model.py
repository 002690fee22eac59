"""What a daemon must hold: every sample in a list, with no buckets, log or deferred work.

Each method that is named for a change takes the daemon's reply, checks it, and follows it. Whether
a bucket stands in the way of a change is the one thing that the model leaves to the daemon.
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import count
from typing import NamedTuple

from cores import code_of
from exact import T

NOW = T + 10**8
"""The daemon's clock at the start, in seconds. Only samples that must be skipped are later."""

_identities = count()


class Row(NamedTuple):
    time: int
    x: tuple[float, ...]
    """In order of the inputs' names."""
    y: float
    weight: float


class Part(NamedTuple):
    """The samples of one stream that came from one source, in order of arrival."""

    rows: tuple[Row, ...] = ()
    skipped: int = 0
    revision: int = 0


class Stream(NamedTuple):
    identity: int
    """New whenever a name is used again after a drop. It is also the source of its own part."""
    inputs: tuple[str, ...]
    parts: dict[int, Part]
    clock: int = 0
    """The newest time that was ever added."""
    keeps_in_full: bool = True
    """Whether it must hold `keep` rows if it can. Nothing brings a row back out of a bucket."""

    @property
    def rows(self):
        return [row for part in self.parts.values() for row in part.rows]

    @property
    def size(self):
        return sum(len(part.rows) for part in self.parts.values())

    @property
    def merged(self):
        return len(self.parts) > 1

    def with_part(self, source, part):
        return self._replace(parts={**self.parts, source: part})


class Cursor(NamedTuple):
    value: object
    """Bytes; or, for a once key, its digest and how many parts are done."""
    fed: frozenset[int]
    fed_and_alive: frozenset[int]
    """The streams in `fed` that existed at its latest move."""


@dataclass
class Model:
    events: Counter
    """What has happened in the run. Copies share it."""
    streams: dict[str, Stream] = field(default_factory=dict)
    cursors: dict[tuple[str, str], Cursor] = field(default_factory=dict)
    configured: tuple[tuple[str, dict], ...] = ()
    replies: dict[bytes, tuple[dict, ...]] = field(default_factory=dict)
    """For each producer, the reply to each of its changes so far."""

    def copy(self):
        dicts = {name: dict(getattr(self, name)) for name in ("streams", "cursors", "replies")}
        return replace(self, **dicts)

    def matching(self, pattern):
        return sorted(name for name in self.streams if fnmatchcase(name, pattern))

    def settings(self, name):
        found = {}
        for pattern, settings in self.configured:
            found |= settings if fnmatchcase(name, pattern) else {}
        return found

    def may_have_buckets(self, name):
        stream = self.streams[name]
        return not stream.keeps_in_full or stream.size > self.settings(name)["keep"]

    def alive(self, identities):
        return identities & {stream.identity for stream in self.streams.values()}

    def cursor_value(self, kind, key):
        """None once every stream that it fed has been dropped."""
        cursor = self.cursors.get((kind, key))
        return cursor.value if cursor and (self.alive(cursor.fed) or not cursor.fed) else None

    def add(self, request, reply, inputs, rows_by_name):
        """`reply` is None for a sample that wanted none."""
        total = sum(map(len, rows_by_name.values()))
        if self._stopped_by_cursor(request, reply, {"added": 0, "repeated": total}):
            return
        skips = Counter()
        for name, rows in rows_by_name.items():
            stream, settings = self._stream(name, inputs), self.settings(name)
            reasons = [_reason_to_skip(row, settings) for row in rows]
            taken = [row for row, reason in zip(rows, reasons, strict=True) if not reason]
            skips.update(filter(None, reasons))
            own = stream.parts[stream.identity]
            own = Part((*own.rows, *taken), own.skipped + len(rows) - len(taken))
            clock = max([stream.clock, *(row.time for row in taken)])
            self.streams[name] = stream.with_part(stream.identity, own)._replace(clock=clock)
            self.events["late row"] += any(row.time < stream.clock for row in taken)
            self.events["add to a merged stream"] += stream.merged
        self.events.update(f"skip: {reason}" for reason in skips)
        self._move_cursor(request, rows_by_name)
        if reply is not None:
            assert code_of(reply) == "ok"
            assert (reply["added"], reply["skipped"]) == (total - skips.total(), skips.total())
            assert {why: each["count"] for why, each in reply.get("skips", {}).items()} == skips

    def malformed(self, request, reply):
        assert code_of(reply) == "bad_request"

    def drop(self, request, reply):
        names = self.matching(request["pattern"])
        assert reply["dropped"] == len(names)
        for name in names:
            self.events["drop of a merged stream"] += self.streams.pop(name).merged

    def delete(self, request, reply):
        name, start, end = request["stream"], request.get("start", 0), request["end"]
        if (stream := self.streams.get(name)) is None:
            assert code_of(reply) == "unknown_stream"
        elif not reply["ok"]:
            assert code_of(reply) == "span" and self.may_have_buckets(name)
            message, fades = reply["error"]["message"], "half_life" in self.settings(name)
            assert "straddle" in message or (fades and "half_life" in message)
        else:
            parts = {
                source: part._replace(rows=tuple(r for r in part.rows if not start <= r.time < end))
                for source, part in stream.parts.items()
            }
            left = stream._replace(parts=parts, keeps_in_full=not self.may_have_buckets(name))
            assert reply["deleted"] == stream.size - left.size
            self.streams[name] = left
            self.events["delete from a merged stream"] += stream.merged and reply["deleted"] > 0

    def configure(self, request, reply):
        before = {name: self.settings(name) for name in self.matching(request["pattern"])}
        if not reply["ok"]:
            assert code_of(reply) == "needs_force" and before and not request["force"]
            return
        given = request["settings"]
        assert reply["changed"] == sum(old | given != old for old in before.values())
        for name in filter(self.may_have_buckets, before if "keep" in given else ()):
            self.streams[name] = self.streams[name]._replace(keeps_in_full=False)
        self.configured += ((request["pattern"], given),)

    def merge(self, request, reply, exported_streams, revision):
        if self._stopped_by_cursor(request, reply, {"merged": 0}):
            return
        refusals, stale = set(), set()
        for name, theirs in exported_streams.items():
            if (ours := self.streams.get(name)) and ours.inputs != theirs.inputs:
                refusals.add("inputs")
            if ours and theirs.identity in ours.parts and not request["replace"]:
                refusals.add("already_merged")
            held = ours and ours.parts.get(theirs.identity)
            if held and revision < held.revision and not request["force"]:
                stale.add(name)
                if Counter(theirs.rows) - Counter(held.rows):
                    refusals.add("needs_force")
        assert code_of(reply) in (refusals or {"ok"})
        if refusals:
            return
        assert reply["merged"] == len(exported_streams)
        for name, theirs in exported_streams.items():
            ours, source = self._stream(name, theirs.inputs), theirs.identity
            if name in stale:
                self.events["merge of a stale export"] += 1
                continue
            self.events["merge that replaces"] += source in ours.parts
            part = theirs.parts[source]._replace(revision=revision)
            self.streams[name] = ours.with_part(source, part)._replace(keeps_in_full=False)
        self._move_cursor(request, exported_streams)

    def _stream(self, name, inputs):
        identity = next(_identities)
        return self.streams.get(name) or Stream(identity, inputs, {identity: Part()})

    def _stopped_by_cursor(self, request, reply, reply_to_a_repeat):
        if cursor := request.get("cursor"):
            if self.cursor_value("cursor", cursor["key"]) != cursor["expected"]:
                assert code_of(reply) == "cursor_moved"
                return True
        elif once := request.get("once"):
            digest, done = self.cursor_value("once", once["key"]) or (once["digest"], 0)
            if digest != once["digest"] or once["part"] > done:
                assert code_of(reply) == "once_conflict"
                return True
            if once["part"] < done:
                assert reply_to_a_repeat.items() <= reply.items()
                self.events["repeat under a once key"] += 1
                return True
        return False

    def _move_cursor(self, request, names):
        for kind in request.keys() & {"cursor", "once"}:
            move, fed = request[kind], frozenset(self.streams[name].identity for name in names)
            key = kind, move["key"]
            if self.cursor_value(*key) is not None:
                fed |= self.cursors[key].fed
            elif key in self.cursors:
                self.events["move of a lapsed cursor"] += 1
            value = move["value"] if kind == "cursor" else (move["digest"], move["part"] + 1)
            self.cursors[key] = Cursor(value, fed, self.alive(fed))
            self.events[f"{request['op']} with {kind}"] += 1


def _reason_to_skip(row, settings):
    if math.isnan(row.y) or row.y in settings["missing"]:
        return "missing"
    if row.y < settings["valid"]["y"][0]:
        return "invalid"
    if row.y > 1e100:
        return "too_large"
    if row.weight == 0:
        return "weight"
    return "future" if row.time > NOW else None
