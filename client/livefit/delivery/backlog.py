"""The samples that the daemon had no memory for, which wait apart so that others can go on."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from livefit.delivery.callers import Owners
from livefit.delivery.change import Change, Shipment, adds, partial_pieces
from livefit.delivery.groups import Groups, copied
from livefit.terms.zones import to_time_in
from livefit.values.batch import Batch
from livefit.values.names import matcher
from livefit.values.options import Message
from livefit.values.times import EARLIEST, LATEST

_RESEND_SECONDS = 1.0
_RESENT_BYTES_PER_SECOND = 16 << 20


class _Part(NamedTuple):
    since: int
    batch: Batch
    owners: Owners


class Backlog(NamedTuple):
    """A value: each step makes a new one, so that an interrupted step changes nothing."""

    parts: tuple[_Part, ...] = ()
    size_bytes: int = 0
    cause: str = ""
    """In the daemon's words."""

    @property
    def samples(self) -> int:
        return sum(len(part.batch.y) for part in self.parts)

    @property
    def pause_seconds(self) -> float:
        """How long to wait before offering it again. A large one must not keep the daemon busy."""
        return max(_RESEND_SECONDS, self.size_bytes / _RESENT_BYTES_PER_SECOND)

    def after(self, change: Change, reply: Message) -> "Backlog":
        """With what this change left over, and without what it dropped or deleted."""
        if "no_room" in reply and (rows := change.without_room(reply)).any():
            batch, shipment = change.batch().take(rows), change.shipment
            names, sole = set(batch.streams), len(shipment.owners) == 1
            owners = {who: names if sole else names & own for who, own in shipment.owners.items()}
            part = _Part(shipment.waiting_since or change.order, batch, owners)
            size_bytes = self.size_bytes + batch.size_bytes
            return Backlog((*self.parts, part), size_bytes, reply["no_room"]["message"])
        request = change.request
        if self.parts and "dropped" in reply:
            return self._without(matcher(request["pattern"]), EARLIEST, LATEST + 1)
        if self.parts and "deleted" in reply:
            zone, start, end = reply.get("tz", "UTC"), request.get("start"), request.get("end")
            first = EARLIEST if start is None else to_time_in(zone, start)
            stop = LATEST + 1 if end in (None, "latest") else to_time_in(zone, end)
            return self._without(request["stream"].__eq__, first, stop)
        return self

    def concerns(self, query: Message) -> bool:
        """Whether the answer to a query would lack some of these samples."""
        if query["op"] == "streams":  # which shows what to drop
            return False
        named = (query.get(field) for field in ("stream", "pattern", "x", "y"))
        patterns = [each for some in named for each in (some if type(some) is list else [some])]
        return any(
            any(map(matcher(pattern), set(part.batch.streams)))
            for pattern in patterns
            if isinstance(pattern, str)
            for part in self.parts
        )

    def to_changes(self, ids: Iterator[int]) -> dict[int, Change]:
        """As few changes as can hold it, oldest samples first."""
        groups, parts = Groups(), sorted(self.parts, key=lambda part: part.since)
        owners: Owners = defaultdict(set)
        for part in parts:
            groups[part.batch.inputs].append(copied(part.batch))
            for caller, streams in part.owners.items():
                if streams:
                    owners[caller] |= streams
        shipment = Shipment(owners, waiting_since=parts[0].since)
        return adds(partial_pieces(groups.batches()), shipment, ids)

    def _without(self, matches: Callable[[str], object], first: int, stop: int) -> "Backlog":
        parts = []
        for part in self.parts:
            batch = part.batch
            gone = np.array([bool(matches(name)) for name in batch.streams])
            gone = gone if batch.name_index is None else gone[batch.name_index]
            times = batch.flat_times().clip(EARLIEST)  # a missing time goes with its stream
            if (kept := ~(gone & (first <= times) & (times < stop))).any():
                parts.append(part._replace(batch=batch.take(kept)))
        return Backlog(tuple(parts), sum(part.batch.size_bytes for part in parts), self.cause)
