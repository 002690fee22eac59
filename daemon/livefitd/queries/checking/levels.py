"""Floors and ceilings: whether the readings have reached one, or the forecast soon will."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.results import outlook
from livefit.results.crossing import Crossing
from livefit.results.display import with_unit
from livefit.results.outlook import Side
from livefit.results.prospect import Prospect, level_text
from livefit.values.floats import Floats
from livefitd.engine.spans import Span
from livefitd.queries.checking.findings import (
    CRITICAL,
    NOT_JUDGED,
    OK,
    UNKNOWN,
    WARNING,
    Findings,
    Fleet,
    graded,
)
from livefitd.queries.fit import fit_by_kind
from livefitd.queries.forecast import verdict_columns
from livefitd.stats.choices import Choices
from livefitd.streams.spans import ZonedSpan
from livefitd.trends.projection import HEADINGS

# A reading is still near a level within the largest of these.
_NEAR_SCATTERS = 5
_NEAR_SHARE_OF_LEVEL = 0.05
_NEAR_SHARE_OF_USUAL_GAP = 0.1
_NEAR_STEPS, _MOST_COARSE = 1.5, 0.2  # of a coarse sensor, up to this share of the level
_NEAR_TIME = 1.5  # times the limit
_SETTLED_READINGS, _SETTLED_SHARE = 12, 0.25  # of the time left
_USUAL_SIGMAS, _FAR_SIGMAS = 3.5, 5  # of the stream around its fit: from its median, and the level
_CLEAR_TREND = 0.5  # R² of the whole stream, from which it is no mere wander
_LINE = Choices(errors="classic")
_WATCHED, _FEWEST_STRAYS, _LATEST_STRAY = 12, 4, 3  # readings


class Level(NamedTuple):
    y: Floats
    """For each stream; NaN where it has none."""
    side: Side | None
    is_asked: bool
    """Whether the request named it, in place of a stored one."""


class Approach(NamedTuple):
    findings: Findings
    remaining: Floats
    left: Floats
    """As monitors need it: 0 if reached or overdue, and inf if not heading there."""


@np.errstate(all="ignore")
def approach(fleet: Fleet, made: NDArray[Any], level: Level) -> Approach:
    """`made` are the streams' projections."""
    engine = fleet.registry.engine
    columns = verdict_columns(made, fleet.span, level.y, level.side, fleet.now)
    warn, crit = fleet.limit("warn_within") / 1e9, fleet.limit("crit_within") / 1e9
    is_trend, verdict = engine.family[fleet.slots] == hash(()), columns["state"]
    columns["swings"] = np.zeros(len(verdict), bool)
    if not level.is_asked:
        # A run too short to tell when it gets there may still tell that it is not soon.
        trusted = columns["remaining"] * made["reach"] / np.abs(level.y - made["reading"])
        is_far = (verdict == outlook.UNKNOWN) & (trusted > np.fmax(warn, crit))
        verdict[is_far] = outlook.APPROACHING
        is_soon = (verdict != outlook.REACHED) & (columns["remaining"] < np.fmax(warn, crit))
        columns["swings"] = _is_usual_swing(fleet, made, level, is_soon & is_trend)
        verdict[columns["swings"]] = outlook.RECEDING
    is_reached = (verdict == outlook.REACHED) & (is_trend | (not level.is_asked))
    columns["strays"] = _strays(fleet.newest, level) * ~is_reached
    is_reached |= columns["strays"] > 0
    left = np.select(
        [is_reached, ~is_trend, verdict == outlook.OVERDUE, verdict == outlook.APPROACHING],
        [0.0, np.nan, 0.0, columns["remaining"]],
        np.where(verdict == outlook.RECEDING, np.inf, np.nan),
    )
    # A level in the request is judged by its times alone, so a warning stays a warning.
    on_reaching = np.where(level.is_asked & np.isnan(crit) & ~np.isnan(warn), WARNING, CRITICAL)
    is_blind = (made["n"] == 0) | (~is_trend & level.is_asked)

    def states(left: Floats, is_there: NDArray[Any]) -> NDArray[Any]:
        soon = np.where(is_trend, np.minimum(graded(-left, -warn, -crit), OK), OK)
        cases = [np.isnan(level.y), is_blind, is_there]
        return np.select(cases, [NOT_JUDGED, UNKNOWN, on_reaching], soon)

    gaps = _NEAR_SHARE_OF_LEVEL * level.y, _NEAR_SHARE_OF_USUAL_GAP * (made["usual"] - level.y)
    margin = np.fmax(np.abs(gaps).max(axis=0), _NEAR_SCATTERS * made["scatter"])
    coarseness = np.minimum(_NEAR_STEPS * fleet.steps(), _MOST_COARSE * np.abs(level.y))
    margin = np.fmax(margin, coarseness)
    is_near = is_reached | (np.abs(made["reading"] - level.y) <= margin)
    # Just after a refill, the forecast still has the rate that emptied it.
    run = (made["end"] - made["since"]) / 1e9
    is_young = (made["n"] < _SETTLED_READINGS) & (run < _SETTLED_SHARE * left)
    is_near |= is_young & (left < np.fmax(warn, crit))
    words = _Wording(fleet, columns, level, is_trend.tolist())
    findings = Findings(states(left, is_reached), states(left / _NEAR_TIME, is_near), words)
    is_due = np.isfinite(left) & ~np.isnan(level.y)
    left[np.isnan(level.y)] = np.nan
    return Approach(
        findings, np.where(is_due, np.where(is_reached, 0, columns["remaining"]), np.nan), left
    )


def _is_usual_swing(fleet: Fleet, made: NDArray[Any], level: Level, asked: Any) -> NDArray[Any]:
    """Which of the `asked` only do what they often do, far from the level.

    A forecast carries every run on, so it would raise an alarm at each dip of a wandering sensor.
    """
    sigma, r2 = np.full((2, len(asked)), np.nan)
    places, span = np.flatnonzero(asked), Span(end=fleet.span.end, whole=fleet.span.whole)
    kinds = fit_by_kind(fleet.registry, fleet.slots[places], ZonedSpan(span), _LINE, insist=False)
    for at, plan, (_, results, _) in kinds if len(places) else ():
        if plan.target == "y":
            sigma[places[at]], r2[places[at]] = results["sigma"], results["r2"]
    is_swing: NDArray[Any] = (
        (np.abs(made["reading"] - made["usual"]) < _USUAL_SIGMAS * sigma)
        & (np.abs(made["reading"] - level.y) > _FAR_SIGMAS * sigma)
        & (r2 < _CLEAR_TREND)
    )
    return is_swing


def _strays(newest: Floats, level: Level) -> NDArray[Any]:
    """How many of the newest readings are past a stored level, if they keep going there.

    A forecast takes each brief excursion for a glitch, however many there are.
    """
    if level.is_asked:
        return np.zeros(len(newest), int)
    past = (newest[:, -_WATCHED:] - level.y[:, None]) * (1 if level.side == "ceiling" else -1) >= 0
    count, returns = past.sum(axis=1), (past[:, 1:] & ~past[:, :-1]).sum(axis=1)
    keeps_going = (count >= _FEWEST_STRAYS) & (returns > 1) & past[:, -_LATEST_STRAY:].any(axis=1)
    return np.where(keeps_going, count, 0)


class _Wording:
    def __init__(
        self, fleet: Fleet, columns: dict[str, NDArray[Any]], level: Level, is_trend: list[bool]
    ) -> None:
        self._fleet, self._columns, self._level, self._is_trend = fleet, columns, level, is_trend

    @cached_property
    def _units(self) -> list[str | None]:
        return self._fleet.units()

    @cached_property
    def _rows(self) -> list[tuple[Any, ...]]:
        columns, level = self._columns, self._level
        names = "crossing", "remaining", "reading", "doubted", "silence"
        numbers = (
            np.where(np.isnan(columns[name]), np.array(None), columns[name]) for name in names
        )
        codes = level.y, *(columns[name] for name in ("state", "heading", "strays", "swings"))
        return list(zip(*(each.tolist() for each in (*codes, *numbers)), strict=True))

    def __call__(self, at: int) -> str:
        y, state, heading, strays, swings, when, remaining, reading, doubted, age = self._rows[at]
        if self._level.is_asked and not self._is_trend[at]:
            return "no forecast (not a trend)"
        if strays:
            level = f"its {self._level.side} of {with_unit(level_text(y), self._units[at])}"
            return f"keeps reaching {level}: {strays} of its newest {_WATCHED} readings did"
        verdict: Any = outlook.STATES[state]
        prospect = Prospect(
            y,
            Crossing(when, None, None, verdict, remaining),
            reading=reading,
            heading=HEADINGS[heading] if self._is_trend[at] else None,
            age=age,
            doubted=doubted,
            unit=self._units[at],
            name="" if self._level.is_asked else f"its {self._level.side} of ",
        )
        if swings:
            return f"now {prospect.position}, but within its usual swings"
        if not self._is_trend[at] and verdict != "reached" and reading is not None:
            return f"now {prospect.position}"
        return prospect.words().sentence
