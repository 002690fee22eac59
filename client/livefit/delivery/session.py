"""Exactly-once delivery of changes, with no socket, thread or clock.

The daemon issues a producer id. Each change gets the next number under that id and is held until
its reply arrives. The daemon applies only the number after its last, and answers an earlier one
with the outcome that it had, so resending everything that is held is always safe.
"""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from livefit.errors import Denied, Error, Refused, from_wire
from livefit.values import limits
from livefit.values.options import Message

log = logging.getLogger("livefit")

RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 4.0
_GAP_RETRY_SECONDS = 0.05
_HELLO_ID = 0


@dataclass(frozen=True)
class Receipt:
    """What the daemon did with the samples confirmed since the previous `flush`."""

    added: int = 0
    skipped: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    """The skipped samples, by reason."""
    repeated: int = 0
    """Samples that an earlier attempt under the same `once` key had delivered."""


@dataclass(slots=True)
class Change:
    """A request that alters the daemon's data, held until its `reply` or `error` is known."""

    request: Message
    size_bytes: int
    samples: int
    awaited: bool
    """Whether a caller waits for this change, and so hears of its refusal directly."""
    order: int
    seq: int = 0
    sends: int = 0
    reply: Message | None = None
    error: Error | None = None

    @property
    def done(self) -> bool:
        return self.reply is not None or self.error is not None


class Session:
    def __init__(self) -> None:
        self.ids = count(_HELLO_ID + 1)
        self.producer: bytes | None = None
        self.held: dict[int, Change] = {}
        self.held_bytes = 0
        self.unsent: deque[int] = deque()
        self.last_seq = 0
        self.replies = 0
        self.trouble = ""
        """Why the daemon is taking no changes, if it has said."""
        self._sent_bytes = 0
        self._greeted = False
        self._retry_at = math.inf
        self._retry_seconds = RETRY_SECONDS
        self._counts: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        self._logged_reasons: set[str] = set()
        self._first_refusal: Error | None = None
        self._refusals = 0

    @property
    def held_samples(self) -> int:
        return sum(change.samples for change in self.held.values())

    @property
    def confirmed_seq(self) -> int:
        """Every change up to this number has had its reply."""
        oldest = next(iter(self.held.values()), None)
        return oldest.seq - 1 if oldest and oldest.seq else self.last_seq

    def holds_before(self, order: int) -> bool:
        return bool(self.held) and next(iter(self.held.values())).order < order

    def queue(self, request: Message, size_bytes: int, samples: int, awaited: bool) -> Change:
        change = Change(request, size_bytes, samples, awaited, next(self.ids))
        self.hold({change.order: change})
        return change

    def hold(self, changes: dict[int, Change]) -> None:
        """All or none: Python delivers Ctrl-C at calls and loops, and the last lines have none."""
        size_bytes = sum(change.size_bytes for change in changes.values())
        self.held |= changes
        self.unsent += changes
        self.held_bytes += size_bytes

    def transmit(self, send: Callable[[Message], bool], now: float) -> None:
        """Offer `send` what is due. It returns False when it can take nothing now."""
        if now >= self._retry_at:
            self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
            self.rewind()
        if self.producer is None:
            if self.held and not self._greeted and send({"op": "hello", "id": _HELLO_ID}):
                self._greeted = True
                self._retry_at = now + self._retry_seconds
            return
        while self.unsent and self._sent_bytes < limits.CLIENT_WINDOW_BYTES:
            change = self.held[self.unsent[0]]
            seq, confirmed = change.seq or self.last_seq + 1, self.confirmed_seq
            if seq - confirmed > limits.CHANGES_IN_FLIGHT:
                return
            numbering = {"producer": self.producer, "seq": seq, "confirmed": confirmed}
            # Noted first: if the send is interrupted, it may have happened.
            before = change.seq, change.sends, self.last_seq
            change.seq, change.sends, self.last_seq = seq, change.sends + 1, max(seq, self.last_seq)
            if not send({"id": self.unsent[0], **numbering, **change.request}):
                change.seq, change.sends, self.last_seq = before
                return
            self.unsent.popleft()
            self._sent_bytes += change.size_bytes
            self._retry_at = min(self._retry_at, now + self._retry_seconds)

    def rewind(self) -> None:
        """Send everything that is held again, as after a reconnection."""
        self.unsent = deque(self.held)
        self._sent_bytes = 0
        self._greeted = False
        self._retry_at = math.inf

    def receive(self, reply: Message, now: float) -> None:
        error = None if reply["ok"] else from_wire(reply["error"])
        code = error and error.code
        if code == "storage":
            self.trouble = str(error)
        elif reply.get("id") == _HELLO_ID:
            if error:
                self._abandon(error)
            elif self.producer is None:
                self.producer = reply["producer"]
                self._progress(now)
        elif reply.get("id") not in self.held:
            return
        elif code == "out_of_order":
            self._retry_at = min(self._retry_at, now + _GAP_RETRY_SECONDS)
        elif code == "unknown_producer":
            self._start_anew(self.held[reply["id"]])
        else:
            self._finish(reply["id"], None if error else reply, error)
            self._progress(now)

    def withdraw(self, change: Change) -> None:
        """Take back a change, if it was never sent."""
        if change.order in self.held and not change.seq:
            self._release(change.order)

    def _abandon(self, error: Error) -> None:
        """Give up on everything that is held, because the daemon will never take it."""
        if samples := self.held_samples:
            error = type(error)(f"{error}; {samples:,} samples are unconfirmed", error.code)
        for message_id in list(self.held):
            self._finish(message_id, None, error)
        self._forget_producer()

    def take_receipt(self) -> Receipt:
        counts, reasons = self._counts, self._reasons
        self._counts, self._reasons = Counter(), Counter()
        return Receipt(counts["added"], reasons.total(), dict(reasons), counts["repeated"])

    def raise_refusal(self) -> None:
        """Raise, once, for the changes that failed with nobody waiting."""
        if (error := self._first_refusal) is None:
            return
        others, self._first_refusal, self._refusals = self._refusals - 1, None, 0
        if others and not isinstance(error, Denied):
            raise type(error)(f"{error} (and {others:,} more refusals)", error.code)
        raise error

    def _release(self, message_id: int) -> Change:
        change = self.held.pop(message_id)
        self.held_bytes -= change.size_bytes
        if self.unsent and self.unsent[0] <= message_id:
            self.unsent.remove(message_id)
        else:
            self._sent_bytes -= change.size_bytes
        return change

    def _finish(self, message_id: int, reply: Message | None, error: Error | None) -> None:
        change = self._release(message_id)
        change.request, change.reply, change.error = {}, reply, error
        if reply is not None and change.samples:
            self.tally(reply)
        if error is not None and not change.awaited:
            self._note_refusal(error)

    def tally(self, reply: Message) -> None:
        """Count the outcome of an add towards the next receipt."""
        self._counts["added"] += reply.get("added", 0)
        self._counts["repeated"] += reply.get("repeated", 0)
        for reason, skips in reply.get("skips", {}).items():
            self._reasons[reason] += skips["count"]
            if reason not in self._logged_reasons:
                self._logged_reasons.add(reason)
                log.warning("livefit skipped a sample of %r: %s", skips["stream"], skips["message"])
        for refusal in reply.get("refused", ()):
            self._note_refusal(from_wire(refusal))

    def _note_refusal(self, error: Error) -> None:
        self._first_refusal = self._first_refusal or error
        self._refusals += 1

    def _progress(self, now: float) -> None:
        self.replies += 1
        self.trouble = ""
        self._retry_seconds = RETRY_SECONDS
        self._retry_at = now + RETRY_SECONDS if len(self.held) > len(self.unsent) else math.inf

    def _start_anew(self, refused: Change) -> None:
        # A change that was sent once and refused was never applied, nor was any after it.
        unapplied_seq = refused.seq if refused.sends == 1 else math.inf
        doubtful = {i: change for i, change in self.held.items() if 0 < change.seq < unapplied_seq}
        error = Refused(
            "the daemon no longer knows this client (its data was replaced, or the client was "
            f"away for too long), so {sum(change.samples for change in doubtful.values()):,} "
            "samples are unconfirmed: they were sent, and may or may not have been counted",
            "unconfirmed",
        )
        for message_id in doubtful:
            self._finish(message_id, None, error)
        for message_id in list(self.held):
            change = self._release(message_id)
            change.seq = change.sends = 0
            self.hold({next(self.ids): change})  # a new id, so that stale replies miss it
        self._forget_producer()

    def _forget_producer(self) -> None:
        self.producer, self.last_seq = None, 0
        self.rewind()
