"""Give each tenant's runs a daily allowance of tokens to share."""

from guard import Policy, SharedBudget
from workers.agents import agent
from workers.app import FLEET, guard

BUDGET = f"{FLEET}/tenant/day"


def policy(daily_tokens: int) -> Policy:
    """Return the policy for a tenant's plan. Give it to `start` with the label `tenant`."""
    return Policy(shared=[SharedBudget(per="tenant", period="day", max_tokens=daily_tokens, name=BUDGET)])


def raise_limit(tenant: str, daily_tokens: int) -> None:
    """Raise today's limit, and wake the tenant's runs at once, where a sweep would take up to a minute."""
    guard.budget(BUDGET, tenant).set(max_tokens=daily_tokens)
    for run in guard.runs({"tenant": tenant}):
        # A lane that waits for an approval finds none, and pauses again.
        for name, lane in run.lanes.items():
            if lane.paused and run.waiting_for:
                agent.resume(guard.run(run.id), name)
