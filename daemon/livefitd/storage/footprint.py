"""An estimate of what the streams take in the store, which says when to sweep and to shrink."""

from livefitd.engine.face import Addition
from livefitd.storage.log import cost

_REMOVED_SHARE = 0.25
"""Shrinking may rewrite all that stays, so it waits until it gains this share of the store."""


class Footprint:
    def __init__(self) -> None:
        self.log_bytes = 0
        """What was logged since the last sweep began."""
        self._own: dict[int, int] = {}
        """By slot: its stored state, and the entries for it alone since then."""
        self._own_bytes = 0
        self._shared_bytes = 0
        """The entries for several streams, of which each is taken to have an equal share."""
        self._removed_bytes = 0

    @property
    def much_removed(self) -> bool:
        return self._removed_bytes > _REMOVED_SHARE * (self._own_bytes + self._shared_bytes)

    def log(self, addition: Addition) -> int:
        """Returns its cost."""
        self.log_bytes += (size := cost(addition))
        if len(addition.slots) == 1 and (slot := int(addition.slots[0])) in self._own:
            self.save(slot, self._own[slot] + size)
        else:
            self._shared_bytes += size
        return size

    def rewrite(self, slot: int, size: int) -> None:
        """Note a change other than an add, which leaves a state of this size: 0 after a drop."""
        if slot in self._own:
            share = self._shared_bytes // len(self._own)
            self._shared_bytes -= 0 if size else share
            self._removed_bytes += max(0, self._own[slot] + share - size)
            self.save(slot, size)

    def save(self, slot: int, size: int) -> None:
        self._own_bytes += size - self._own.pop(slot, 0)
        if size:
            self._own[slot] = size

    def begin_sweep(self) -> None:
        if self.much_removed:
            self._removed_bytes = 0
        self.log_bytes = self._shared_bytes = 0
