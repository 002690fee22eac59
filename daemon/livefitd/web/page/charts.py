"""What one stream's charts show: its scene, with its limits, baseline and breaks."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from livefit import Client, Fit, Forecast, Refused
from livefit.results.display import labelled, with_unit
from livefit.results.prospect import Prospect, level_text
from livefit.results.units import Unit
from livefit.values.times import SECOND, to_time
from livefitd.views.points import fetch_evidence, span_of_fit
from livefitd.views.scene import Marks, Scene, compose
from livefitd.views.slopes import slopes_over_time
from livefitd.views.threshold import Threshold
from livefitd.web.page.names import legible

_MOST_NAMED_INPUTS = 8  # beside a point


class Subject(NamedTuple):
    fit: Fit
    options: dict[str, Any]
    """Those that gave the fit."""
    settings: dict[str, Any]
    threshold: Threshold | None
    prospect: Prospect | None
    forecast: Forecast | None


def charts_of(client: Client, subject: Subject, of_time: Unit) -> dict[str, Any]:
    fit, stream = subject.fit, subject.fit.stream or ""
    evidence = fetch_evidence(client, stream, fit, isinstance(subject.options.get("last"), int))
    scene = compose(fit, evidence, subject.prospect, subject.forecast)
    baseline = subject.settings["baseline"]
    usual = _baseline_fit(client, fit, baseline) if baseline and not scene.x_is_time else None
    curve = scene.curve if len(fit.inputs) == 1 else None
    marks = {
        part: _marks(getattr(scene, part), fit, scene, usual)
        for part in ("samples", "means", "outliers")
    }
    charts = vars(scene) | marks
    charts |= {
        "x_label": legible(scene.x_label),
        "drift_label": labelled("from baseline" if usual else "residual", fit.unit),
        "unit": fit.unit,
        "levels": _levels(subject),
        "baseline": baseline and [None if at is None else to_time(at) / SECOND for at in baseline],
        "usual": usual.predict(curve.x) if usual and curve else None,
        "breaks": _breaks(client, fit),
        "slopes": slopes_over_time(client, stream, fit, of_time),
        "summed": fit.n - evidence.kept,
    }
    return {name: _plain(part) for name, part in charts.items()}


def _marks(marks: Marks, fit: Fit, scene: Scene, usual: Fit | None) -> dict[str, Any]:
    """`drift` is a relation's residual over time: from its baseline, if it has one."""
    columns = dict(zip(fit.inputs, marks.inputs.T, strict=True))
    named = [(legible(name), values) for name, values in columns.items() if name != "time"]
    drift = marks.y - usual.predict(columns) if usual else marks.residual
    drawn = {"inputs": named[:_MOST_NAMED_INPUTS], "drift": [] if scene.x_is_time else drift}
    return marks._asdict() | drawn


def _levels(subject: Subject) -> list[dict[str, Any]]:
    levels = {side: subject.settings[side] for side in ("floor", "ceiling")}
    levels["threshold"] = subject.threshold and subject.threshold.level
    watched = subject.prospect.level if subject.prospect else None
    return [
        {
            "kind": "level" if name == "threshold" else "limit",
            "y": y,
            "text": f"{name} {with_unit(level_text(y), subject.fit.unit)}",
            "is_watched": y == watched,
        }
        for name, y in levels.items()
        if y is not None
    ]


def _baseline_fit(client: Client, fit: Fit, baseline: list[Any]) -> Fit | None:
    with suppress(Refused):  # its verdict says why
        usual = client.fit(fit.stream or "", start=baseline[0], end=baseline[1])
        return usual if usual.model and usual.inputs == fit.inputs else None
    return None


def _breaks(client: Client, fit: Fit) -> Any:
    if fit.model is None:
        return []
    return np.unique(client.breaks(fit.stream or "", **span_of_fit(vars(fit)))["start"][1:])


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.where(np.isfinite(value), value, np.array(None)).tolist()
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value
