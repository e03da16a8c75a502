"""Counts events and spending for Prometheus: `Guard.from_url(url, on_event=Metrics())`."""

import os
from collections.abc import Sequence
from itertools import product
from wsgiref.simple_server import WSGIServer

from guard import AdviceKind, Charge, Event, Outcome, Reason, SharedBudget
from guard.admin import BUDGETS
from guard.integrations._extras import needs_extra
from guard.integrations._metrics import ENDED, METRICS, Metric, checked_labels, increments

with needs_extra("prometheus"):
    from prometheus_client import (
        REGISTRY,
        CollectorRegistry,
        Counter,
        multiprocess,
        start_http_server,
        values,
    )

_VALUES: dict[str, list[str]] = {
    "outcome": [*Outcome],
    "reason": [*Reason],
    "kind": [*AdviceKind],
    "model": [],
    "unit": ["cost", "tokens", "runs"],
}
_STALLS = (Reason.NO_PROGRESS, Reason.REPEATED_ROOT_CAUSE, Reason.NOTHING_NEW)
_VERDICTS = [
    *((outcome, "") for outcome in (Outcome.COMPLETED, Outcome.CANCELLED, Outcome.FAILED)),
    *((Outcome.STUCK, reason) for reason in _STALLS),
    *((Outcome.BUDGET_EXHAUSTED, budget.reason) for budget in BUDGETS),
    (Outcome.FAILED, Reason.UNPRICED),
]


class Metrics:
    """Counts events and charges. `labels` names run labels to count by; keep their values few.

    The series of these `budgets`, such as a policy's `shared`, exist from the start.
    Where workers fork, set PROMETHEUS_MULTIPROC_DIR before they start, so that the children's counts add up.
    """

    def __init__(
        self,
        labels: Sequence[str] = (),
        registry: CollectorRegistry = REGISTRY,
        *,
        budgets: Sequence[SharedBudget] = (),
    ) -> None:
        self._labels, self._registry, self._pid = checked_labels(labels), registry, os.getpid()
        # The library chooses its mode as it is imported, so the environment may no longer show it.
        self._is_multiprocess = values.ValueClass is not values.MutexValue
        self._counters = {
            metric: Counter(
                f"turnguard_{metric.name}",
                metric.description,
                dict.fromkeys((*metric.dimensions, *labels)),
                registry=registry,
            )
            for metric in METRICS
        }
        if not labels:  # `increase()` misses the first count of a series that did not exist at zero
            for metric, counter in self._counters.items():
                for dimensions in _series(metric, budgets):
                    counter.labels(*dimensions)

    def __call__(self, news: Event | Charge) -> None:
        if not self._is_multiprocess and os.getpid() != self._pid:
            raise RuntimeError(
                "a forked worker's counts would be lost: set PROMETHEUS_MULTIPROC_DIR before it starts"
            )
        for metric, dimensions, amount in increments(news, self._labels):
            counter = self._counters[metric]
            (counter.labels(**dimensions) if dimensions else counter).inc(amount)

    on_charge = __call__

    def serve(self, port: int, address: str = "127.0.0.1") -> WSGIServer:
        """Serve the counts of this process and its children from a thread. Call it once, in the parent."""
        registry = self._registry
        if self._is_multiprocess:
            registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return start_http_server(port, address, registry)[0]


def _series(metric: Metric, budgets: Sequence[SharedBudget]) -> Sequence[tuple[str, ...]]:
    if metric is ENDED:
        return _VERDICTS
    known = _VALUES | {"budget": [str(budget.name) for budget in budgets]}
    return list(product(*(known[name] for name in metric.dimensions))) if metric.dimensions else []
