"""The daemon with no I/O: a request and the time go in, a reply and commits come out.

Design rules:
- A request that is refused changes nothing, except that a numbered one uses up its number.
- Every change gets the next number. Its reply, or a repeat of it, may be sent only once a commit
  that reaches that number is on disk.
- A commit holds memory as it stood between two requests.
"""

import logging
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from livefit.delivery.buffer import single_batches
from livefit.delivery.session import Message
from livefit.errors import BadRequest, Denied, Error, Refused, shown
from livefit.values import limits
from livefit.values.names import PLAIN, TREND
from livefit.values.times import to_time
from livefitd.decoding import decode, field
from livefitd.server.change_handlers import ChangeHandlers
from livefitd.server.cursors import Cursors
from livefitd.server.producers import Producers
from livefitd.server.query_handlers import QueryHandlers
from livefitd.server.roles import ADMIN, LOCAL, READ, ROLES, WRITE, Caller
from livefitd.stats.choices import Choices
from livefitd.storage.commit import Commit, Records
from livefitd.storage.journal import Journal
from livefitd.streams.editing import apply_patterns
from livefitd.streams.registry import Registry

log = logging.getLogger("livefitd")

_SPAN = "last start end"
_FIT = f"{_SPAN} {' '.join(Choices._fields)}"
_SINGLE_FIELDS = frozenset({"op", "reply", "stream", "x", "y", "time"})


class Response(NamedTuple):
    reply: Message | None
    needs: int = 0
    """The change number that must be on disk before the reply is sent."""


class _Operation(NamedTuple):
    run: Callable[[Message, int], Message]
    role: int
    fields: frozenset[str]


def _operation(run: Callable[[Message, int], Message], role: int, fields: str = "") -> _Operation:
    common = "after" if role == READ else "producer seq confirmed"
    return _Operation(run, role, frozenset(f"op id reply {common} {fields}".split()))


_SILENT = Response(None)


class Core:
    def __init__(self, memory_limit: int, now: int, facts: Callable[[], Message] = dict) -> None:
        """`facts` adds to `status` what only the caller knows."""
        self.registry = registry = Registry(memory_limit)
        self.journal = Journal(registry)
        self.number = 0
        """Of the latest change."""
        self.disk_failure = ""
        self._producers, self._cursors = Producers(), Cursors(registry)
        self._changes = changes = ChangeHandlers(registry, self.journal, self._cursors)
        self._started, self._facts = now, facts
        self._singles: list[Any] = []
        self._requests = 0
        self._refusals: Counter[str] = Counter()
        self._logged_codes: set[str] = set()
        self._caller = LOCAL
        queries = QueryHandlers(registry, self._cursors)
        self._operations = {
            "fit": _operation(queries.fit, READ, f"stream {_FIT}"),
            "fits": _operation(queries.fits, READ, f"pattern crossing sort limit {_FIT}"),
            "changes": _operation(queries.changes, READ, f"pattern since {_FIT}"),
            "relate": _operation(queries.relate, READ, f"y x every shift min_samples {_FIT}"),
            "samples": _operation(queries.samples, READ, f"stream {_SPAN}"),
            "history": _operation(queries.history, READ, f"stream {_SPAN}"),
            "streams": _operation(queries.streams, READ, "pattern"),
            "settings": _operation(queries.settings, READ, "streams"),
            "export": _operation(queries.export, READ, "pattern"),
            "cursor": _operation(queries.cursor, READ, "key"),
            "status": _operation(self._status, READ),
            "hello": _operation(self._hello, WRITE),
            "goodbye": _operation(self._goodbye, WRITE),
            "add": _operation(
                changes.add, WRITE, "stream index x y weight time time_ns partial once cursor"
            ),
            "merge": _operation(changes.merge, WRITE, "data replace once cursor"),
            "configure": _operation(changes.configure, ADMIN, "pattern settings force"),
            "delete": _operation(changes.delete, ADMIN, "stream start end"),
            "drop": _operation(changes.drop, ADMIN, "pattern"),
        }

    def restore(self, source: Records) -> None:
        self.number = self.journal.restore(source)
        self.registry.number = self.number + 1
        self._producers.restore(source)
        self._cursors.restore(source)

    def use_file_settings(self, tables: dict[str, dict[str, Any]], force: bool) -> None:
        patterns = self.registry.patterns.with_file(tables)
        if patterns.from_file != self.registry.patterns.from_file:
            apply_patterns(self.registry, patterns, "*", force)
            self._advance()

    def commit(self) -> Commit:
        commit = self.journal.commit(self.number)
        commit.records += self._producers.take_records() + self._cursors.take_records()
        return commit

    def handle(self, data: bytes | memoryview, caller: Caller, now: int) -> Response:
        """Call `finish` after the last of a run of requests."""
        self._requests += 1
        request: Message = {}
        needs = 0
        try:
            request = decode(data, "a request")
            if (
                request.get("reply") is False
                and caller.role >= WRITE
                and self._gather(request, now)
            ):
                return _SILENT
            if self._singles:
                self.finish(now)
            self._caller = caller
            reply, needs = self._dispatch(request, now)
        except Exception as error:
            reply = self._refusal(error)
        if request.get("reply") is False:
            if not reply["ok"]:
                self._log_unheard(reply["error"])
            return _SILENT
        return Response(
            {"id": request["id"], **reply} if _is_id(request.get("id")) else reply, needs
        )

    def finish(self, now: int) -> None:
        """Add the single samples that were gathered."""
        if not self._singles:
            return
        singles, self._singles = self._singles, []
        for batch in single_batches(singles, len(singles)):
            try:
                self._changes.add_batch(batch, now, partial=True)
                self._advance()
            except Exception as error:
                self._log_unheard(self._refusal(error)["error"])

    def _gather(self, request: Message, now: int) -> bool:
        """Set aside one plain sample that wants no reply, to be added with its neighbours."""
        name, x, y = request.get("stream"), request.get("x"), request.get("y")
        slot = self.registry.slot_of.get(name) if type(name) is str else None
        if (
            slot is None
            or request.get("op") != "add"
            or not request.keys() <= _SINGLE_FIELDS
            or self.disk_failure
        ):
            return False
        inputs = self.registry.engine.blueprints[slot].inputs
        if not (
            _is_exact(y) and (inputs == TREND if x is None else inputs == PLAIN and _is_exact(x))
        ):
            return False
        if (time := request.get("time")) is not None and not _is_exact(time):
            return False
        self._singles += (name, x, y, now if time is None else to_time(time))
        return True

    def _dispatch(self, request: Message, now: int) -> tuple[Message, int]:
        name = request.get("op")
        if (operation := self._operations.get(name) if type(name) is str else None) is None:
            raise BadRequest(
                f"there is no op {shown(name)}; there are {', '.join(self._operations)}"
            )
        if operation.role == READ:
            if "after" in request:
                self._check_not_behind(field(request, "after", dict))
            return self._run(operation, request, now), 0
        self._require(WRITE)
        if self.disk_failure:
            raise Refused(self.disk_failure, "storage")
        if "seq" not in request or name in ("hello", "goodbye"):
            return self._run(operation, request, now), self._advance()
        producer, confirmed = field(request, "producer", bytes), field(request, "confirmed", int, 0)
        outcome = self._producers.earlier_outcome(
            producer, self._caller.key, field(request, "seq", int), confirmed
        )
        if outcome is not None:
            return outcome, self.number
        try:
            outcome = self._run(operation, request, now)
        except Exception as error:
            outcome = self._refusal(error)
        self._producers.record(producer, confirmed, outcome, self._advance())
        return outcome, self.number

    def _run(self, operation: _Operation, request: Message, now: int) -> Message:
        self._require(ADMIN if request.get("replace") is True else operation.role)
        if not operation.fields.issuperset(request):
            unknown = next(key for key in request if key not in operation.fields)
            raise BadRequest(f"{request['op']} has no field {shown(unknown)}")
        if request.get("id") is not None and not _is_id(request["id"]):
            raise BadRequest("id must be a number or short text")
        return {"ok": True, **operation.run(request, now)}

    def _require(self, role: int) -> None:
        if self._caller.role < role:
            has = (
                f"has the role {ROLES[self._caller.role]}"
                if self._caller.role >= READ
                else "was revoked"
            )
            raise Denied(f"this needs a key with the role {ROLES[role]}, but the key {has}")

    def _advance(self) -> int:
        self.number += 1
        self.registry.number = self.number + 1
        return self.number

    def _check_not_behind(self, after: Message) -> None:
        self._require(READ)
        producer = self._producers.find(field(after, "producer", bytes), self._caller.key)
        if (
            producer is None
            or producer.seq < field(after, "seq", int)
            or self.disk_failure
            or any(
                not outcome["ok"] or "refused" in outcome for outcome in producer.outcomes.values()
            )
        ):
            raise Refused("wait for the replies to your changes, then ask again", "behind")

    def _refusal(self, error: Exception) -> Message:
        if not isinstance(error, Error):
            log.error("a request failed", exc_info=error)
            error = Error("the daemon failed on this request; its log has the details", "internal")
        self._refusals[error.code] += 1
        return {"ok": False, "error": error.to_wire()}

    def _log_unheard(self, error: Message) -> None:
        if error["code"] not in self._logged_codes:
            self._logged_codes.add(error["code"])
            log.warning("refused a request that wanted no reply: %s", error["message"])

    def _hello(self, request: Message, now: int) -> Message:
        return {"producer": self._producers.issue(self._caller.key, self.number + 1)}

    def _goodbye(self, request: Message, now: int) -> Message:
        if self._producers.find(producer := field(request, "producer", bytes), self._caller.key):
            self._producers.forget(producer)
        return {}

    def _status(self, request: Message, now: int) -> Message:
        status = {
            "healthy": not self.disk_failure,
            "problem": self.disk_failure or None,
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
            **self._facts(),
            "limits": {**limits.as_dict(), "memory_bytes": self.registry.memory_limit},
        }
        return {"status": status}


def _is_id(value: object) -> bool:
    if type(value) is int or type(value) is float:
        return True
    return isinstance(value, str | bytes) and len(value) <= limits.NAME_CHARACTERS


def _is_exact(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**53)
