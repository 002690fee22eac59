"""A request that alters the daemon's data, and what becomes of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from livefit.delivery.callers import Owners
from livefit.errors import Error
from livefit.values.batch import Batch
from livefit.values.names import SEPARATOR
from livefit.values.options import Message

PARTIAL: Message = {"partial": True}


@dataclass(slots=True)
class Shipment:
    """The changes that were made together, such as the pieces of one large add."""

    owners: Owners = field(default_factory=dict)
    stored: int = 0
    """How many of their samples the daemon has added so far."""
    waiting_since: int = 0
    """For samples that found no room before: the `order` of their first change."""


@dataclass(slots=True)
class Change:
    """Held until its `reply` or `error` is known."""

    request: Message
    size_bytes: int
    samples: int
    awaited: bool
    """Whether a caller waits for this change, and so hears of its refusal directly."""
    order: int
    shipment: Shipment
    withdrawn: bool = False
    """It was sent, and its caller has given up, so it is not sent again."""
    early_reply: Message | None = None
    """Replies take effect in the order of their changes, and wait here until then."""
    reply: Message | None = None
    error: Error | None = None

    @property
    def done(self) -> bool:
        return self.reply is not None or self.error is not None

    def streams(self) -> list[str]:
        names = self.request.get("stream", "")
        return (names.decode() if isinstance(names, bytes) else names).split(SEPARATOR)

    def batch(self) -> Batch:
        """The samples of an add: the reverse of `Batch.to_request`."""
        request = self.request
        x, time = request.get("x") or {}, request["time_ns"]
        return Batch(
            self.streams(),
            np.frombuffer(request["index"], np.int32) if "index" in request else None,
            tuple(x),
            [np.frombuffer(column) for column in x.values()],
            np.frombuffer(request["y"]),
            np.frombuffer(request["weight"]) if "weight" in request else None,
            time if isinstance(time, int) else np.frombuffer(time, np.int64),
        )

    def without_room(self, reply: Message) -> NDArray[np.bool_]:
        """Which samples a reply with `no_room` left out."""
        bits = np.frombuffer(reply["no_room"]["rows"], np.uint8)
        return np.unpackbits(bits, count=self.samples).astype(bool)


def adds(
    batches: Iterable[tuple[Batch, Message]], shipment: Shipment, ids: Iterator[int]
) -> dict[int, Change]:
    """A change for each batch, with its further fields, by message id."""
    changes = {}
    for batch, fields in batches:
        request, order = batch.to_request() | fields, next(ids)
        changes[order] = Change(request, batch.size_bytes, len(batch.y), False, order, shipment)
    return changes


def partial_pieces(batches: Iterable[Batch]) -> Iterator[tuple[Batch, Message]]:
    return ((piece, PARTIAL) for batch in batches for piece in batch.pieces())
