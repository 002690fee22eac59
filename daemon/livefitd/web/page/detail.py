"""The words and figures of one stream's page."""

import zlib
from functools import partial
from typing import Any

from livefit import Client, Fit, Forecast, UnknownStream
from livefit.errors import shown
from livefit.results.display import cell, counted, date_text, span_text, with_unit
from livefit.results.printouts import sigma_text, terms, unset_text
from livefit.results.prospect import Prospect, level_text
from livefit.results.units import Unit, fitted_unit
from livefitd.views.prospect import forecast_for, look_ahead
from livefitd.views.threshold import Threshold, default_to_run
from livefitd.views.wording import (
    fitting_unit,
    follows_time,
    half_width,
    has_time_term,
    headline,
    slope_reach,
)
from livefitd.web.page.charts import Subject, charts_of
from livefitd.web.page.guidance import next_step, snapping_text
from livefitd.web.page.names import legible
from livefitd.web.page.nearest import lies_in_past, nearest
from livefitd.web.page.overview import verdict_of
from livefitd.web.query import Query, flag_of, span_of, threshold_of


def stream_detail(client: Client, query: Query) -> dict[str, Any]:
    """The charts are left out if the page has `seen` this version of them."""
    stream, span, threshold = query.get("stream", ""), span_of(query), threshold_of(query)
    chosen = span | ({"robust": True} if flag_of(query, "robust") else {})
    asked = default_to_run(chosen) if threshold else chosen
    fit, used = nearest(partial(client.fit, stream), asked)
    if threshold and not follows_time(fit):  # only a trend has refills to keep clear of
        fit, used = nearest(partial(client.fit, stream), asked := chosen)
    if (checked := next(iter(client.check([stream])), None)) is None:
        raise UnknownStream(f"the stream {shown(stream)} was dropped")
    settings, is_due = client.settings(stream), checked["remaining"] is not None
    prospect, forecast = _ahead(client, fit, threshold, used, settings if is_due else {})
    unit = fitting_unit(fit, query.get("per"))
    drawn = fit.n, fit.start, fit.end, fit.inputs, fit.model, forecast and forecast.model
    version = str(zlib.crc32(repr((drawn, settings, is_due)).encode()))
    guidance = snapping_text(fit, asked, used), next_step(fit, forecast, used)
    detail = {
        "name": legible(stream),
        "verdict": verdict_of(checked),
        "trend": follows_time(fit),
        "timed": has_time_term(fit),
        "headline": legible(headline(fit, unit)),
        "guidance": legible(" ".join(filter(None, guidance))),
        "facts": _facts(fit, unit, prospect),
        "coefficients": _coefficients(fit, unit) if fit.model else [],
        "notes": _notes(fit),
        "options": used,
        "version": version,
    }
    if query.get("seen") == version:
        return detail
    subject = Subject(fit, used, settings, threshold, prospect, forecast)
    return detail | {"charts": charts_of(client, subject, unit)}


def _ahead(
    client: Client,
    fit: Fit,
    threshold: Threshold | None,
    span: dict[str, Any],
    limits: dict[str, Any],
) -> tuple[Prospect | None, Forecast | None]:
    """With no threshold, a trend still has a forecast, towards whichever limit it gets to first."""
    if threshold or not follows_time(fit) or lies_in_past(span):
        return look_ahead(client, fit, threshold, span)
    forecast, due = forecast_for(client, fit, span), {}
    for side in ("floor", "ceiling"):
        if limits.get(side) is not None:
            prospect = Prospect.of_forecast(forecast, limits[side], side)
            if prospect.crossing and prospect.crossing.at is not None:
                due[prospect.crossing.at] = prospect
    return due[min(due)] if due else None, forecast


def _facts(fit: Fit, unit: Unit, prospect: Prospect | None) -> list[list[str]]:
    """A title, a value and a remark for each."""
    facts = []
    if fit.slope is not None:
        reach, unit = slope_reach(fit), unit.of(fitted_unit(vars(fit)))
        remark = "" if reach is None else f"± {unit.text(reach, 2)} (95%)"
        facts.append(["Slope", unit.text(fit.slope, 5), remark])
    if fit.r is not None:
        facts.append(["r", cell(fit.r, 4), "correlation"])
    if fit.model:
        facts.append(["R²", cell(fit.r2, 4), sigma_text(fit.to_dict(), 4)])
    facts.append(["Samples", cell(fit.n), f"{fit.skipped:,} skipped over all time"])
    if fit.age is not None:
        facts.append(["Age", span_text(fit.age), "of the newest sample"])
    if prospect:
        answer, _, remark = prospect.words()
        remark = "; ".join(filter(None, [remark, prospect.detail()]))
        level = with_unit(level_text(prospect.level), fit.unit)
        facts.append([f"Reaches {level}", legible(answer), remark])
    return facts


def _coefficients(fit: Fit, unit: Unit) -> list[list[str]]:
    return [
        [legible(name), cell(value, 7), cell(error, 3), cell(half_width(low, high), 3), cell(p, 2)]
        for name, value, error, low, high, p in terms(vars(fit), unit)
    ]


def _notes(fit: Fit) -> str:
    notes = [
        fit.n and f"From {date_text(fit.start)} to {date_text(fit.end)}.",
        fit.unset and f"The fit {unset_text(fit.to_dict())}.",
        fit.omitted > fit.unset
        and f"{fit.omitted:,} samples at the edges of the span are left out.",
        fit.discounted and f"The robust fit gives {counted(fit.discounted, 'sample')} less weight.",
        fit.n_effective != fit.n and f"Older samples fade: effective n {fit.n_effective:,.1f}.",
        fit.autocorrelation is not None
        and f"The residuals' lag-one correlation is {fit.autocorrelation:.2f}.",
        fit.errors == "blocks" and "Errors allow for correlated noise.",
        fit.status == "collinear" and "Terms with no estimate repeat what others say.",
    ]
    return " ".join(note for note in notes if isinstance(note, str))
