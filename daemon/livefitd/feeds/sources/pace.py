"""How a live source keeps in step with the daemon, without asking for a commit at each arrival."""

from collections.abc import Callable
from typing import NamedTuple


class Pace(NamedTuple):
    poll: Callable[[], bool]
    """Whether all that was yielded is on disk. Call it at every turn: it may raise, or wait."""
    hurry: Callable[[], object]
    """Commit now, and wait only a moment for it."""
    settle: Callable[[], None]
    """Commit now, and wait for it."""


UNPACED = Pace(lambda: True, lambda: None, lambda: None)
"""For a dry run."""
