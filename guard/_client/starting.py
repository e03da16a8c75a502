"""Creates a run, with its entry in the index."""

from typing import Any

from pydantic_core import to_json

from guard._client import run as runs
from guard._client.index import Entry
from guard._errors import GuardError, GuardUnavailable, RunNotFound
from guard._models.policy import Policy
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
        policy, labels = policy or old.policy, old.labels if labels is None else labels
        inherited = stored.continuation_fields(old)

    policy = Policy.model_validate(
        vars(policy) if policy else {}
    )  # `model_copy(update=...)` validates nothing
    fields = {
        "id": run.id,
        "labels": to_json(labels or {}).decode(),
        **stored.policy_fields(policy),
        **inherited,
    }
    request: Request[Reply] = run._request("start", lambda reply: reply, id=epoch, fields=fields)
    due_in_ms = round(min(policy.max_wall_time or policy.ttl, policy.ttl) / stored.MILLISECOND)
    await _enter_and_create(run, request, due_in_ms)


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
