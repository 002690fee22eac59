"""Which changes of state are told, and when. There are no sockets or clocks here.

- A warning or a critical state that is worse than the one last told is told at once.
- A better state is told at once if it would also hold under tighter limits, and otherwise once it
  has lasted the hold time. After repeated relapses, every recovery needs the hold, and each held
  recovery lengthens the next hold.
- `unknown` is told on the very first look, and later only once it has lasted the hold time.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from livefit import Table

STATES = CRITICAL, WARNING, UNKNOWN, OK = "critical", "warning", "unknown", "ok"
RANK = {state: rank for rank, state in enumerate(STATES)}

GRACE_SECONDS = 15
"""How long the daemon or a stream may be gone untold: enough to restart it, or feed it afresh."""
HOLD_SECONDS, HOLD_READINGS = 1800, 6
"""The longer counts: between two readings of a slow sensor, time alone shows nothing."""
HOLD_GROWTH, HOVER_HOLDS = 4, 100
"""Each held recovery makes the hold so many times longer, for so many holds."""
RELAPSE_SECONDS = 3600
"""An alarm that returns this soon after its recovery is a relapse."""
RELAPSES, RELAPSES_KEPT_SECONDS = 2, 6 * 3600
"""So many within that time show that a stream swings by more than `nearly` allows for."""

_DAEMON = "*"  # no stream has this name
_GONE = "gone"
_ALARMS = CRITICAL, WARNING
# The states whose clocks a look keeps running. A short run of `unknown` does not delay a recovery.
_COUNTS_TOWARDS = {
    CRITICAL: (),
    WARNING: (WARNING,),
    UNKNOWN: (WARNING, UNKNOWN, OK),
    OK: (WARNING, OK),
    _GONE: (_GONE,),
}


class Change(NamedTuple):
    stream: str | None
    """None for the daemon itself."""
    state: str
    reason: str
    previous: str | None
    time: float
    value: float | None = None
    unit: str | None = None
    remaining: float | None = None


class Standing(NamedTuple):
    """What is remembered of a stream. One that has long been ok needs none."""

    told: str = OK
    since: Mapping[str, float] = {}
    """When each state that might be told next began."""
    recovered: float | None = None
    """When an alarm eased, unless it has since come back."""
    relapses: tuple[float, ...] = ()
    is_away: bool = False
    """For the daemon, which of its two critical states was told."""
    hovers: tuple[float, ...] = ()
    """When each held recovery is forgotten."""

    @classmethod
    def load(cls, *fields: Any) -> "Standing":
        standing = cls(*fields)
        return standing._replace(  # JSON made them lists
            relapses=tuple(standing.relapses), hovers=tuple(standing.hovers)
        )

    def aged(self, now: float) -> "Standing":
        standing = self
        if self.hovers and now > self.hovers[0]:
            standing = standing._replace(hovers=self.hovers[1:])
        if self.recovered is not None and now - self.recovered > RELAPSE_SECONDS:
            standing = standing._replace(recovered=None)
        if self.relapses and now - self.relapses[0] > RELAPSES_KEPT_SECONDS:
            standing = standing._replace(relapses=self.relapses[1:])
        return standing

    def after_telling(self, state: str, now: float) -> "Standing":
        recovered, relapses = self.recovered, self.relapses
        if self.told in _ALARMS and RANK[state] > RANK[self.told]:
            recovered = now
        elif state in _ALARMS and recovered is not None:
            recovered, relapses = None, (*relapses, now)[-RELAPSES:]
        return Standing(state, {}, recovered, relapses, hovers=self.hovers)

    def waiting(self, state: str, now: float) -> "Standing":
        since = {each: min(now, self.since.get(each, now)) for each in _COUNTS_TOWARDS[state]}
        return self._replace(since=since)


_BLANK = Standing()


class Policy:
    def __init__(self, hold_seconds: float | None, saved: Mapping[str, Any]) -> None:
        """With no hold, each stream has one that suits it. `saved` is from `take_unsaved`."""
        self._hold_seconds = hold_seconds
        self._has_looked = "" in saved
        self._standings = {name: Standing.load(*fields) for name, fields in saved.items() if name}
        self._unsaved: dict[str, Any] = {}
        self._silent_since: float | None = None

    def take_unsaved(self) -> dict[str, Any]:
        """What has changed since the last call, with None for what may be forgotten."""
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def streams(self, table: Table, now: float) -> list[Change]:
        """For a reply to `check`."""
        names, states, nearly = (table[name].tolist() for name in ("stream", "state", "nearly"))
        standings, told = self._standings, {}
        for at, (name, state) in enumerate(zip(names, states, strict=True)):
            if state != OK or name in standings:
                previous = standings.get(name, _BLANK).told
                if self._tells(name, state, nearly[at], now, table["spacing"][at]):
                    told[at] = previous if self._has_looked else None
        rows = table.take(list(told))
        changes = [
            Change(
                *(row["stream"], row["state"], row["reason"], previous, now),
                *(row["value"], row["unit"], row["remaining"]),
            )
            for row, previous in zip(rows, told.values(), strict=True)
        ]
        if not self._has_looked:
            self._has_looked = self._unsaved[""] = True
        return changes + self._dropped(standings.keys() - names - {_DAEMON}, now)

    def daemon_answers(self, status: Mapping[str, Any], now: float) -> list[Change]:
        self._silent_since, before = None, self._standings.get(_DAEMON, _BLANK)
        state = CRITICAL if status["problem"] else WARNING if status["warning"] else OK
        is_back_unwell = before.is_away and state == CRITICAL
        if not self._tells(_DAEMON, state, state, now) and not is_back_unwell:
            return []
        self._keep(_DAEMON, self._standings[_DAEMON]._replace(is_away=False))
        reason = f"it is unhealthy: {status['problem']}" if status["problem"] else status["warning"]
        reason = ("it answers again; " if before.is_away else "") + (reason or "it is healthy")
        return [Change(None, state, reason, before.told, now)]

    def daemon_fails(self, cause: str, asked: float, now: float) -> list[Change]:
        """For a request that was sent at the time `asked`."""
        self._silent_since = asked if self._silent_since is None else min(asked, self._silent_since)
        if now - self._silent_since < GRACE_SECONDS:
            return []
        before = self._standings.get(_DAEMON, _BLANK)
        self._tells(_DAEMON, CRITICAL, CRITICAL, now)
        self._keep(_DAEMON, self._standings[_DAEMON]._replace(is_away=True))
        reason = f"it is away, so no stream is watched: {cause}"
        return [] if before.is_away else [Change(None, CRITICAL, reason, before.told, now)]

    def _tells(self, name: str, state: str, nearly: str, now: float, spacing: float = 0) -> bool:
        standing = self._standings.get(name, _BLANK).aged(now)
        if state == standing.told:
            if standing.since and len(standing.relapses) >= RELAPSES:  # it still swings, untold
                standing = standing._replace(relapses=(now,) * RELAPSES)
            self._keep(name, standing._replace(since={}) if standing.since else standing)
            return False
        standing = standing.waiting(state, now)
        if state == UNKNOWN:
            is_due = not self._has_looked
        elif RANK[state] < RANK[standing.told]:
            is_due = True
        else:
            is_due = nearly == state and len(standing.relapses) < RELAPSES
        hold = self._hold_seconds or max(HOLD_SECONDS, HOLD_READINGS * spacing)
        if not is_due and state != UNKNOWN:
            hold *= HOLD_GROWTH ** len(standing.hovers)
        if not is_due and now - standing.since[state] >= hold:
            hovers = (now + HOVER_HOLDS * hold,) * (standing.told in _ALARMS and state != UNKNOWN)
            is_due, standing = True, standing._replace(hovers=standing.hovers + hovers)
        self._keep(name, standing.after_telling(state, now) if is_due else standing)
        return is_due

    def _dropped(self, names: set[str], now: float) -> list[Change]:
        """An alarm ends neither in silence nor in `ok`: its stream may have expired."""
        changes = []
        for name in sorted(names):
            standing = self._standings[name].waiting(_GONE, now)
            if now - standing.since[_GONE] >= GRACE_SECONDS:
                if standing.told in _ALARMS:
                    reason = "the stream was dropped, and is no longer watched"
                    changes.append(Change(name, UNKNOWN, reason, standing.told, now))
                standing = _BLANK
            self._keep(name, standing)
        return changes

    def _keep(self, name: str, standing: Standing) -> None:
        if standing == self._standings.get(name, _BLANK):
            return
        if standing == _BLANK:
            del self._standings[name]
            self._unsaved[name] = None
        else:
            self._standings[name] = self._unsaved[name] = standing
