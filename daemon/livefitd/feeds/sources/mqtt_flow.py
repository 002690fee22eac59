"""What a subscriber must work out for itself, since MQTT does not tell it. No sockets here."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import product

from livefitd.feeds.sources.pace import Pace

_USUAL_WINDOW = 20
"""How many unacknowledged messages most brokers allow, unless they heed MQTT 5's request."""
_PROMPT_SECONDS = 0.05
"""A message that follows an acknowledgement this soon was probably waiting for it."""
_LATE_SECONDS = 2.0
"""A message that may have waited so long has no known time. A commit takes at most half."""
_MOST_LEVELS = 8
"""Each level of a topic that may be a wildcard doubles the number of its filters."""
_SPARE_REMEMBERED = 5000
"""Room for a batch of messages that has been read, but is not yet pending."""


class Acknowledger:
    """Acknowledges messages after their commit, which it hurries only for the broker's sake."""

    def __init__(self, ack: Callable[[int, int], object], pace: Pace) -> None:
        self._ack, self._pace = ack, pace
        self._pending: list[tuple[int, int]] = []
        self._acknowledged_at, self._waiting_since = -math.inf, math.inf
        self.most = 0
        """The most that were ever pending, so the broker allows at least as many."""

    @property
    def waited(self) -> float:
        """For how long the oldest message has been pending."""
        return time.monotonic() - self._waiting_since

    def add(self, messages: Sequence[tuple[int, int]]) -> None:
        """Take the ids and QoS of messages that have just been sent to the daemon."""
        if not messages:
            return
        self._pending += messages
        self._waiting_since = min(self._waiting_since, now := time.monotonic())
        self.most = max(self.most, len(self._pending))
        # At half of the window, the other half can arrive during the commit.
        is_filling = len(self._pending) >= max(self.most, _USUAL_WINDOW) // 2
        is_narrow = self.most < _USUAL_WINDOW // 2 and now < self._acknowledged_at + _PROMPT_SECONDS
        if is_filling or is_narrow:
            self._pace.hurry()

    def poll(self, *, hurry: bool = False) -> bool:
        """Returns whether all are acknowledged."""
        if hurry and self._pending:
            self._pace.hurry()
        if self._pace.poll():
            self._acknowledge()
        return not self._pending

    def settle(self) -> None:
        self._pace.settle()
        self._acknowledge()

    def forget(self) -> None:
        self._pending, self._waiting_since = [], math.inf

    def _acknowledge(self) -> None:
        pending = self._pending
        self.forget()
        for message in pending:
            self._ack(*message)
            self._acknowledged_at = time.monotonic()


class Lateness:
    """Whether arriving messages may have waited at the broker, which does not date them.

    They may have if the session was resumed, if this process stood still, or if the broker was
    left waiting for acknowledgements. What waited then comes in rounds: everything is acknowledged,
    and the broker answers a fence after it has sent a window's worth. The first round that is
    empty, or smaller than an earlier one, is the last.
    """

    def __init__(self, ask_for_fence: Callable[[], None]) -> None:
        self._ask_for_fence = ask_for_fence
        self._read_at = self._heard_at = time.monotonic()
        self.restart(False)

    def restart(self, is_behind: bool) -> None:
        self._is_behind, self._awaits_fence = is_behind, False
        self._in_round = self._largest_round = 0

    def note_reading(self) -> None:
        if (now := time.monotonic()) > self._read_at + _LATE_SECONDS and not self._is_behind:
            self.restart(True)
        self._read_at = now

    def note_message(self) -> bool:
        """Returns whether it is late."""
        self._heard_at = self._read_at
        self._in_round += 1
        return self._is_behind

    def note_fence(self) -> None:
        if self._awaits_fence:
            self._is_behind = self._in_round >= max(self._largest_round, 1)
            self._largest_round = max(self._largest_round, self._in_round)
            self._awaits_fence = False

    def turn(self, acks: Acknowledger) -> None:
        """Acknowledges what is due, and starts the next round."""
        if self._awaits_fence:  # an acknowledgement now would make this round larger than a window
            return
        was_held = min(acks.waited, time.monotonic() - self._heard_at) > _LATE_SECONDS
        if not acks.poll(hurry=self._is_behind):
            return
        if was_held and not self._is_behind:
            self.restart(True)
        if self._is_behind:
            self._in_round, self._awaits_fence = 0, True
            self._ask_for_fence()


class Copies:
    """Tells the messages that come a second time."""

    def __init__(self) -> None:
        self._recent: OrderedDict[int, int] = OrderedDict()
        self._last: tuple[str, bytes] | None = None
        self._brought_by: set[int | None] = set()

    def is_repeat(self, mid: int, is_marked: bool, topic: str, payload: bytes, most: int) -> bool:
        """Whether a reconnection brought this message again. `most` is `Acknowledger.most`."""
        content, known = hash((topic, payload)), self._recent.pop(mid, None)
        self._recent[mid] = content
        if len(self._recent) > 2 * max(most, _USUAL_WINDOW) + _SPARE_REMEMBERED:
            self._recent.popitem(last=False)
        return is_marked and known == content

    def is_twin(self, topic: str, payload: bytes, subscriptions: Sequence[int | None]) -> bool:
        """Whether this is the message just before, brought again by another subscription."""
        if self._last == (topic, payload) and self._brought_by.isdisjoint(subscriptions):
            self._brought_by.update(subscriptions)
            return True
        self._last, self._brought_by = (topic, payload), set(subscriptions)
        return False


def filters_for(topic: str) -> set[str]:
    """The filters that bring a topic. A session's own cannot be asked for, only ended by name."""
    levels = topic.split("/")
    choices = [(level, "+") if at < _MOST_LEVELS else (level,) for at, level in enumerate(levels)]
    whole = list(product(*choices))
    starts = {(*each[:length], "#") for each in whole for length in range(len(levels) + 1)}
    return set(map("/".join, [*whole, *starts]))
