"""The daemon's health and chosen streams for Prometheus, read at each scrape."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from livefit import Client, Error
from livefitd.web.stream_metrics import Export, streams_text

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


@dataclass
class _Collected(Collector):
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def metrics_text(client: Client, exports: Sequence[Export]) -> bytes:
    try:
        health, streams = list(_health(client.status())), streams_text(client, exports)
    except Error:
        health, streams = [], ""
    up = GaugeMetricFamily("livefit_up", "1 if the daemon answered.", bool(health))
    return generate_latest(_Collected([up, *health])) + streams.encode()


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
