"""Defines the counters that OpenTelemetry and Prometheus share, and what each event adds to them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from guard import Event, EventKind


class Metric(NamedTuple):
    name: str
    description: str
    dimensions: tuple[str, ...] = ()


STARTED = Metric("runs_started", "Runs started.")
ENDED = Metric("runs_ended", "Runs that got their verdict.", ("outcome", "reason"))
SHADOW_STOPS = Metric("shadow_stops", "Ended runs that shadow mode had let go on.", ("reason",))
WARNINGS = Metric("warnings", "Budget and stall warnings.", ("reason",))
ADVICE = Metric("advice", "Items of advice handed to turns.", ("kind",))
SPENT = {
    "turns": Metric("ended_run_turns", "Turns of ended runs, at their verdict.", ("outcome",)),
    "tokens": Metric("ended_run_tokens", "Tokens of ended runs, at their verdict.", ("outcome",)),
    "cost": Metric("ended_run_dollars", "Dollars of ended runs, at their verdict.", ("outcome",)),
}
METRICS = (STARTED, ENDED, SHADOW_STOPS, WARNINGS, ADVICE, *SPENT.values())


def checked_labels(labels: Sequence[str]) -> tuple[str, ...]:
    if isinstance(labels, str):
        raise TypeError("labels must be a list of the names of run labels, not one str")
    if taken := {name for metric in METRICS for name in metric.dimensions} & set(labels):
        raise ValueError(f"labels can't include {', '.join(sorted(taken))}, which the metrics use themselves")
    return tuple(labels)


def increments(event: Event, labels: Sequence[str]) -> Iterator[tuple[Metric, dict[str, str], float]]:
    """Yield each counter that the event adds to, with its dimensions and the amount.

    Run ids, lanes and tool names are unbounded, so they are never dimensions.
    """
    for metric, values, amount in _counts(event):
        chosen = {name: event.labels.get(name, "") for name in labels}
        yield metric, dict(zip(metric.dimensions, values, strict=True)) | chosen, amount


def _counts(event: Event) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
    reason = str(event.reason or "")
    match event.kind:
        case EventKind.STARTED:
            yield STARTED, (), 1
        case EventKind.WARNING:
            yield WARNINGS, (reason,), 1
        case EventKind.ADVICE:
            yield ADVICE, (reason,), 1
        case EventKind.TERMINATED:
            outcome = event.details["outcome"]
            yield ENDED, (outcome, reason), 1
            for figure, metric in SPENT.items():
                yield metric, (outcome,), event.details[figure]
            if "shadow_reason" in event.details:
                yield SHADOW_STOPS, (event.details["shadow_reason"],), 1
