"""Read many runs, a page at a time."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from pydantic_core import from_json
from redis.exceptions import ResponseError

from guard._client import run as runs
from guard._client.delivery.dispatcher import Dispatcher
from guard._client.fleet import finding
from guard._errors import GuardError, GuardUnavailable, RunNotFound
from guard._models.records import Snapshot
from guard._redis.connections import Node
from guard._redis.transport import TimedCall
from guard._store.requests import Reply, has_unconfirmed_verdict
from guard._store.scripts import script
from guard._store.summary import Summary

type OnError = Callable[[str, GuardError], object]


async def snapshots(
    dispatcher: Dispatcher, labels: Mapping[str, str], on_error: OnError | None
) -> AsyncGenerator[Snapshot]:
    async with aclosing(summaries(dispatcher, labels, on_error)) as found:
        async for summary in found:
            yield summary.snapshot()


async def summaries(
    dispatcher: Dispatcher, labels: Mapping[str, str], on_error: OnError | None, *, live: bool = False
) -> AsyncGenerator[Summary]:

    def is_wanted(summary: Summary) -> bool:
        return (not labels or labels.items() <= summary.labels.items()) and not (live and summary.verdict)

    outages: dict[Node, GuardError] = {}
    seen: set[int] = set()
    async for node, page in (finding.live_runs if live else finding.all_runs)(dispatcher):
        keys = [key for key in set(page) if hash(key) not in seen]
        seen.update(map(hash, keys))
        replies = await dispatcher.transport.retrying(partial(_read_page, node, keys))
        for key, reply in zip(keys, replies, strict=True):
            run_id = dispatcher.keys.run_id(key)
            if reply:
                if reply["status"] != "ok" or not is_wanted(summary := Summary(run_id, reply)):
                    continue
                if not has_unconfirmed_verdict(reply):
                    dispatcher.note_listed(run_id, reply["state"])
                    yield summary
                    continue
            # The rare run needs an ordinary read, which follows it to another shard and confirms its verdict.
            try:
                if node in outages:  # one timeout for a server is enough
                    raise outages[node]
                if is_wanted(summary := await runs.summary(runs.BaseRun[Any](dispatcher, run_id))):
                    yield summary
            except RunNotFound:
                pass
            except GuardError as error:
                if not on_error:
                    raise
                if isinstance(error, GuardUnavailable):
                    outages[node] = error.with_traceback(None)
                on_error(run_id, error)


async def _read_page(node: Node, keys: list[bytes], call: TimedCall) -> list[Reply | None]:
    """Read the runs with these `state` keys in one exchange. If the server refuses one, all are `None`."""
    snapshot = script("snapshot")
    commands = [("EVAL", snapshot.source, 1, key, "{}") for key in keys[:1]]  # which caches the script
    commands += [("EVALSHA", snapshot.sha, 1, key, "{}") for key in keys[1:]]
    try:
        replies = await call.exchange(node, commands) if commands else []
    except ResponseError:
        return [None] * len(keys)
    return list(map(from_json, replies))
