"""The hub's measures in Prometheus's text format. They come from the store, so every hub gives the same."""

from collections.abc import Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from postbell.hub.overview.status import Measures

MEDIA_TYPE = "text/plain; version=0.0.4"


class _Snapshot(Collector):
    def __init__(self, measures: Measures) -> None:
        self._measures = measures

    def collect(self) -> Iterator[Metric]:
        measures, waits = self._measures, self._measures.ring_to_claim_secs
        yield _by("member", "postbell_backlog", "Open deliveries.", {**measures.backlog})
        yield _by("member", "postbell_oldest_open_seconds", "Age of the oldest open one.", measures.oldest_open_secs)
        quantiles = {str(share): waits[int(share * (len(waits) - 1))] for share in (0.5, 0.9, 0.99) if waits}
        yield _by("quantile", "postbell_ring_to_claim_seconds", "First ring until claim, over an hour.", quantiles)
        yield CounterMetricFamily("postbell_refusals", "Attempts refused with a 403.", measures.refusals)
        yield GaugeMetricFamily("postbell_open_breakers", "Breakers that are open.", len(measures.open_breakers))
        yield GaugeMetricFamily("postbell_open_alerts", "Alerts whose cause has not ended.", measures.open_alerts)
        yield GaugeMetricFamily(
            "postbell_unsent_notifications", "Waiting in the outbox.", measures.unsent_notifications
        )


def _by(label: str, name: str, meaning: str, values: dict[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def render(measures: Measures) -> bytes:
    return generate_latest(_Snapshot(measures))
