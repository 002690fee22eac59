"""The requests that only read. They read memory, and never wait for the disk."""

import secrets
from typing import Any

from livefit.errors import BadRequest, shown
from livefit.results.units import unit_per
from livefit.values.names import checked_names
from livefit.values.options import Message
from livefit.values.times import to_duration
from livefitd.engine.spans import AFTER_NEWEST, Span
from livefitd.queries import contents, fleet
from livefitd.queries.change.breaks import break_columns
from livefitd.queries.change.rolling import rolling_columns
from livefitd.queries.change.score import Scoring, score_columns
from livefitd.queries.change.selected import selected
from livefitd.queries.change.windows import to_length
from livefitd.queries.changed_fits import changed_since, each_fit
from livefitd.queries.checking.check import Asked, check_columns
from livefitd.queries.checking.slopes import SlopeLimits
from livefitd.queries.columns import Labelled, columns_to_wire
from livefitd.queries.fit import fit_one
from livefitd.queries.forecast import each_forecast, forecast_one
from livefitd.queries.relate import Member, Relation, relate
from livefitd.server import requests
from livefitd.server.cursors import Cursors
from livefitd.stats.choices import Choices
from livefitd.streams import exchange
from livefitd.streams.registry import Matches, Registry
from livefitd.streams.settings import parse_settings
from livefitd.streams.spans import ZonedSpan, to_span
from livefitd.streams.stream_limits import LIMIT_PARSERS, Limits

_OfOneStream = (
    requests.FitRequest
    | requests.ForecastRequest
    | requests.RollingRequest
    | requests.BreaksRequest
    | requests.SamplesRequest
    | requests.HistoryRequest
)


class QueryHandlers:
    """Each method answers the op of its name."""

    def __init__(self, registry: Registry, cursors: Cursors) -> None:
        self._registry, self._cursors = registry, cursors
        self._start_id = secrets.token_hex(8)

    def fit(self, request: requests.FitRequest, now: int) -> Message:
        name, choices, (slot, span) = request.stream, request.choices(), self._placed(request, now)
        return {"fit": fit_one(self._registry, slot, name, span, choices, now)}

    def fits(self, request: requests.FitsRequest, now: int) -> Message:
        if request.side and request.crossing is None:
            raise BadRequest("side needs crossing")
        span, choices = request.span(now), request.choices()
        matches = self._registry.match_any(request.pattern)
        columns = fleet.fit_columns(
            self._registry, matches, span, choices, request.crossing, request.side, now
        )
        columns |= self._units(matches)
        return _table(fleet.sort_and_limit(columns, request.sort, request.limit))

    def forecast(self, request: requests.ForecastRequest, now: int) -> Message:
        name, (slot, span) = request.stream, self._placed(request, now)
        return {"forecast": forecast_one(self._registry, slot, name, span, request.level, now)}

    def forecasts(self, request: requests.ForecastsRequest, now: int) -> Message:
        matches, span = self._registry.match_any(request.pattern), request.span(now)
        return {"forecasts": each_forecast(self._registry, matches, span, request.level, now)}

    def changes(self, request: requests.ChangesRequest, now: int) -> Message:
        registry, span, since = self._registry, request.span(now), request.since
        epoch, matches = f"{self._start_id}/{registry.drops}", registry.match(request.pattern)
        complete, start = since is None or since.epoch != epoch, span.written.start
        if since and not complete:
            matches = changed_since(registry, matches, since.number, since.start, start)
        choices = request.choices()
        fits, stencils = each_fit(registry, matches, span, choices, now, complete, request.stencils)
        return {
            "fits": fits,
            **({"stencils": stencils} if request.stencils else {}),
            "mark": {"epoch": epoch, "number": registry.number, "start": start},
            "complete": complete,
        }

    def relate(self, request: requests.RelateRequest, now: int) -> Message:
        y, *names = request.streams()
        by_name = request.shift if type(request.shift) is dict else {y: request.shift}
        increase = y if request.increase is True else request.increase or ()
        meters = (increase,) if isinstance(increase, str) else increase
        for option, named in (("shift", by_name), ("increase", meters)):
            if strangers := [name for name in named if name != y and name not in names]:
                raise BadRequest(
                    f"{option} names {shown(strangers[0])}, which is not one of the streams"
                )
        # A stream may be related to its own past, so a shift of y is not one of the same x.
        given = [by_name.get(y, 0), *(by_name.get(name, 0) if name != y else 0 for name in names)]
        members = tuple(
            Member(name, to_duration(shift, "shift", signed=True), name in meters)
            for name, shift in zip((y, *names), given, strict=True)
        )
        relation = Relation(members, to_duration(request.every, "every"), request.min_samples)
        return {"fit": relate(self._registry, relation, request.span(now), request.choices(), now)}

    def score(self, request: requests.ScoreRequest, now: int) -> Message:
        if "*" not in request.stream:
            self._registry.find(request.stream)
        matches = self._registry.match(request.stream)
        columns = score_columns(self._registry, matches, _scoring(request, now))
        return _table(columns | self._units(matches))

    def rolling(self, request: requests.RollingRequest, now: int) -> Message:
        window, every = to_length(request.window, "window"), to_length(request.every, "every")
        _, span = self._placed(request, now)
        with selected(self._registry, request.stream, span, request.choices()) as held:
            return {**_table(rolling_columns(held, window, every)), "omitted": held.omitted}

    def breaks(self, request: requests.BreaksRequest, now: int) -> Message:
        _, span = self._placed(request, now)
        with selected(self._registry, request.stream, span, request.choices()) as held:
            return {**_table(break_columns(held)), "omitted": held.omitted}

    def check(self, request: requests.CheckRequest, now: int) -> Message:
        registry, span = self._registry, request.span(now)
        matches = registry.match_any(request.pattern)
        return _table(check_columns(registry, matches, span, _asked(request), request.limit, now))

    def samples(self, request: requests.SamplesRequest, now: int) -> Message:
        columns, omitted = contents.sample_columns(self._registry, *self._placed(request, now))
        return {**_table(columns), "omitted": omitted}

    def history(self, request: requests.HistoryRequest, now: int) -> Message:
        return _table(contents.history_columns(self._registry, *self._placed(request, now)))

    def streams(self, request: requests.StreamsRequest, now: int) -> Message:
        matches = self._registry.match(request.pattern)
        return _table(contents.stream_columns(self._registry, matches, now))

    def settings(self, request: requests.SettingsRequest, now: int) -> Message:
        patterns, names = self._registry.patterns, checked_names(request.streams)
        each = (
            patterns.settings(name).to_wire() | patterns.limits(name).to_wire() for name in names
        )
        return {"settings": list(each)}

    def export(self, request: requests.ExportRequest, now: int) -> Message:
        return {"data": exchange.export(self._registry, request.pattern)}

    def cursor(self, request: requests.CursorRequest, now: int) -> Message:
        value, dropped = self._cursors.get(request.key)
        return {"value": value, "dropped": dropped}

    def _placed(self, request: _OfOneStream, now: int) -> tuple[int, Span]:
        """The stream's slot, and the span in its zone."""
        span, slot = request.span(now), self._registry.find(request.stream)
        return slot, span.on(self._registry.engine, slot)

    def _units(self, matches: Matches) -> dict[str, Labelled]:
        """A column, if any of the streams has a unit."""
        limits, which = self._registry.limits_of(matches)
        units = tuple(each.unit for each in limits)
        return {"unit": Labelled(which, units)} if any(units) else {}


def _asked(request: requests.CheckRequest) -> Asked:
    if request.side and request.crossing is None:
        raise BadRequest("side needs crossing")
    given = {name: getattr(request, name, None) for name in LIMIT_PARSERS}
    outranking = parse_settings({name: value for name, value in given.items() if value is not None})
    # Older commands may give the two times in either order.
    if contradiction := Limits(outranking.get("floor"), outranking.get("ceiling")).contradiction():
        raise BadRequest(contradiction)
    ranges = request.warn_slope, request.crit_slope
    slope = SlopeLimits(*ranges, unit_per(request.per)) if any(ranges) else None
    warn_age = None if request.warn_age is None else to_duration(request.warn_age, "warn_age")
    return Asked(
        outranking,
        request.crossing,
        request.side,
        warn_age,
        slope,
        request.choices(),
        request.limited,
        request.reasons,
        request.sketch,
    )


def _scoring(request: requests.ScoreRequest, now: int) -> Scoring:
    span, choices = request.span(now), request.choices()
    if request.fit and not request.baseline:
        if choices != Choices(level=choices.level, tz=choices.tz):
            raise BadRequest("a given fit brings its own model; only a baseline takes options")
        return Scoring(request.fit, span, request.fit.choices(choices.level))
    if request.fit or not request.baseline:
        raise BadRequest("score needs either a fit, or a baseline (start, end) to fit")
    baseline = to_span(None, *request.baseline, now, request.tz)
    if baseline.written.end >= AFTER_NEWEST:
        raise BadRequest("a baseline needs an end that is a time")
    after = ZonedSpan(Span(start=baseline.written.end), baseline.has_local_end, tz=request.tz)
    return Scoring(baseline, after if span.written.whole else span, choices)


def _table(columns: dict[str, Any]) -> Message:
    return {"columns": columns_to_wire(columns)}
