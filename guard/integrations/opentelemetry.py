"""Reports events and spending to OpenTelemetry: `Guard.from_url(url, on_event=Telemetry())`."""

from collections.abc import Sequence

from guard import Charge, Event
from guard.integrations._extras import needs_extra
from guard.integrations._metrics import METRICS, checked_labels, increments

with needs_extra("opentelemetry"):
    from opentelemetry import metrics, trace


class Telemetry:
    """Adds each event to the current span, and counts events and charges by the run `labels` given."""

    def __init__(
        self, labels: Sequence[str] = (), meter_provider: metrics.MeterProvider | None = None
    ) -> None:
        self._labels = checked_labels(labels)
        meter = metrics.get_meter("turnguard", meter_provider=meter_provider)
        self._counters = {
            metric: meter.create_counter(f"turnguard.{metric.name}", description=metric.description)
            for metric in METRICS
        }

    def __call__(self, event: Event) -> None:
        facts = event.model_dump(mode="json", include={"run_id", "reason", "lane", "turn"}, exclude_none=True)
        facts |= event.details | {f"label.{name}": value for name, value in event.labels.items()}
        attributes = {f"turnguard.{name}": value for name, value in facts.items()}
        trace.get_current_span().add_event(f"turnguard.{event.kind}", attributes)
        self._count(event)

    def on_charge(self, charge: Charge) -> None:
        self._count(charge)

    def _count(self, news: Event | Charge) -> None:
        for metric, dimensions, amount in increments(news, self._labels):
            self._counters[metric].add(amount, dimensions)
