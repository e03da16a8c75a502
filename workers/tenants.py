"""Each tenant's runs share a daily allowance of tokens."""

from guard import Policy, SharedBudget
from workers.agents import agent
from workers.app import FLEET, guard

BUDGET = f"{FLEET}/tenant/day"


def policy(daily_tokens: int) -> Policy:
    """Give `start` this and the label `tenant`. Tenants on different plans get different limits."""
    return Policy(shared=[SharedBudget(per="tenant", period="day", max_tokens=daily_tokens, name=BUDGET)])


def raise_limit(tenant: str, daily_tokens: int) -> None:
    """Raise it for today. A sweep would wake the tenant's runs within a minute; this does so at once."""
    guard.budget(BUDGET, tenant).set(max_tokens=daily_tokens)
    for run in guard.runs({"tenant": tenant}):
        # A lane that waits for an approval finds none, and pauses again.
        for name, lane in run.lanes.items():
            if lane.paused and run.waiting_for:
                agent.resume(guard.run(run.id), name)
