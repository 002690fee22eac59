"""The gauges of single streams.

Their lines are written here: prometheus_client's objects take seconds for a large fleet.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from livefit import Client, Refused, Table
from livefit.values.floats import Floats
from livefitd.views.threshold import Threshold, fits_against, seconds_left

_STATES = ("ok", "warning", "critical", "unknown")
_MEANINGS = {
    "pattern_streams": "Streams exported for a pattern.",
    "stream_state": "1 for the state that `livefit check` gives the stream, and 0 for the others.",
    "stream_value": "The stream's present level.",
    "stream_left_seconds": "Forecast time to a stored floor or ceiling: 0 if reached or overdue.",
    "stream_bias": "The recent mean of actual less predicted, by the fit of the stored baseline.",
    "stream_age_seconds": "Age of the stream's newest sample.",
    "stream_slope": "Slope of the fit; per second for a trend.",
    "stream_r2": "Share of the variance that the fit explains.",
    "stream_sigma": "Standard deviation of the fit's residuals.",
    "stream_coefficient": "A coefficient of the fit; per second for the time.",
    "stream_crossing_seconds": (
        "Forecast time to the level: 0 if reached or overdue, +Inf if not heading there."
    ),
}
_OF_CHECK = {"value": "value", "left": "left_seconds", "bias": "bias", "age": "age_seconds"}
_OF_FITS = ("slope", "r2", "sigma")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_INFINITIES = {"inf": "+Inf", "-inf": "-Inf"}


class Export(NamedTuple):
    pattern: str
    span: dict[str, Any]
    """Of the fits. A state has none."""
    threshold: Threshold | None = None
    only_limited: bool = False


def limited_streams(span: dict[str, Any]) -> Export:
    return Export("*", span, only_limited=True)


class _Gauges:
    def __init__(self) -> None:
        # Prometheus refuses a series that comes twice, so where patterns overlap the last wins.
        self._series: dict[str, dict[str, float]] = {name: {} for name in _MEANINGS}

    def set(self, name: str, labels: Iterable[str], values: Floats, **shared: str) -> None:
        rest = "".join(f",{_label(*each)}" for each in shared.items())
        series = [each + rest for each in labels] if rest else labels
        self._series[name].update(zip(series, values.tolist(), strict=True))

    def text(self) -> str:
        """What the data do not determine has no series."""
        lines = []
        for name, series in self._series.items():
            lines += [f"# HELP livefit_{name} {_MEANINGS[name]}\n# TYPE livefit_{name} gauge\n"]
            lines += [
                f"livefit_{name}{{{labels}}} {_INFINITIES.get(number, number)}\n"
                for labels, number in zip(series, map(repr, series.values()), strict=True)
                if number != "nan"
            ]
        return "".join(lines)


def streams_text(client: Client, exports: Sequence[Export]) -> str:
    gauges = _Gauges()
    check = cache(client.check)
    for export in exports:
        checked = check(export.pattern, limited=export.only_limited)
        _set_states(gauges, checked)
        count = _set_fits(gauges, client, export, set(checked["stream"])) if len(checked) else 0
        if not export.only_limited:
            gauges.set("pattern_streams", [_label("pattern", export.pattern)], np.array([count]))
    return gauges.text()


def _set_states(gauges: _Gauges, checked: Table) -> None:
    labels = _stream_labels(checked)
    for state in _STATES:
        gauges.set("stream_state", labels, (checked["state"] == state).astype(int), state=state)
    for column, name in _OF_CHECK.items():
        gauges.set(f"stream_{name}", labels, checked[column])


def _set_fits(gauges: _Gauges, client: Client, export: Export, wanted: set[str]) -> int:
    """Returns how many streams had a row."""
    try:
        fits = fits_against(client, export.pattern, export.threshold, **export.span)
    except Refused:  # none of its streams can answer the span, but the daemon is up
        return 0
    fits = fits.take(np.array([name in wanted for name in fits["stream"]], bool))
    labels = _stream_labels(fits)
    for column in _OF_FITS:
        gauges.set(f"stream_{column}", labels, fits[column])
    gauges.set("stream_coefficient", labels, fits["intercept"], term="intercept")
    for column, values in fits.columns.items():
        if (term := column.removeprefix("coef.")) != column:
            present = np.isfinite(values)
            gauges.set("stream_coefficient", labels[present], values[present], term=term)
    single = np.isfinite(fits["slope"])
    terms = fits["term"][single]
    named = [f"{a},{_label('term', b)}" for a, b in zip(labels[single], terms, strict=True)]
    gauges.set("stream_coefficient", named, fits["slope"][single])
    if export.threshold:
        level, direction = f"{export.threshold.level:.15g}", export.threshold.direction or "either"
        left = seconds_left(fits)
        gauges.set("stream_crossing_seconds", labels, left, level=level, direction=direction)
    return len(fits)


def _stream_labels(table: Table) -> Any:
    return np.array([_label("stream", name) for name in table["stream"]], object)


def _label(name: str, value: str) -> str:
    return f'{name}="{value.translate(_ESCAPES)}"'
