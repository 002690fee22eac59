"""Settings of streams, and the patterns that assign them."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import date
from typing import Any, Self

from livefit.errors import BadRequest, over_limit, shown
from livefit.terms.evaluation import checked_target
from livefit.terms.grammar import checked_terms
from livefit.terms.zones import zone_named
from livefit.values import limits
from livefit.values.floats import to_float
from livefit.values.names import check_text, matcher
from livefit.values.times import DAY, to_duration, to_time
from livefitd.engine.settings import ByColumn, Settings
from livefitd.stats.rules import ALL_COLUMNS, TIME, checked_range
from livefitd.streams.stream_limits import LIMIT_PARSERS, NO_LIMITS, Limits, with_baseline_in


def parse_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Checked values, as `Settings` holds them. None, which unsets, stays None."""
    for name in given:
        if name not in _PARSERS:
            raise BadRequest(f"there is no setting {shown(name)}; there are {', '.join(_PARSERS)}")
    return {
        name: None if value is None else _PARSERS[name](value, name)
        for name, value in given.items()
    }


def _whole(lowest: int, highest: int) -> Callable[[Any, str], int]:
    def parse(value: Any, name: str) -> int:
        if type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not int or value < lowest:
            wanted = f"a whole number of at least {lowest}"
            raise BadRequest(f"{name} must be {wanted}, not {shown(value)}")
        if value > highest:
            raise over_limit(f"{name}={shown(value)}", highest)
        return value

    return parse


def _keep(value: Any, name: str) -> int:
    return limits.KEEP_ROWS if value == "all" else _whole(0, limits.KEEP_ROWS)(value, name)


def _resolution(value: Any, name: str) -> int:
    if not 10**6 <= (width := to_duration(value, name)) <= DAY:
        raise BadRequest("resolution must lie between 1ms and 1d")
    return width


def _columns(given: dict[Any, Any]) -> list[str]:
    if len(given) > limits.TERMS + 1:
        raise over_limit("the number of columns", limits.TERMS + 1)
    return sorted(check_text(column, "a column's name") for column in given)


def _number(column: str, value: Any, what: str) -> float:
    is_date = column == TIME and isinstance(value, str | date)
    return to_time(value, what) / 10**9 if is_date else to_float(value, what)


def _markers(column: str, values: Any) -> tuple[float, ...]:
    values = values if isinstance(values, list) else [values]
    if len(values) > limits.MISSING_VALUES:
        raise over_limit("the number of missing values", limits.MISSING_VALUES)
    numbers = (_number(column, marker, "each missing value") for marker in values)
    return tuple(filter(math.isfinite, numbers))  # the others are always missing


def _missing(value: Any, name: str) -> ByColumn:
    if not isinstance(value, dict):
        return ((ALL_COLUMNS, _markers(ALL_COLUMNS, value)),)
    return tuple((column, _markers(column, value[column])) for column in _columns(value))


def _range(column: str, pair: Any) -> tuple[float, ...]:
    if not isinstance(pair, list) or len(pair) != 2:
        raise BadRequest("each range in valid must be [low, high]")
    bounds = (each if each is None else _number(column, each, "a valid bound") for each in pair)
    return checked_range(column, *bounds)


def _valid(value: Any, name: str) -> ByColumn:
    if not isinstance(value, dict):
        raise BadRequest('valid must map columns to ranges, such as {"y": [0, 100]}')
    return tuple((column, _range(column, value[column])) for column in _columns(value))


def _zone(value: Any, name: str) -> str:
    zone_named(value)
    return str(value)


def _errors(value: Any, name: str) -> str:
    if value not in ("classic", "blocks"):
        raise BadRequest(f'errors must be "classic" or "blocks", not {shown(value)}')
    return str(value)


_PARSERS: dict[str, Callable[[Any, str], Any]] = {
    "keep": _keep,
    "resolution": _resolution,
    "retain": to_duration,
    "degree": _whole(1, limits.DEGREE),
    "half_life": to_duration,
    "expire": to_duration,
    "missing": _missing,
    "valid": _valid,
    "terms": lambda value, _: checked_terms(value),
    "target": lambda value, _: checked_target(value),
    "tz": _zone,
    "errors": _errors,
    **LIMIT_PARSERS,
}


Entries = dict[str, tuple[int, Any]]
"""For one pattern: each setting's rank and value. The highest rank that matches wins."""

ADOPTED = 0
"""The rank of what a merge or a feed gave to a stream: above the file's, and gone with it."""


class Patterns:
    """The settings from the file, overlaid with those from `configure`. Never changed in place."""

    def __init__(
        self, from_file: dict[str, Entries], configured: dict[str, Entries], rank: int
    ) -> None:
        self.from_file, self.configured, self.rank = from_file, configured, rank
        self._wild = [
            (matcher(pattern), entries)
            for layer in (from_file, configured)
            for pattern, entries in layer.items()
            if "*" in pattern
        ]
        tables = *from_file.values(), *configured.values()
        lives = (entries["expire"][1] for entries in tables if "expire" in entries)
        self.shortest_expire: int = min(lives, default=0)
        self.has_limits = any(not LIMIT_PARSERS.keys().isdisjoint(each) for each in tables)

    def with_file(self, tables: dict[str, dict[str, Any]]) -> Self:
        """With the file's parsed tables in place of the old ones. A later table wins."""
        from_file = {
            pattern: {name: (at - len(tables), value) for name, value in settings.items()}
            for at, (pattern, settings) in enumerate(tables.items())
        }
        return type(self)(from_file, self.configured, self.rank)

    def with_configured(self, changes: dict[str, dict[str, Any]], adopted: bool = False) -> Self:
        configured, rank = dict(self.configured), ADOPTED if adopted else self.rank + 1
        for pattern, settings in changes.items():
            ranked = {name: (rank, value) for name, value in settings.items()}
            entries = configured.pop(pattern, {}) | ranked
            if kept := {name: entry for name, entry in entries.items() if entry[1] is not None}:
                configured[pattern] = kept
        if len(configured) > limits.SETTING_PATTERNS:
            raise over_limit("the number of patterns with settings", limits.SETTING_PATTERNS)
        return type(self)(self.from_file, configured, max(rank, self.rank))

    def with_adopted(self, streams: list[str], settings: dict[str, Any]) -> Self:
        """Give streams settings that end when they are dropped.

        One that must outrank what `configure` gave the stream is configured too, and so lasts.
        """
        lasting = {}
        for stream in streams:
            if "*" in stream:
                raise BadRequest("until_dropped needs the names of streams, not a pattern")
            tables = [entries for matches, entries in self._wild if matches(stream)]
            tables.append(self.configured.get(stream, {}))
            taken = {name for each in tables for name, (rank, _) in each.items() if rank > ADOPTED}
            if outranking := {name: value for name, value in settings.items() if name in taken}:
                lasting[stream] = outranking
        patterns = self.with_configured(dict.fromkeys(streams, settings), adopted=True)
        return patterns.with_configured(lasting) if lasting else patterns

    def without_adopted(self, streams: Iterable[str]) -> Self:
        unset = {
            stream: names
            for stream in self.configured.keys() & streams
            if (names := [k for k, (rank, _) in self.configured[stream].items() if rank == ADOPTED])
        }
        changes = {stream: dict.fromkeys(names) for stream, names in unset.items()}
        return self.with_configured(changes, adopted=True) if changes else self

    def given(self, stream: str) -> dict[str, Any]:
        """The settings that some pattern gives to this name."""
        matching = [entries for matches, entries in self._wild if matches(stream)]
        layers = self.from_file, self.configured
        matching += [layer[stream] for layer in layers if stream in layer]
        ranked = sorted(
            (rank, name, value) for entries in matching for name, (rank, value) in entries.items()
        )
        given = {name: value for _, name, value in ranked}
        return with_baseline_in(given.get("tz", "UTC"), given)

    def signatures(self, streams: list[str], *others: "Patterns") -> Iterator[Hashable]:
        """For each name, a key. Names with one key are given the same, here and by the others."""
        every = self, *others
        layers = (layer for each in every for layer in (each.from_file, each.configured) if layer)
        named = {name for layer in layers for name in filter(layer.__contains__, streams)}
        matchers = {matches for each in every for matches, _ in each._wild}
        own = [name if name in named else "" for name in streams]
        return zip(own, *(map(bool, map(matches, streams)) for matches in matchers), strict=True)

    def settings(self, stream: str) -> Settings:
        return settings_in(self.given(stream)) if self.from_file or self.configured else _DEFAULTS

    def limits(self, stream: str) -> Limits:
        if not self.has_limits:
            return NO_LIMITS
        return Limits(**{k: v for k, v in self.given(stream).items() if k in LIMIT_PARSERS})

    def check_limits(self, scopes: Iterable[str]) -> None:
        """Refuse limits that contradict each other on these patterns or names."""
        for scope in scopes if self.has_limits else ():
            if contradiction := self.limits(scope).contradiction():
                raise BadRequest(f"the settings were not changed: {shown(scope)}: {contradiction}")


def settings_in(given: dict[str, Any]) -> Settings:
    """Of parsed settings, those that the engine needs."""
    return Settings(**{k: v for k, v in given.items() if v is not None and k in Settings._fields})


_DEFAULTS = Settings()
