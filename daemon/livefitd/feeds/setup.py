"""Stores a feed's settings for each stream that it feeds, before the stream's first sample."""

import json
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from livefit import Client, Denied, Refused, Timeout
from livefit.calls import Cursor
from livefit.errors import shown
from livefit.terms.grammar import Term, read_terms, uses_time
from livefitd.engine.settings import Settings
from livefitd.feeds.feeder import Feeder
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import FeedError
from livefitd.feeds.samples import Samples
from livefitd.feeds.tally import Tally
from livefitd.feeds.values.numbers import shows_decimal_comma
from livefitd.stats.rules import TIME, ColumnRule
from livefitd.streams.settings import parse_settings
from livefitd.streams.stream_limits import NO_LIMITS, with_baseline_in

log = logging.getLogger("livefitd.feeds")

Given = dict[str, Any]
"""Settings as `Client.configure` takes them."""


class Setup:
    """`given` are the flags that are only settings. --tz, --missing and --valid imply more."""

    def __init__(self, mapping: Mapping, given: Given) -> None:
        self.mapping, self.given = mapping, given
        self._zone = mapping.tz
        # Checked here, since settings that no sample can meet would outlast the failed feed.
        terms = _terms(mapping, given)
        self._counts_days = any("weekend" in term.code for term in terms)
        self.is_empty = not (given or self._zone or mapping.missing or mapping.valid)

    def required(self) -> Given:
        """What the feed must not go on without."""
        return self.given | ({"tz": self._zone} if self._zone and self._counts_days else {})

    def implied(self, samples: Samples, y: str, present: Given) -> Given:
        """Joined with the `present` settings, of which one source may not know all."""
        mapping, settings = self.mapping, Given()
        # A file in UTC says nothing against the zone that a stream was given.
        if self._zone and present.get("tz", "UTC") == "UTC":
            settings["tz"] = self._zone
        columns = mapping.inputs | {"y": y}
        rules = {
            name: _as_stored(mapping.rules[column], samples.rows.cells[column].dtype)
            for name, column in columns.items()
        }
        rules.setdefault(TIME, _as_stored(mapping.time_rule, pl.Float64()))
        if any(rule.markers for rule in rules.values()):
            settings["missing"] = _joined_markers(rules, list(columns), present.get("missing"))
        ranges = {
            name: [v if math.isfinite(v) else None for v in r[1:]] for name, r in rules.items()
        }
        if ranges := {name: ends for name, ends in ranges.items() if ends != [None, None]}:
            settings["valid"] = (present.get("valid") or {}) | ranges
        return settings


def _terms(mapping: Mapping, given: Given) -> Sequence[Term]:
    return read_terms(parse_settings(given).get("terms") or (), tuple(mapping.inputs))


def has_time_term(mapping: Mapping, given: Given) -> bool:
    return any(uses_time(term.code) for term in _terms(mapping, given))


def _as_stored(rule: ColumnRule, kind: pl.DataType) -> ColumnRule:
    """A stream knows only numbers, and must pass whatever the feed has passed."""
    markers = []
    for text in map(str, rule.markers):
        with suppress(ValueError):
            markers.append(float(text.replace(",", ".") if shows_decimal_comma(text) else text))
    low, high = pl.Series([rule.low, rule.high]).cast(kind if kind.is_float() else pl.Float64)
    finite = tuple(each for each in markers if math.isfinite(each))
    return ColumnRule(finite, min(low, rule.low), max(high, rule.high))


def _joined_markers(rules: dict[str, ColumnRule], columns: list[str], present: Any) -> Any:
    old = present if isinstance(present, dict) else dict.fromkeys(columns, present or [])
    new = {name: list(dict.fromkeys([*old.get(name, ()), *r.markers])) for name, r in rules.items()}
    joined = {name: markers for name, markers in (old | new).items() if markers}
    return joined["y"] if joined == dict.fromkeys(columns, joined.get("y")) else joined


def settings_text(settings: Given) -> str:
    return "; ".join(f"{k} {json.dumps(v, ensure_ascii=False)}" for k, v in settings.items())


def _changes(wanted: Given, present: Given) -> Given:
    defaults = Settings()._asdict() | NO_LIMITS._asdict()
    old = parse_settings({name: present[name] for name in wanted})
    return {
        name: wanted[name]
        for name, new in with_baseline_in(present["tz"], parse_settings(wanted)).items()
        if (defaults[name] if new is None else new)
        != (defaults[name] if old[name] is None else old[name])
    }


class SettingFeeder(Feeder):
    """Settings that a stream has already are not stored again, and so need no admin's key."""

    def __init__(self, client: Client, setup: Setup, tally: Tally, stop: Event) -> None:
        super().__init__(client, setup.mapping, tally)
        self._setup, self._stop = setup, stop
        self._seen: set[str] = set()
        self._is_denied = False

    def send(
        self,
        samples: Samples,
        done: dict[str, int] | None = None,
        cursor: Callable[[str, int], Cursor] | None = None,
        witness: Tally | None = None,
    ) -> None:
        self.set_up(samples)
        super().send(samples, done, cursor, witness)

    def set_up(self, samples: Samples) -> None:
        """A live feed outlasts an outage, until it is stopped."""
        warned = False
        while not self._setup.is_empty:
            try:
                return self._store_for_new_streams(samples)
            except Timeout as error:
                if not self.tally.live or self._stop.is_set():
                    raise
                if not warned:
                    log.warning("still trying: %s", error)
                warned = True
        return None

    def _store_for_new_streams(self, samples: Samples) -> None:
        for y, streams, faults in samples.outputs:
            if self._seen.issuperset(streams):
                continue
            keys = samples.names.places(len(samples.rows.lines))
            fed = np.flatnonzero(np.bincount(keys if faults is None else keys[faults == 0]))
            if not (names := sorted({streams[key] for key in fed.tolist()} - self._seen)):
                continue
            alike: dict[str, tuple[Given, list[str]]] = {}
            for name, present in zip(names, self.client.settings_of(names), strict=True):
                alike.setdefault(repr(present), (present, []))[1].append(name)
            required = self._setup.required()
            for present, group in alike.values():
                implied = self._setup.implied(samples, y, present)
                implied = {k: v for k, v in implied.items() if k not in required}
                self._store(group, _changes(required, present), is_required=True)
                self._store(group, _changes(implied, present), is_required=False)
            self._seen.update(names)

    def _store(self, streams: list[str], settings: Given, *, is_required: bool) -> None:
        if not settings or (self._is_denied and not is_required):
            return
        try:
            self.client.configure(streams, until_dropped=not is_required, **settings)
        except (Denied, Refused) as error:
            if is_required:
                advice = "; `livefit configure` has --force" * (error.code == "needs_force")
                which = shown(streams[0]) + " and others" * (len(streams) > 1)
                raise FeedError(f"cannot set up {which}: {error}{advice}") from None
            self._is_denied = isinstance(error, Denied) or error.code == "limit"
            self.tally.note(
                [f"{', '.join(settings)}: applied to this feed, but not stored: {error}"]
            )
        else:
            self.tally.note([f"stored {settings_text(settings)}"])
