"""Changes as a message for people, in plain text."""

import re
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from livefit.results.display import moment_text, printable
from livefitd.alerts.policy import RANK, STATES, Change

_VERBS = {
    "critical": "is critical",
    "warning": "has a warning",
    "unknown": "cannot be judged",
    "ok": "is ok",
}
_LATE_SECONDS = 60
_CLOSING_BYTES = 60  # room for a digest's last line
# Services put a title in headers, and few escape it, so it holds only a name that is harmless.
_FIT_FOR_TITLE = re.compile(r"[\w./ -]{1,60}")


class Message(NamedTuple):
    title: str
    body: str
    state: str
    """The worst that it tells of."""


def compose(changes: list[Change], now: float, room_bytes: int) -> Message:
    """One message. A digest has the worst first, and each stream's changes in their order."""
    ranks: dict[str | None, int] = {}
    for change in changes:
        ranks[change.stream] = min(RANK[change.state], ranks.get(change.stream, len(STATES)))
    changes = sorted(changes, key=lambda each: (each.stream is not None, ranks[each.stream]))
    lines, state = [_line(change, now) for change in changes], STATES[min(ranks.values())]
    if len(changes) == 1:
        name = _subject(changes[0])
        title = f"{name if _FIT_FOR_TITLE.fullmatch(name) else 'a stream'} {_VERBS[state]}"
        return Message(f"livefit: {title}", lines[0], state)
    if _fitting(lines, room_bytes) < len(lines):
        lines = _abridged(changes, lines, room_bytes - _CLOSING_BYTES)
    counts = Counter(change.state for change in changes)
    title = ", ".join(f"{counts[each]:,} {each}" for each in STATES if counts[each])
    return Message(f"livefit: {title}", "\n".join(lines), state)


def _abridged(changes: list[Change], lines: list[str], room_bytes: int) -> list[str]:
    """Reasons for the first, and then as many names as fit."""
    whole = _fitting(lines, room_bytes // 2)
    lines = lines[:whole] + [f"{_subject(each)} {_VERBS[each.state]}" for each in changes[whole:]]
    lines = lines[: _fitting(lines, room_bytes)]
    rest = len(changes) - len(lines)
    return [*lines, (f"and {rest:,} more; " if rest else "") + "see livefit check"]


def _fitting(lines: list[str], room_bytes: int) -> int:
    return sum(size <= room_bytes for size in accumulate(len(each.encode()) + 1 for each in lines))


def _subject(change: Change) -> str:
    return "the daemon" if change.stream is None else printable(change.stream)


def _line(change: Change, now: float) -> str:
    late = f" (as of {moment_text(change.time)})" if now - change.time > _LATE_SECONDS else ""
    return f"{_subject(change)} {_VERBS[change.state]}: {printable(change.reason)}{late}"
