"""Everything that the page shows of one stream. Numbers for people are formatted here."""

import zlib
from typing import Any

import numpy as np

from livefit import Client, Fit
from livefit.results.display import cell, date_text, printable, span_text, with_unit
from livefit.results.printouts import sigma_text, terms, unset_text
from livefit.results.prospect import Prospect, level_text
from livefit.results.units import Unit, fitted_unit
from livefitd.views.points import fetch_evidence
from livefitd.views.prospect import look_ahead
from livefitd.views.scene import compose
from livefitd.views.slopes import slopes_over_time
from livefitd.views.threshold import default_to_run
from livefitd.views.wording import (
    fitting_unit,
    follows_time,
    half_width,
    has_time_term,
    headline,
    slope_reach,
)
from livefitd.web.query import Query, span_of, threshold_of
from livefitd.web.verdicts import verdict_of

_NEVER_FED = "This stream is empty. Its samples will appear here as they arrive."
_EMPTY_SPAN = "No samples lie in this span. Choose a longer one, or one up to the newest sample."


def stream_detail(client: Client, query: Query) -> dict[str, Any]:
    """The charts are left out if the page has `seen` this version of them."""
    stream, span, threshold = query.get("stream", ""), span_of(query), threshold_of(query)
    fit = client.fit(stream, **default_to_run(span) if threshold else span)
    if threshold and not follows_time(fit):  # only a trend has refills to keep clear of
        fit = client.fit(stream, **span)
    unit = fitting_unit(fit, query.get("per"))
    prospect, forecast = look_ahead(client, fit, threshold, span)
    drawn = (
        fit.n,
        fit.start,
        fit.end,
        fit.inputs,
        fit.target,
        fit.unit,
        fit.model,
        forecast and forecast.model,
    )
    version = str(zlib.crc32(repr(drawn).encode()))
    detail = {
        "name": printable(stream),
        "verdict": verdict_of(client, stream),
        "trend": follows_time(fit),
        "timed": has_time_term(fit),
        "headline": headline(fit, unit),
        "facts": _facts(fit, unit, prospect),
        "coefficients": _coefficients(fit, unit) if fit.model else [],
        "notes": _notes(fit),
        "empty": _NEVER_FED if fit.age is None else _EMPTY_SPAN,
        "version": version,
    }
    if query.get("seen") == version:
        return detail
    evidence = fetch_evidence(client, stream, fit, isinstance(span.get("last"), int))
    scene = _plain(vars(compose(fit, evidence, prospect, forecast)))
    slopes = slopes_over_time(client, stream, fit, unit)
    level = threshold.level if threshold else None
    return detail | {"charts": {**scene, "level": level, "unit": fit.unit, "slopes": slopes}}


def _facts(fit: Fit, unit: Unit, prospect: Prospect | None) -> list[list[str]]:
    """A title, a value and a remark for each."""
    facts = []
    if fit.slope is not None:
        reach, unit = slope_reach(fit), unit.of(fitted_unit(vars(fit)))
        remark = "" if reach is None else f"± {unit.text(reach, 2)} (95%)"
        facts.append(["Slope", unit.text(fit.slope, 5), remark])
    if fit.model:
        facts.append(["R²", cell(fit.r2, 4), sigma_text(fit.to_dict(), 4)])
    facts.append(["Samples", cell(fit.n), f"{fit.skipped:,} skipped"])
    if fit.age is not None:
        facts.append(["Age", span_text(fit.age), "of the newest sample"])
    if prospect:
        answer, _, remark = prospect.words()
        remark = "; ".join(filter(None, [remark, prospect.detail()]))
        level = with_unit(level_text(prospect.level), fit.unit)
        facts.append([f"Reaches {level}", printable(answer), remark])
    return facts


def _coefficients(fit: Fit, unit: Unit) -> list[list[str]]:
    return [
        [
            printable(name),
            cell(value, 7),
            cell(error, 3),
            cell(half_width(low, high), 3),
            cell(p, 2),
        ]
        for name, value, error, low, high, p in terms(vars(fit), unit)
    ]


def _notes(fit: Fit) -> str:
    notes = [
        fit.n and f"From {date_text(fit.start)} to {date_text(fit.end)}.",
        fit.unset and f"The fit {unset_text(fit.to_dict())}.",
        fit.omitted > fit.unset
        and f"{fit.omitted:,} samples at the edges of the span are left out.",
        fit.n_effective != fit.n and f"Older samples fade: effective n {fit.n_effective:,.1f}.",
        fit.autocorrelation is not None
        and f"The residuals' lag-one correlation is {fit.autocorrelation:.2f}.",
        fit.errors == "blocks" and "Errors allow for correlated noise.",
        fit.status == "collinear" and "Terms with no estimate repeat what others say.",
    ]
    return " ".join(note for note in notes if isinstance(note, str))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.where(np.isfinite(value), value, np.array(None)).tolist()
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, tuple) else value
