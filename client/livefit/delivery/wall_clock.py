"""Refuses a time with no zone that was read from the local clock, and so is not UTC."""

import time
from collections.abc import Hashable, Mapping
from datetime import datetime
from typing import Any

import numpy as np

from livefit.errors import BadRequest
from livefit.terms.zones import is_local
from livefit.values.floats import Ints
from livefit.values.times import SECOND, time_text, to_time

_MATCH = 120 * SECOND
"""A reading may be this old when it is added. If wider, true history would match by chance."""
_REPLAY_STEP = 3600 * SECOND
_REMEMBERED_STREAMS = 100_000
_LONGEST_DATE = len("2027-01-31")


class WallClock:
    """Judges by the newest time of a call, since a UTC series passes the local hour on its way."""

    def __init__(self) -> None:
        self._approaching: dict[Hashable, tuple[int, int]] = {}
        """For streams whose times lately came near the local clock: the newest, and when."""

    def check(self, given: Any, times: int | Ints, what: str, stream: Any = None) -> None:
        """`times` are the nanoseconds that `given` was read as."""
        if not (time.timezone or time.altzone):
            return
        if isinstance(times, int):
            at, newest = None, times
        elif times.ndim == 1 and times.size:
            newest = int(times[at := int(times.argmax())])
        else:
            return
        now = time.time_ns()
        if abs(newest - now) > 24 * _REPLAY_STEP:  # beyond every zone
            return
        offset = time.localtime().tm_gmtoff * SECOND
        ahead = newest - (now + offset)
        if abs(offset) <= 2 * _MATCH or not -_REPLAY_STEP - _MATCH <= ahead <= _MATCH:
            return
        key = stream if isinstance(stream, str) else None
        if ahead >= -_MATCH and not self._is_replay(key, newest, now) and _is_naive(given, at):
            raise BadRequest(
                f"{what} has no zone, so {time_text(newest)[:19]} could be taken as UTC, but it "
                f"matches the local clock (UTC{time.strftime('%z')}) and would be "
                f"{abs(offset) / SECOND / 3600:g} h off; give it a zone, as datetime.now(UTC), "
                "datetime.now().astimezone() or tz_localize do"
            )
        if len(self._approaching) >= _REMEMBERED_STREAMS:
            self._approaching.clear()
        self._approaching[key] = newest, now

    def _is_replay(self, key: Hashable, newest: int, now: int) -> bool:
        """History that is added call by call runs faster than any clock."""
        if (earlier := self._approaching.get(key)) is None:
            return False
        step, elapsed = newest - earlier[0], now - earlier[1]
        return elapsed < _MATCH and (step == 0 or 2 * elapsed < step <= _REPLAY_STEP)


def check_span(options: Mapping[str, Any]) -> None:
    """`WallClock.check` for `start` and `end`. The daemon says what else is wrong with them."""
    edges = {}
    for name in ("start", "end"):
        if options.get("tz") and is_local(options.get(name)):
            continue
        try:
            edges[to_time(options.get(name))] = name
        except BadRequest:
            continue
    if edges:
        name = edges[max(edges)]
        WallClock().check(options.get(name), max(edges), name)


def _is_naive(given: Any, at: int | None) -> bool:
    """Whether this is a time of day with no zone, and not a number or a plain date."""
    value = given if at is None else getattr(given, "iloc", given)[at]
    if isinstance(value, np.ndarray):
        value = value[()]
    if hasattr(value, "as_py"):  # Arrow cannot turn nanoseconds into a datetime
        if hasattr(value.type, "tz"):
            return value.type.tz is None
        value = value.as_py()
    if isinstance(value, np.datetime64):
        return np.datetime_data(value.dtype)[0] not in "YMWD"
    if isinstance(value, str) and len(value) > _LONGEST_DATE:
        value = datetime.fromisoformat(value)
    return isinstance(value, datetime) and value.tzinfo is None
