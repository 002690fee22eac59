"""Tells an export of this daemon's past from one of a past that a restored backup has lost.

A revision is a change's number, and in its low bits a random tag of the start that made it.
"""

import secrets
from collections.abc import Iterable

_TAG_BITS = 16
_REMEMBERED_STARTS = 256


def number_of(revision: int) -> int:
    return revision >> _TAG_BITS


class Lineage:
    def __init__(self, earlier: Iterable[tuple[int, int]] = (), number: int = 0) -> None:
        self.starts = [*earlier, (secrets.randbits(_TAG_BITS), number)][-_REMEMBERED_STARTS:]
        """Each start's tag, and the number of the last change that was stored before it."""

    def revision(self, number: int) -> int:
        return number << _TAG_BITS | self.starts[-1][0]

    def includes(self, revision: int) -> bool:
        """What lies before the starts that are remembered is taken on trust."""
        number, tag = divmod(revision, 1 << _TAG_BITS)
        ends = [*(stored for _, stored in self.starts[1:]), number]
        spans = zip(self.starts, ends, strict=True)
        return number <= self.starts[0][1] or any(
            t == tag and number <= end for (t, _), end in spans
        )
