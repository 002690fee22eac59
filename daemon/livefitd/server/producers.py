"""The producers whose numbered changes the daemon applies exactly once."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from livefit.errors import BadRequest, Refused
from livefit.values import limits
from livefit.values.options import Message
from livefitd.storage.commit import PRODUCER, Record, Records


@dataclass(slots=True)
class Producer:
    owner: str
    """The key that it was issued to."""
    seq: int = 0
    used: int = 0
    """The number of its latest change, which orders producers for eviction."""
    outcomes: dict[int, Message] = field(default_factory=dict)
    """The replies that it may not have received."""


class Producers:
    def __init__(self) -> None:
        self._by_id: dict[bytes, Producer] = {}
        self._changed: set[bytes] = set()

    def __len__(self) -> int:
        return len(self._by_id)

    def issue(self, owner: str, number: int) -> bytes:
        """Ids are random, so none is reused even after the store is replaced."""
        while len(self._by_id) >= limits.PRODUCERS:
            self.forget(next(iter(self._by_id)))
        producer_id = secrets.token_bytes(16)
        self._by_id[producer_id] = Producer(owner, used=number)
        self._changed.add(producer_id)
        return producer_id

    def find(self, producer_id: bytes, owner: str) -> Producer | None:
        producer = self._by_id.get(producer_id)
        return producer if producer and producer.owner == owner else None

    def forget(self, producer_id: bytes) -> None:
        del self._by_id[producer_id]
        self._changed.add(producer_id)

    def earlier_outcome(
        self, producer_id: bytes, owner: str, seq: int, confirmed: int
    ) -> Message | None:
        """The reply to a change that was made before, or None if this is the next one."""
        if not 0 <= confirmed < seq:
            raise BadRequest("seq counts from 1, and confirmed must be below it")
        producer = self.find(producer_id, owner)
        # A producer that is ahead of the daemon has met a store restored from a backup.
        if producer is None or confirmed > producer.seq:
            raise Refused(
                "the daemon does not know this producer; say hello again", "unknown_producer"
            )
        if seq > producer.seq + 1:
            raise Refused(f"the next change must have seq {producer.seq + 1}", "out_of_order")
        if seq > producer.seq:
            return None
        return producer.outcomes.get(seq, {"ok": True, "duplicate": True})

    def record(self, producer_id: bytes, confirmed: int, outcome: Message, number: int) -> None:
        producer = self._by_id[producer_id] = self._by_id.pop(producer_id)  # now the newest
        producer.seq, producer.used = producer.seq + 1, number
        outcomes = producer.outcomes
        outcomes[producer.seq] = outcome
        heard = max(confirmed, producer.seq - limits.CHANGES_IN_FLIGHT)
        while (oldest := next(iter(outcomes))) <= heard:
            del outcomes[oldest]
        self._changed.add(producer_id)

    def take_records(self) -> list[Record]:
        changed, self._changed = self._changed, set()
        producers = ((key, self._by_id.get(key)) for key in changed)
        return [Record(PRODUCER, key, each and _to_stored(each)) for key, each in producers]

    def restore(self, source: Records) -> None:
        stored = {record.key: _from_stored(*record.value) for record in source.read(PRODUCER)}
        self._by_id = dict(sorted(stored.items(), key=lambda item: item[1].used))  # type: ignore[arg-type]


def _plain_reply(added: int) -> Message:
    return {"ok": True, "added": added, "skipped": 0}


def _to_stored(producer: Producer) -> list[object]:
    """Every commit repeats a busy producer's replies, so the usual one is only its count."""
    replies = [
        reply["added"] if reply == _plain_reply(reply.get("added", 0)) else reply
        for reply in producer.outcomes.values()
    ]
    return [producer.owner, producer.seq, producer.used, replies]


def _from_stored(owner: str, seq: int, used: int, replies: Sequence[int | Message]) -> Producer:
    whole = (_plain_reply(each) if isinstance(each, int) else each for each in replies)
    return Producer(owner, seq, used, dict(enumerate(whole, seq - len(replies) + 1)))
