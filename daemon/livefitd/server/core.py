"""The daemon with no I/O: a request and the time go in, a reply and commits come out.

Design rules:
- A request that is refused changes nothing, except that a numbered one uses up its number.
- Every change gets the next number. Its reply, or a repeat of it, may be sent only once a commit
  that reaches that number is on disk.
- A commit holds memory as it stood between two requests.
- A change that fails unexpectedly may be half applied, so the daemon stops without a commit. The
  store and the senders, who hold what is not acknowledged, then have everything exactly once.
"""

import logging
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import UNSET

from livefit.delivery.buffer import single_batches
from livefit.errors import BadRequest, Denied, Error, Refused
from livefit.results.display import counted
from livefit.values import limits
from livefit.values.names import PLAIN, TREND
from livefit.values.options import Message
from livefit.values.times import SECOND, to_time
from livefitd.engine.face import HalfApplied
from livefitd.server import requests
from livefitd.server.change_handlers import ChangeHandlers
from livefitd.server.cursors import Cursors
from livefitd.server.long_queries import LongQuery, as_long_query
from livefitd.server.producers import Producers
from livefitd.server.query_handlers import QueryHandlers
from livefitd.server.requests import Malformed, Request
from livefitd.server.roles import ADMIN, LOCAL, READ, ROLES, WRITE, Caller
from livefitd.storage.commit import Commit, Records
from livefitd.storage.journal import Journal
from livefitd.streams.editing import apply_patterns
from livefitd.streams.registry import Registry
from livefitd.streams.room import FULL

log = logging.getLogger("livefitd")


class Response(NamedTuple):
    reply: Message | None
    needs: int = 0
    """The change number that must be on disk before the reply is sent."""
    long_query: LongQuery | None = None
    """For the caller to run. `conclude` then completes the reply."""


_SWEEPS_PER_EXPIRE = 20
_SILENT = Response(None)
_UNREADABLE = Request()


class Core:
    def __init__(self, memory_limit: int, now: int, facts: Callable[[], Message] = dict) -> None:
        """`facts` adds to `status` what only the caller knows, such as a `problem`."""
        self.registry = registry = Registry(memory_limit)
        self.journal = Journal(registry)
        self.number = 0
        """The number of the latest change."""
        self.awaited = 0
        """The number of the latest change that someone waits for, which is committed at once."""
        self.disk_failure = ""
        self._producers, self._cursors = Producers(), Cursors(registry)
        self._changes = ChangeHandlers(registry, self.journal, self._cursors)
        self._started, self._facts = now, facts
        self._ticked: int | None = None
        self._swept = 0
        self._singles: list[Any] = []
        self._requests = 0
        self._refusals: Counter[str] = Counter()
        self._logged_codes: set[str] = set()
        self._caller = LOCAL
        self._handlers: dict[type, Callable[[Any, int], Message]] = {
            kind: getattr(owner, op)
            for owner in (QueryHandlers(registry, self._cursors), self._changes, self)
            for op, kind in requests.KINDS.items()
            if hasattr(owner, op)
        }

    def restore(self, source: Records) -> None:
        self.number = self.journal.restore(source)
        self.registry.number = self.number + 1
        self.registry.room.review()
        self._producers.restore(source)
        self._cursors.restore(source)

    def use_file_settings(self, tables: dict[str, dict[str, Any]], force: bool) -> None:
        patterns = self.registry.patterns.with_file(tables)
        if patterns.from_file != self.registry.patterns.from_file:
            apply_patterns(self.registry, patterns, ["*"], force)
            self._advance()

    def commit(self) -> Commit:
        commit = self.journal.commit(self.number)
        commit.records += self._producers.take_records() + self._cursors.take_records()
        return commit

    def handle(
        self, data: bytes | memoryview, caller: Caller, now: int, *, may_defer: bool = False
    ) -> Response:
        """Call `finish` after the last of a run of requests. Both may raise `HalfApplied`."""
        self._requests += 1
        request, needs = _UNREADABLE, 0
        try:
            request = requests.read_request(data)
            if not request.reply and caller.role >= WRITE and self._gather(request, now):
                return _SILENT
            if self._singles:
                self.finish(now)
            self._caller = caller
            if may_defer and (query := self._long_query(request, now)):
                return Response({"id": request.id} if _is_id(request.id) else {}, long_query=query)
            reply, needs = self._dispatch(request, now)
            if needs and _waits(request):
                self.awaited = needs
        except Exception as error:
            reply = self._refusal(error)
        if not request.reply:
            if not reply["ok"]:
                self._log_unheard(reply["error"])
            return _SILENT
        return Response({"id": request.id, **reply} if _is_id(request.id) else reply, needs)

    def conclude(self, start: Message, outcome: Callable[[], Message]) -> Message:
        """The reply to a deferred query, from its `Response` and its outcome."""
        try:
            return {**start, "ok": True, **outcome()}
        except Exception as error:
            is_private = isinstance(error, HalfApplied)  # only the copy is damaged
            refusal = self._refusal(RuntimeError(error) if is_private else error)
            error.__traceback__ = None  # or a cycle through its frames would keep the copies
            return start | refusal

    def _long_query(self, request: Request, now: int) -> LongQuery | None:
        if not (isinstance(request, requests.Fitting) and request.reply):
            return None
        self._require(READ)
        if request.after:
            self._check_not_behind(request.after)
        return as_long_query(self.registry, request, now)

    @property
    def tick_nanoseconds(self) -> int:
        """How often `tick` is due, or 0 if nothing waits for it."""
        shortest = self.registry.patterns.shortest_expire
        return shortest and min(max(shortest // _SWEEPS_PER_EXPIRE, SECOND // 100), SECOND)

    def tick(self, monotonic: int) -> None:
        """Let time pass, by a clock that nobody sets, and drop the streams that have expired."""
        registry, engine = self.registry, self.registry.engine
        if self._ticked is not None and not self.disk_failure:
            # After a longer gap the daemon was paused or busy, and samples may be waiting.
            elapsed = monotonic - self._ticked
            engine.running += min(elapsed, 2 * self.tick_nanoseconds or elapsed)
        self._ticked = monotonic
        shortest = registry.patterns.shortest_expire
        if shortest and engine.running - self._swept > shortest // _SWEEPS_PER_EXPIRE:
            self._swept = engine.running
            self._expire()

    def _expire(self) -> None:
        if names := self.registry.expired():
            try:
                self.registry.drop(names)
            except Exception as error:
                raise HalfApplied(error) from error
            self._advance()
            log.info("%s expired, such as %r", counted(len(names), "stream"), names[0])

    def finish(self, now: int) -> None:
        """Add the single samples that were gathered."""
        if not self._singles:
            return
        singles, self._singles = self._singles, []
        try:
            for batch in single_batches(singles, len(singles)):
                try:
                    if "no_room" in self._changes.add_batch(batch, now, partial=True):
                        self._refusals[FULL] += 1
                    self._advance()
                except Refused as error:
                    self._log_unheard(self._refusal(error)["error"])
        except Exception as error:
            raise HalfApplied(error) from error

    def _gather(self, add: Request, now: int) -> bool:
        """Set aside one plain sample that wants no reply, to be added with its neighbours."""
        if type(add) is not requests.AddRequest or type(add.stream) is not str or self.disk_failure:
            return False
        slot, x, time = self.registry.slot_of.get(add.stream), add.x, add.time
        plain = (add.weight, add.time_ns, add.index, add.once, add.cursor, add.seq) == (None,) * 6
        if slot is None or not (plain and _is_exact(add.y) and (time is None or _is_exact(time))):
            return False
        inputs, x = self.registry.engine.blueprints[slot].inputs, None if x is UNSET else x
        if not (inputs == TREND if x is None else inputs == PLAIN and _is_exact(x)):
            return False
        self._singles += (add.stream, x, add.y, now if time is None else to_time(time))
        return True

    def _dispatch(self, request: Request, now: int) -> tuple[Message, int]:
        kind = request.kind if type(request) is Malformed else type(request)
        if not isinstance(request, requests.Writing) or kind.role == READ:
            if isinstance(request, requests.Reading) and request.after:
                self._check_not_behind(request.after)
            return self._run(kind, request, now), 0
        self._require(WRITE)
        if self.disk_failure:
            raise Refused(self.disk_failure, "storage")
        try:
            return self._change(kind, request, now)
        except Error:
            raise
        except Exception as error:
            raise HalfApplied(error) from error

    def _change(
        self, kind: type[Request], request: requests.Writing, now: int
    ) -> tuple[Message, int]:
        if kind is requests.FlushRequest:
            return self._run(kind, request, now), self.number
        if request.seq is None or kind in (requests.HelloRequest, requests.GoodbyeRequest):
            return self._run(kind, request, now), self._advance()
        if (producer := request.producer) is None:
            raise BadRequest("seq needs producer")
        outcome = self._producers.earlier_outcome(
            producer, self._caller.key, request.seq, request.confirmed
        )
        if outcome is None:
            try:
                outcome = self._run(kind, request, now)
            except Error as error:
                if error.code == FULL:
                    raise  # like a full disk, it leaves the number for the next attempt
                outcome = self._refusal(error)
            self._producers.record(producer, request.confirmed, outcome, self._advance())
        return outcome, self.number

    def _run(self, kind: type[Request], request: Request, now: int) -> Message:
        replaces = type(request) is requests.MergeRequest and request.replace
        self._require(ADMIN if replaces else kind.role)
        if type(request) is Malformed:
            raise BadRequest(request.problem)
        if request.id is not None and not _is_id(request.id):
            raise BadRequest("id must be a number or short text")
        return {"ok": True, **self._handlers[kind](request, now)}

    def _require(self, role: int) -> None:
        if self._caller.role < role:
            held = self._caller.role
            has = f"has the role {ROLES[held]}" if held >= READ else "was revoked"
            raise Denied(f"this needs a key with the role {ROLES[role]}, but the key {has}")

    def _advance(self) -> int:
        self.number += 1
        self.registry.number = self.number + 1
        self.registry.room.review()
        return self.number

    def _check_not_behind(self, after: requests.After) -> None:
        self._require(READ)
        producer = self._producers.find(after.producer, self._caller.key)
        outcomes = producer.outcomes.values() if producer else ()
        refused = any(not each["ok"] or "refused" in each or "no_room" in each for each in outcomes)
        if producer is None or producer.seq < after.seq or refused or self.disk_failure:
            raise Refused("wait for the replies to your changes, then ask again", "behind")

    def _refusal(self, error: Exception) -> Message:
        if isinstance(error, HalfApplied):
            raise error
        if not isinstance(error, Error):
            log.error("a request failed", exc_info=error)
            error = Error("the daemon failed on this request; its log has the details", "internal")
        self._refusals[error.code] += 1
        return {"ok": False, "error": error.to_wire()}

    def _log_unheard(self, error: Message) -> None:
        if error["code"] not in self._logged_codes:
            self._logged_codes.add(error["code"])
            log.warning("refused a request that wanted no reply: %s", error["message"])

    def hello(self, request: requests.HelloRequest, now: int) -> Message:
        return {"producer": self._producers.issue(self._caller.key, self.number + 1)}

    def flush(self, request: requests.FlushRequest, now: int) -> Message:
        return {}

    def goodbye(self, request: requests.GoodbyeRequest, now: int) -> Message:
        if self._producers.find(request.producer, self._caller.key):
            self._producers.forget(request.producer)
        return {}

    def status(self, request: requests.StatusRequest, now: int) -> Message:
        room = self.registry.room
        facts = self._facts()
        problems = [self.disk_failure, room.problem, self._changes.clock_watch.problem]
        problems.append(facts.pop("problem", ""))
        status = {
            "healthy": not any(problems),
            "problem": ". Also, ".join(filter(None, problems)) or None,
            "warning": room.warning or None,
            "time": now / 1e9,
            "uptime_seconds": (now - self._started) / 1e9,
            "streams": len(self.registry.slot_of),
            "producers": len(self._producers),
            "cursors": len(self._cursors),
            "requests": self._requests,
            "added": self._changes.added,
            "skipped": dict(self._changes.skipped),
            "refused": dict(self._refusals),
            "memory_bytes": self.registry.memory_bytes,
            **facts,
            "limits": {**limits.as_dict(), "memory_bytes": room.limit},
        }
        return {"status": status}


def _waits(request: Any) -> bool:
    return type(request) is requests.FlushRequest or bool(request.reply and request.hurry)


def _is_id(value: object) -> bool:
    if type(value) is int or type(value) is float:
        return True
    return isinstance(value, str | bytes) and len(value) <= limits.NAME_CHARACTERS


def _is_exact(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**53)
