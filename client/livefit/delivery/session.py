"""Exactly-once delivery of changes, with no socket, thread or clock.

The daemon issues a producer id. Each change gets the next number under that id and is held until
its reply arrives. The daemon applies only the number after its last, and answers an earlier one
with the outcome that it had, so resending everything that is held is always safe.

Python runs a signal handler at a call or a loop, and the handler may raise or use this session.
So each step works out its result first, checks that nothing has moved meanwhile, and then stores
the result in lines that hold no call and no loop.
"""

import logging
import math
import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from livefit.delivery.backlog import Backlog
from livefit.delivery.callers import Caller, has_ended
from livefit.delivery.change import Change, Shipment
from livefit.delivery.ledger import Ledger, Receipt, Refusal, refusals_of
from livefit.errors import Error, Refused, from_wire
from livefit.values import limits
from livefit.values.options import Message

log = logging.getLogger("livefit")

RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 4.0
_GAP_RETRY_SECONDS = 0.05
_UNHURRIED_SECONDS = 1.0
"""How long the daemon may put off the commit, and so the reply, of a change that is not hurried."""
_BULK_BYTES = 1 << 20
"""This much is worth a commit of its own, and the window then never stands full."""
_MOST_LOGGED = 1000
_HELLO_ID = 0
_FLUSH: Message = {"op": "flush", "reply": False}
_NOTHING: Message = {"op": "add", "stream": "-", "y": b""}
"""Uses up the number of a withdrawn change, unless the daemon has had that change."""
_NO_BACKLOG = Backlog()

Send = Callable[[Message], bool]
EVERYONE: Caller = object()


class Session:
    def __init__(self) -> None:
        self.ids = count(_HELLO_ID + 1)
        self.producer: bytes | None = None
        self.held: dict[int, Change] = {}
        self.unsent: dict[int, Change] = {}
        self.backlog = self.resent = _NO_BACKLOG
        """What waits for memory, and what of that is among the held changes again."""
        self.last_seq = self._confirmed_seq = 0
        self.replies = self.backlog_replies = 0
        """How many replies were progress, and how many of those shrank the backlog."""
        self.trouble = ""
        """Why the daemon is taking no changes, if it has said."""
        self.listeners: list[Caller] = []
        """Those who are about to raise their refusals, which then need no logging."""
        self._ledger = Ledger()
        self._sendings: dict[int, tuple[int, int]] = {}
        """For each change that has a number: that number, and how often it was sent."""
        self._change_bytes = self._sent_bytes = 0
        self._greeted = False
        self._retry_at, self._retry_seconds = math.inf, RETRY_SECONDS
        self._awaited_before = 0
        self._unhurried = False
        """Whether nothing has asked for the commit of the change that was sent last."""
        self._backlog_due = 0.0
        self._last_resent: Change | None = None
        self._logged: set[str] = set()

    @property
    def busy(self) -> bool:
        return bool(self.held or self.backlog.parts)

    @property
    def short_of_room(self) -> bool:
        return bool(self.backlog.parts or self.resent.parts)

    @property
    def held_bytes(self) -> int:
        return self._change_bytes + self.backlog.size_bytes

    @property
    def held_samples(self) -> int:
        return sum(change.samples for change in [*self.held.values()]) + self.backlog.samples

    def holds_before(self, order: int) -> bool:
        oldest = _first(self.held)
        return oldest is not None and oldest[1].order < order

    # Taking changes

    def queue(
        self, request: Message, size_bytes: int, samples: int, awaited: bool, caller: Caller = None
    ) -> Change:
        shipment = Shipment({caller: set()})
        change = Change(request, size_bytes, samples, awaited, next(self.ids), shipment)
        self.hold({change.order: change})
        return change

    def hold(
        self, changes: dict[int, Change], source: list[Any] | None = None, taken: Sequence[Any] = ()
    ) -> bool:
        """Hold all or none. If they were made from the start of a list, remove that, or say no."""
        size_bytes, length = sum(change.size_bytes for change in changes.values()), len(taken)
        if source is not None:
            if not source or source[0] is not taken[0]:
                return False
            del source[:length]
        self.held |= changes
        self.unsent |= changes
        self._change_bytes += size_bytes
        return True

    def withdraw(self, change: Change) -> bool:
        """Never send this change, or never again. Says whether the daemon cannot have had it."""
        change.withdrawn = True
        for message_id, held in {**self.unsent}.items():
            if held is change and message_id in self.unsent and message_id not in self._sendings:
                del self.held[message_id], self.unsent[message_id]
                self._change_bytes -= change.size_bytes
                return True
        return False

    def hurry(self) -> int:
        """Someone waits for all that is held. Returns the `order` that comes after it."""
        self._awaited_before = order = next(self.ids)
        return order

    def hurry_backlog(self) -> None:
        self._backlog_due = 0.0

    # Sending

    def transmit(self, send: Send, now: float) -> None:
        """Offer `send` what is due. It returns False when it can take nothing now."""
        if now >= self._retry_at:
            self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
            self.rewind()
        if self.backlog.parts and now >= self._backlog_due:
            self._hold_backlog(now)
        if self.producer is None:
            if self.held and not self._greeted and send({"op": "hello", "id": _HELLO_ID}):
                self._greeted = True
                self._retry_at = now + self._retry_seconds
            return
        while (oldest := _first(self.unsent)) and self._send(*oldest, send):
            self._expect_reply(now)
        wanted = self._unhurried and (self.unsent or self.holds_before(self._awaited_before))
        if wanted and send(_FLUSH):
            self._unhurried = False
            self._expect_reply(now)

    def rewind(self) -> None:
        """Send everything that is held again, as after a reconnection."""
        self.unsent = {**self.held}
        self._sent_bytes = 0
        self._greeted = self._unhurried = False
        self._retry_at = math.inf

    def _send(self, message_id: int, change: Change, send: Send) -> bool:
        sendings = self._sendings
        if message_id not in self.unsent or self.producer is None:
            return False
        before = sendings[message_id] if message_id in sendings else (self.last_seq + 1, 0)
        seq, sends = before
        in_flight = seq - self._confirmed_seq
        if in_flight > limits.CHANGES_IN_FLIGHT or self._sent_bytes >= limits.CLIENT_WINDOW_BYTES:
            return False
        hurry = (
            change.awaited
            or change.order < self._awaited_before
            or self._sent_bytes + change.size_bytes >= _BULK_BYTES
        )
        message = {
            "id": message_id,
            "producer": self.producer,
            "seq": seq,
            "confirmed": self._confirmed_seq,
            "hurry": hurry,
            **(_NOTHING if change.withdrawn else change.request),
        }
        # Noted first: if the send is interrupted, it may have happened.
        sendings[message_id] = noted = seq, sends + 1
        self.last_seq += not sends
        if not send(message):
            if message_id in self._sendings and sendings[message_id] is noted:
                sendings[message_id] = before
                if not sends:
                    del sendings[message_id]
                    self.last_seq -= 1
            return False
        if message_id in self.unsent:
            del self.unsent[message_id]
            self._sent_bytes += change.size_bytes
            self._unhurried = not hurry
        return True

    def _expect_reply(self, now: float) -> None:
        patience = self._retry_seconds + self._unhurried * _UNHURRIED_SECONDS
        self._retry_at = min(self._retry_at, now + patience)

    def _hold_backlog(self, now: float) -> None:
        backlog, held = self.backlog, [*self.held.values()]
        # Behind a drop or a delete, they would bring back what that removes.
        if self.resent.parts or not backlog.parts or not all(change.samples for change in held):
            return
        changes = backlog.to_changes(self.ids)
        size_bytes = sum(change.size_bytes for change in changes.values())
        last, due = changes[max(changes)], now + backlog.pause_seconds
        if self.backlog is backlog:
            self.backlog, self.resent, self._last_resent = _NO_BACKLOG, backlog, last
            self.held |= changes
            self.unsent |= changes
            self._change_bytes += size_bytes
            self._backlog_due = due

    # Replies

    def receive(self, reply: Message, now: float) -> None:
        code, message_id = None if reply["ok"] else reply["error"]["code"], reply.get("id", -1)
        if code in ("storage", "memory"):  # neither uses up the change's number
            if message_id == _HELLO_ID or message_id in self.held:
                self.trouble = reply["error"]["message"]
                self._log_once(code, "livefit holds samples for later: %s", self.trouble)
        elif message_id == _HELLO_ID:
            if code:
                self._abandon(from_wire(reply["error"]))
            elif self.producer is None:
                self.producer = reply["producer"]
                self.replies += 1
                self._progress(now)
        elif (change := self.held.get(message_id)) is None:
            return
        elif code == "out_of_order":
            if not self.trouble:  # which explains the gap, and will not pass so soon
                self._retry_at = min(self._retry_at, now + _GAP_RETRY_SECONDS)
        elif code == "unknown_producer":
            self._start_anew(message_id)
        else:
            change.early_reply = reply
            while (oldest := _first(self.held)) and oldest[1].early_reply is not None:
                self._finish(*oldest, None)
                self._progress(now)

    def _finish(self, message_id: int, change: Change, failure: Error | None) -> None:
        """Release a change, with the daemon's reply, or with `failure` if it had none."""
        reply, error = change.early_reply, failure
        if reply is not None:
            error = None if reply["ok"] else from_wire(reply["error"])
        outcome = reply or {}
        added = outcome.get("added", 0)
        heard = change.awaited or change.withdrawn
        refusals = [] if heard else refusals_of(change, outcome, error)
        is_resent = bool(change.shipment.waiting_since)
        fruitless = is_resent and "no_room" in outcome and not added
        while True:
            ledger, backlog = self._ledger, self.backlog
            after = ledger.after(outcome, refusals), backlog.after(change, outcome)
            if message_id not in self.held:
                return
            if self._ledger is ledger and self.backlog is backlog:
                break
        self._ledger, self.backlog = after
        del self.held[message_id]
        self._change_bytes -= change.size_bytes
        if message_id in self.unsent:
            del self.unsent[message_id]
        else:
            self._sent_bytes -= change.size_bytes
        if message_id in self._sendings:
            self._confirmed_seq = self._sendings[message_id][0]
            del self._sendings[message_id]
        if change is self._last_resent:
            self.resent, self._last_resent = _NO_BACKLOG, None
        if not change.samples:  # a drop or new settings may have made room
            self._backlog_due = 0.0
        self.replies += not fruitless
        self.backlog_replies += is_resent and not fruitless
        change.shipment.stored += added
        change.reply, change.error = None if error else reply, error
        self._log_outcome(outcome, refusals)

    def _progress(self, now: float) -> None:
        self.trouble = ""
        self._retry_at, self._retry_seconds = math.inf, RETRY_SECONDS
        if len(self.held) > len(self.unsent):
            self._expect_reply(now)
        else:
            self._unhurried = False

    def _abandon(self, error: Error) -> None:
        """Give up on everything that is held, because the daemon will never take it."""
        held = {**self.held}
        if samples := sum(change.samples for change in held.values()):
            error = type(error)(f"{error}; {samples:,} samples are unconfirmed", error.code)
        producer = self.producer
        for message_id, change in held.items():
            self._finish(message_id, change, error)
        self._forget(producer)

    def _start_anew(self, refused_id: int) -> None:
        producer, held, sendings = self.producer, {**self.held}, {**self._sendings}
        if refused_id not in sendings:
            return
        # A change that was sent once and refused was never applied, nor was any after it.
        seq, sends = sendings[refused_id]
        unapplied_seq = seq if sends == 1 else math.inf
        doubtful = {i: held[i] for i, (seq, _) in sendings.items() if seq < unapplied_seq}
        samples = sum(change.samples for change in doubtful.values() if not change.early_reply)
        error = Refused(
            "the daemon no longer knows this client (its data was replaced, or the client was "
            f"away for too long), so {samples:,} "
            "samples are unconfirmed: they were sent, and may or may not have been counted",
            "unconfirmed",
        )
        for message_id, change in doubtful.items():
            self._finish(message_id, change, error)
        self._forget(producer)

    def _forget(self, producer: bytes | None) -> None:
        """What is held gets new ids, so that stale replies miss it, and will be numbered anew."""
        while self.producer is producer:
            held = {**self.held}
            renewed = {next(self.ids): change for change in held.values()}
            if self.producer is producer and [*self.held] == [*held]:
                self.held, self.unsent, self._sendings = renewed, {**renewed}, {}
                self.producer, self.last_seq, self._confirmed_seq = None, 0, 0
                self._sent_bytes = 0
                return self.rewind()

    # The account

    def tally(self, reply: Message) -> None:
        """Count towards the next receipt an outcome that did not come from the daemon."""
        self._edit_ledger(lambda ledger: (ledger.after(reply, []), None))
        self._log_outcome(reply, [])

    def take_receipt(self) -> Receipt:
        return self._edit_ledger(lambda old: (Ledger(refusals=old.refusals), old.receipt))  # type: ignore[no-any-return]

    def raise_refusal(self, caller: Caller = EVERYONE) -> None:
        """Raise, once, for this caller's refused changes, and for those of callers that ended."""
        if self._ledger.refusals:
            callers = [each.caller for each in self._ledger.refusals]
            if caller is not EVERYONE:
                callers = [each for each in callers if each is caller or has_ended(each)]
            if error := self._edit_ledger(lambda ledger: ledger.take_refusal(callers)):
                raise error

    def _edit_ledger(self, edit: Callable[[Ledger], tuple[Ledger, Any]]) -> Any:
        while True:
            before = self._ledger
            after, result = edit(before)
            if self._ledger is before:
                self._ledger = after
                return result

    def _log_outcome(self, reply: Message, refusals: list[Refusal]) -> None:
        for reason, skips in reply.get("skips", {}).items():
            text = "livefit skipped a sample of %r: %s"
            self._log_once(reason, text, skips["stream"], skips["message"])
        if "no_room" in reply:
            text = "livefit holds samples for later: %s"
            self._log_once("memory", text, reply["no_room"]["message"])
        for refusal in refusals:
            if refusal.caller not in self.listeners and EVERYONE not in self.listeners:
                without_counts = re.sub(r"[\d,]+ samples?", "", str(refusal.error))
                self._log_once(without_counts, "livefit: %s", refusal.error)

    def _log_once(self, subject: str, text: str, *values: object) -> None:
        if subject not in self._logged and len(self._logged) < _MOST_LOGGED:
            self._logged.add(subject)
            log.warning(text, *values)


def _first(changes: dict[int, Change]) -> tuple[int, Change] | None:
    """Between `iter` and `next`, a signal handler could change the dict."""
    for message_id in changes:
        return message_id, changes[message_id]
    return None
