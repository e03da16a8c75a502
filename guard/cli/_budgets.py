"""A run's budgets and status, for display."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from guard import Outcome, Snapshot
from guard.admin import Summary
from guard.cli._words import dollars, duration

LIVE = ("active", "paused", "overdue")
STATUSES = (*LIVE, *map(str, Outcome))
COLOURS = {
    "active": "green",
    "paused": "cyan",
    "overdue": "yellow",
    "completed": "none",
    "stuck": "red",
    "budget_exhausted": "red",
    "cancelled": "magenta",
    "failed": "red",
}


class Budget(NamedTuple):
    name: str
    used: Any
    limit: Any
    show: Callable[[Any], str] = "{:,}".format

    @property
    def share(self) -> float:
        if self.limit is None:
            return 0
        return float(self.used / self.limit if self.limit else self.used > 0)


def budgets(run: Snapshot | Summary) -> list[Budget]:
    policy = run.policy
    return [
        Budget("turns", run.turns, policy.max_turns),
        Budget("wall_time", run.elapsed, policy.max_wall_time, duration),
        Budget("tokens", run.tokens, policy.max_tokens),
        Budget("cost", run.cost, policy.max_cost, dollars),
        Budget("provider_retries", run.provider_retries, policy.max_provider_retries),
        Budget("context_recoveries", run.context_recoveries, policy.max_context_recoveries),
    ]


def fullest(run: Snapshot | Summary) -> Budget:
    return max(budgets(run), key=lambda budget: budget.share)


def status(run: Snapshot | Summary) -> str:
    if verdict := run.verdict:
        return verdict.outcome
    return "paused" if run.paused else "overdue" if run.is_overdue else "active"


def idle(run: Snapshot) -> timedelta:
    return run.taken_at - run.last_seen
