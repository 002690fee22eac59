"""The changes that one destination has yet to take, in order and bounded."""

from collections.abc import Mapping
from typing import Any

from livefitd.alerts.policy import RANK, Change

MESSAGES = 10
"""With more than these waiting, the later ones become one digest."""
FOLDED_CHANGES = 100_000


class Backlog:
    """Methods that alter it return what to save, with None for what may be forgotten."""

    def __init__(self, saved: Mapping[str, Any]) -> None:
        self._messages = {
            number: [Change(*fields) for fields in saved[str(number)]]
            for number in sorted(map(int, saved))
        }

    @property
    def first(self) -> list[Change]:
        return next(iter(self._messages.values()), [])

    def add(self, changes: list[Change]) -> dict[str, Any]:
        number = max(self._messages, default=0) + 1
        if len(self._messages) >= MESSAGES:
            number -= 1
            changes = _folded(self._messages[number] + changes)
        self._messages[number] = changes
        return {str(number): changes}

    def remove_first(self) -> dict[str, Any]:
        number = next(iter(self._messages))
        del self._messages[number]
        return {str(number): None}


def _folded(changes: list[Change]) -> list[Change]:
    """Each stream's latest change, and its worst, so that no alarm goes unmentioned."""
    worst: dict[str | None, int] = {}
    latest = {change.stream: at for at, change in enumerate(changes)}
    for at, change in enumerate(changes):
        if RANK[change.state] <= RANK[changes[worst.get(change.stream, at)].state]:
            worst[change.stream] = at
    return [changes[at] for at in sorted({*worst.values(), *latest.values()})[-FOLDED_CHANGES:]]
