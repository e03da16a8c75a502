"""Defines the counters that OpenTelemetry and Prometheus share, and what adds to them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from guard import Charge, Event, EventKind, Reason


class Metric(NamedTuple):
    name: str
    description: str
    dimensions: tuple[str, ...] = ()


STARTED = Metric("runs_started", "Runs started.")
ENDED = Metric("runs_ended", "Runs that got their verdict.", ("outcome", "reason"))
SHADOW_STOPS = Metric("shadow_stops", "Ended runs that shadow mode had let go on.", ("reason",))
WARNINGS = Metric("warnings", "Budget and stall warnings.", ("reason",))
ADVICE = Metric("advice", "Items of advice handed to turns.", ("kind",))
LANES_STOPPED = Metric("lanes_stopped", "Lanes that a stall ended alone.", ("reason",))
SWEPT = Metric("runs_swept", "Runs that got their verdict from a sweep.")
REPUBLISHED = Metric("republished", "Messages that a sweep had to publish again.")
SHARED_WARNINGS = {
    Reason.SHARED_BUDGET: Metric(
        "shared_budget_warnings", "Counters of shared budgets that have reached warn_at.", ("budget", "unit")
    ),
    Reason.SHARED_BUDGET_SPENT: Metric(
        "shared_budgets_spent", "Counters of shared budgets that have reached a limit.", ("budget", "unit")
    ),
}
SHARED_WAITS = Metric(
    "shared_budget_waits", "Lanes that have begun to wait for a shared budget.", ("budget",)
)
SPENT = {
    "turns": Metric("ended_run_turns", "Turns of ended runs, at their verdict.", ("outcome",)),
    "tokens": Metric("ended_run_tokens", "Tokens of ended runs, at their verdict.", ("outcome",)),
    "cost": Metric("ended_run_dollars", "Dollars of ended runs, at their verdict.", ("outcome",)),
}
TOKENS = Metric("tokens", "Tokens, as they are charged.", ("model",))
DOLLARS = Metric("dollars", "Dollars, as they are charged.", ("model",))
METRICS = (
    STARTED,
    ENDED,
    SHADOW_STOPS,
    WARNINGS,
    ADVICE,
    LANES_STOPPED,
    SWEPT,
    REPUBLISHED,
    *SHARED_WARNINGS.values(),
    SHARED_WAITS,
    TOKENS,
    DOLLARS,
    *SPENT.values(),
)


def checked_labels(labels: Sequence[str]) -> tuple[str, ...]:
    if isinstance(labels, str):
        raise TypeError("labels must be a list of the names of run labels, not one str")
    if taken := {"outcome", "reason", "kind"} & set(labels):
        raise ValueError(f"labels can't include {', '.join(sorted(taken))}, which the metrics use themselves")
    return tuple(labels)


def increments(news: Event | Charge, labels: Sequence[str]) -> Iterator[tuple[Metric, dict[str, str], float]]:
    """Yield each counter that an event or a charge adds to, with its dimensions and the amount.

    Run ids, lanes, tool names and the values of shared budgets are unbounded, so never dimensions.
    """
    chosen = {name: news.labels.get(name, "") for name in labels}
    for metric, values, amount in _counts(news) if isinstance(news, Event) else _spending(news):
        yield metric, chosen | dict(zip(metric.dimensions, values, strict=True)), amount


def _spending(charge: Charge) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
    model = charge.model or ""
    yield TOKENS, (model,), charge.tokens
    yield DOLLARS, (model,), charge.cost or 0


def _counts(event: Event) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
    reason = str(event.reason or "")
    match event.kind:
        case EventKind.STARTED:
            yield STARTED, (), 1
        case EventKind.WARNING:
            yield WARNINGS, (reason,), 1
            if event.reason in SHARED_WARNINGS:
                yield SHARED_WARNINGS[Reason(reason)], (event.details["budget"], event.details["unit"]), 1
        case EventKind.PAUSED if "budget" in event.details:
            yield SHARED_WAITS, (event.details["budget"],), 1
        case EventKind.ADVICE:
            yield ADVICE, (reason,), 1
        case EventKind.LANE_STOPPED:
            yield LANES_STOPPED, (reason,), 1
        case EventKind.REPUBLISHED:
            yield REPUBLISHED, (), 1
        case EventKind.TERMINATED:
            if event.details.get("swept"):
                yield SWEPT, (), 1
            outcome = event.details["outcome"]
            yield ENDED, (outcome, reason), 1
            for figure, metric in SPENT.items():
                yield metric, (outcome,), event.details[figure]
            if "shadow_reason" in event.details:
                yield SHADOW_STOPS, (event.details["shadow_reason"],), 1
