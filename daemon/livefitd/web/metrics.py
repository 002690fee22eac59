"""The daemon's health and chosen fits for Prometheus, read at each scrape."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from livefit import Client, Error, Refused
from livefitd.views.threshold import Threshold, fits_against, seconds_left

_GAUGES = {
    "healthy": "1 unless the daemon has a problem, which `livefit status` names.",
    "uptime_seconds": "Time since the daemon started.",
    "streams": "Streams that the daemon holds.",
    "memory_bytes": "Memory that the streams take.",
    "disk_bytes": "Size of the daemon's database.",
}
_COUNTERS = {
    "requests": ("requests", "Requests received."),
    "added": ("samples_added", "Samples added."),
    "dropped_replies": (
        "dropped_replies",
        "Replies dropped because a client was gone or not reading.",
    ),
}
_LABELLED_COUNTERS = {
    "skipped": ("samples_skipped", "reason", "Samples skipped."),
    "refused": ("requests_refused", "code", "Requests refused."),
}
_OF_STREAMS = {
    "slope": ("slope", "Slope of the fit; per second for a trend."),
    "r2": ("r2", "Share of the variance that the fit explains."),
    "age": ("age_seconds", "Age of the stream's newest sample."),
}
_COEFFICIENT = "A coefficient of a fit with several terms; per second for the time."
_CROSSING = "Forecast time to the level: 0 if reached or overdue, +Inf if not heading there."

Series = dict[tuple[str, ...], float]


class Export(NamedTuple):
    pattern: str
    span: dict[str, Any]
    threshold: Threshold | None = None


class Metrics(Collector):
    def __init__(self, client: Client, exports: Sequence[Export]) -> None:
        self._client, self._exports = client, exports

    def collect(self) -> Iterable[Metric]:
        try:
            metrics = [*_health(self._client.status()), *self._fits()]
        except Error:
            metrics = []
        up = GaugeMetricFamily("livefit_up", "1 if the daemon answered.", bool(metrics))
        return [up, *metrics]

    def _fits(self) -> Iterator[Metric]:
        # Prometheus refuses a series that comes twice, so where patterns overlap the last wins.
        columns: dict[str, Series] = {column: {} for column in _OF_STREAMS}
        coefficients: Series = {}
        crossings: Series = {}
        matched: Series = {}
        for pattern, span, threshold in self._exports:
            try:
                fits = fits_against(self._client, pattern, threshold, **span)
            except Refused:  # none of its streams can answer the span, but the daemon is up
                matched[pattern,] = 0
                continue
            matched[pattern,] = len(fits)
            labels = [(name,) for name in fits["stream"]]
            for column, series in columns.items():
                series.update(zip(labels, fits[column].tolist(), strict=True))
            for column, values in fits.columns.items():
                if (term := column.removeprefix("coef.")) != column:
                    present = np.flatnonzero(np.isfinite(values)).tolist()
                    coefficients.update(((*labels[at], term), values[at]) for at in present)
            if threshold:
                which = f"{threshold.level:.15g}", threshold.direction or "either"
                left = seconds_left(fits).tolist()
                crossings.update(zip((name + which for name in labels), left, strict=True))
        yield _gauge("pattern_streams", "Streams exported for a pattern.", ["pattern"], matched)
        for column, (name, meaning) in _OF_STREAMS.items():
            yield _gauge(f"stream_{name}", meaning, ["stream"], columns[column])
        yield _gauge("stream_coefficient", _COEFFICIENT, ["stream", "term"], coefficients)
        labelled = ["stream", "level", "direction"]
        yield _gauge("stream_crossing_seconds", _CROSSING, labelled, crossings)


def _health(status: dict[str, Any]) -> Iterator[Metric]:
    for name, meaning in _GAUGES.items():
        yield GaugeMetricFamily(f"livefit_{name}", meaning, status[name])
    limit = status["limits"]["memory_bytes"]
    yield GaugeMetricFamily("livefit_memory_limit_bytes", "Memory that streams may take.", limit)
    for field, (name, meaning) in _COUNTERS.items():
        yield CounterMetricFamily(f"livefit_{name}", meaning, status[field])
    for field, (name, label, meaning) in _LABELLED_COUNTERS.items():
        counter = CounterMetricFamily(f"livefit_{name}", meaning, labels=[label])
        for value, count in status[field].items():
            counter.add_metric([value], count)
        yield counter


def _gauge(name: str, meaning: str, labels: list[str], series: Series) -> Metric:
    """What the data do not determine has no series."""
    gauge = GaugeMetricFamily(f"livefit_{name}", meaning, labels=labels)
    for values, number in series.items():
        if not math.isnan(number):
            gauge.add_metric(values, number)
    return gauge
