"""Create a run, with its entry in the index."""

import time
from typing import Any

from pydantic_core import to_json

from guard._client import run as runs
from guard._client.delivery.index import Entry
from guard._errors import GuardError, GuardUnavailable, RunNotFound
from guard._models.periods import length_ms
from guard._models.policy import Policy
from guard._store import counters
from guard._store import state as stored
from guard._store.requests import Reply, Request

# A sweep drops an entry whose run it can't find, so a new entry gives its run time to appear.
_GRACE_MS = 60_000


async def create(
    run: runs.BaseRun[Any],
    epoch: str,
    policy: Policy | None,
    labels: dict[str, str] | None,
    continues: str | None,
) -> None:
    """Create the run with this epoch, unless it exists. Repeating the call is a resend."""
    inherited: dict[str, str] = {}
    if continues is not None:
        try:
            old = await runs.snapshot(runs.BaseRun[Any](run._dispatcher, continues))
        except RunNotFound:
            if await _exists(run):  # a repeated start outlives the run that it continued
                return
            raise
        if not old.verdict:
            raise ValueError(f"run {continues!r} is live, and only a run that has ended can be continued")
        policy = policy or old.policy
        labels = old.labels if labels is None else labels
        inherited = stored.continuation_fields(old)

    # Checked again, as `model_copy(update=...)` validates nothing.
    policy = Policy.model_validate(vars(policy) if policy else {})
    fields = {
        "id": run.id,
        "labels": to_json(labels or {}).decode(),
        **stored.policy_fields(policy),
        **inherited,
    }
    if policy.shared:
        now_ms = time.time_ns() // 10**6
        fields["plan"] = counters.plan(run._dispatcher.keys, policy.shared, labels or {}, now_ms)
    request: Request[Reply] = run._request("start", lambda reply: reply, id=epoch, fields=fields)
    due_in_ms = length_ms(min(policy.max_wall_time or policy.ttl, policy.ttl))
    may_owe = policy.shared and run._dispatcher.transport.topology.has_slots
    await _enter_and_create(run, request, 0 if may_owe else due_in_ms)


async def _enter_and_create(run: runs.BaseRun[Any], request: Request[Reply], due_in_ms: int) -> None:
    dispatcher, entry = run._dispatcher, Entry(request.fields["id"], run.id)
    await dispatcher.index.add(entry, max(due_in_ms, _GRACE_MS))
    try:
        is_created = (await dispatcher.call(request))["epoch"] == entry.epoch
    except GuardUnavailable:
        raise  # it may have been created
    except GuardError, ValueError:
        await dispatcher.index.remove(entry)
        raise
    if not is_created:
        await dispatcher.index.remove(entry)
    elif due_in_ms < _GRACE_MS:
        await dispatcher.index.add(entry, 0)


async def _exists(run: runs.BaseRun[Any]) -> bool:
    try:
        await runs.summary(run)
    except RunNotFound:
        return False
    return True
