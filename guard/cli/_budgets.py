"""Measure a run against its budgets, and name its status."""

from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from guard import Outcome, Snapshot
from guard.admin import BUDGETS, Summary, Unit
from guard.cli._words import dollars, duration

LIVE = ("active", "paused", "waiting", "overdue")
STATUSES = (*LIVE, *map(str, Outcome))
COLOURS = defaultdict(
    lambda: "red",
    active="green",
    paused="cyan",
    waiting="yellow",
    overdue="yellow",
    completed="none",
    cancelled="magenta",
)
_SHOWN: dict[Unit, Callable[[Any], str]] = {
    Unit.COUNT: "{:,}".format,
    Unit.DOLLARS: dollars,
    Unit.TIME: duration,
}


class Gauge(NamedTuple):
    """How much of a budget a run has used."""

    name: str
    used: Any
    limit: Any
    show: Callable[[Any], str]

    @property
    def share(self) -> float:
        if self.limit is None:
            return 0
        return float(self.used / self.limit if self.limit else self.used > 0)

    @property
    def amounts(self) -> str:
        used = self.show(self.used)
        return f"{used}, no limit" if self.limit is None else f"{used} of {self.show(self.limit)}"


def budgets(run: Snapshot | Summary) -> list[Gauge]:
    policy = run.policy
    return [
        Gauge(
            budget.reason,
            getattr(run, budget.judged_by or budget.counter),
            getattr(policy, budget.limit),
            _SHOWN[budget.unit],
        )
        for budget in BUDGETS
        if budget.counter
    ]


def fullest(run: Snapshot | Summary) -> Gauge:
    return max(budgets(run), key=lambda budget: budget.share)


def status(run: Summary) -> str:
    return run.outcome or live_status(run)


def live_status(run: Snapshot | Summary) -> str:
    if run.waiting_for:
        return "waiting"
    return "paused" if run.paused else "overdue" if run.is_overdue else "active"


def idle(run: Snapshot | Summary) -> timedelta:
    return run.taken_at - run.last_seen
