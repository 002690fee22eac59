"""What became of the changes that nobody waited for: counts, and refusals yet to be raised."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from livefit.delivery.callers import Caller, has_ended
from livefit.delivery.change import Change, Shipment
from livefit.errors import Denied, Error, Refused, from_wire, shown
from livefit.values.options import Message


@dataclass(frozen=True)
class Receipt:
    """What the daemon did with the samples confirmed since the previous `flush`."""

    added: int = 0
    skipped: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    """The skipped samples, by reason."""
    repeated: int = 0
    """Samples that an earlier attempt under the same `once` key had delivered."""


class Refusal(NamedTuple):
    caller: Caller
    error: Error
    shipment: Shipment
    others: int = 0
    """How many more refusals the caller has had since."""

    def to_error(self) -> Error:
        message = str(self.error)
        if self.others and not isinstance(self.error, Denied):
            message += f" (and {self.others:,} more refusals)"
        if stored := self.shipment.stored:
            message += f"; of the other samples sent with them, {stored:,} were stored"
        elif self.shipment.waiting_since:
            message += "; they had waited for memory, and others added with them may be stored"
        return type(self.error)(message, self.error.code)


class Ledger(NamedTuple):
    """A value: each step makes a new one, so that an interrupted step changes nothing."""

    receipt: Receipt = Receipt()
    refusals: tuple[Refusal, ...] = ()
    """The first for each caller."""

    def after(self, reply: Message, refusals: list[Refusal]) -> "Ledger":
        old = self.receipt
        reasons = dict(old.reasons)
        for reason, skips in reply.get("skips", {}).items():
            reasons[reason] = reasons.get(reason, 0) + skips["count"]
        added, repeated = reply.get("added", 0), reply.get("repeated", 0)
        receipt = Receipt(
            old.added + added, sum(reasons.values()), reasons, old.repeated + repeated
        )
        if not refusals:
            return Ledger(receipt, self.refusals)
        by_caller: dict[Caller, list[Refusal]] = {}
        for refusal in (*self.refusals, *refusals):
            caller = None if has_ended(refusal.caller) else refusal.caller
            by_caller.setdefault(caller, []).append(refusal._replace(caller=caller))
        return Ledger(receipt, tuple(map(_joined, by_caller.values())))

    def take_refusal(self, callers: Iterable[Caller]) -> tuple["Ledger", Error | None]:
        """The rest of the ledger, and one error for all the refusals of these callers."""
        chosen = set(callers)
        taken = [each for each in self.refusals if each.caller in chosen]
        rest = tuple(each for each in self.refusals if each.caller not in chosen)
        return Ledger(self.receipt, rest), _joined(taken).to_error() if taken else None


def _joined(refusals: list[Refusal]) -> Refusal:
    return refusals[0]._replace(others=sum(each.others + 1 for each in refusals) - 1)


def refusals_of(change: Change, reply: Message, error: Error | None) -> list[Refusal]:
    """What a change's outcome holds against each of the callers whose samples it carried."""
    errors = [error] if error else list(map(from_wire, reply.get("refused", ())))
    shipment = change.shipment
    if not errors or len(shipment.owners) <= 1:
        return [Refusal(next(iter(shipment.owners), None), each, shipment) for each in errors]
    refusals, streams = [], set(change.streams())
    for each in errors:
        named = {name for name in streams if f" for {shown(name)}" in str(each)}
        callers = _owners_of(named or streams, shipment.owners) or [None]
        refusals += [Refusal(caller, each, shipment) for caller in callers]
    # The daemon names only the first few streams, and the others could be anybody's.
    total = re.search(r"\(one of ([\d,]+) such streams\)", str(errors[0]))
    if total and int(total[1].replace(",", "")) > len(errors):
        doubt = Refused(f"{errors[0]}; this caller's streams may be among them", errors[0].code)
        untold = set(_owners_of(streams, shipment.owners)) - {each.caller for each in refusals}
        refusals += [Refusal(caller, doubt, shipment) for caller in untold]
    return refusals


def _owners_of(streams: set[str], owners: Mapping[Caller, set[str]]) -> list[Caller]:
    return [caller for caller, own in owners.items() if not own.isdisjoint(streams)]
