"""Finds runs a page at a time, with SCAN on every primary."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from pydantic_core import from_json
from redis.exceptions import ResponseError

from guard._client import run as runs
from guard._client.dispatcher import Dispatcher
from guard._errors import GuardError, GuardUnavailable, RunNotFound
from guard._models.records import Snapshot
from guard._redis.connections import Node
from guard._redis.transport import TimedCall
from guard._store.requests import Reply, has_unconfirmed_verdict
from guard._store.scripts import script
from guard._store.summary import Summary

OnError = Callable[[str, GuardError], object]

_PAGE = 1000


async def pages(
    dispatcher: Dispatcher, pattern: str, *options: str
) -> AsyncGenerator[tuple[Node, list[bytes]]]:
    """Yield pages of the keys that match a pattern. A key may come twice."""
    for node in await dispatcher.transport.retrying(TimedCall.primaries):
        cursor = None
        while cursor != b"0":
            scan = ("SCAN", cursor or 0, "MATCH", pattern, "COUNT", _PAGE, *options)
            cursor, keys = await dispatcher.transport.retrying(
                partial(TimedCall.ask, node=node, command=scan)
            )
            if keys:
                yield node, keys


async def snapshots(
    dispatcher: Dispatcher, labels: Mapping[str, str], on_error: OnError | None
) -> AsyncGenerator[Snapshot]:
    async with aclosing(summaries(dispatcher, labels, on_error)) as found:
        async for summary in found:
            yield summary.snapshot()


async def summaries(
    dispatcher: Dispatcher, labels: Mapping[str, str], on_error: OnError | None
) -> AsyncGenerator[Summary]:
    outages: dict[Node, GuardError] = {}
    seen: set[int] = set()
    async for node, page in pages(dispatcher, dispatcher.keys.pattern("state"), "TYPE", "hash"):
        keys = [key for key in set(page) if hash(key) not in seen]
        seen.update(map(hash, keys))
        replies = await dispatcher.transport.retrying(partial(_read_page, node, keys))
        for key, reply in zip(keys, replies, strict=True):
            run_id = dispatcher.keys.run_id(key)
            if reply:
                if reply["status"] != "ok" or not _has_labels(summary := Summary(run_id, reply), labels):
                    continue
                if not has_unconfirmed_verdict(reply):
                    dispatcher.note_listed(run_id, reply["state"])
                    yield summary
                    continue
            # The rare run needs an ordinary read, which follows it to another shard and confirms its verdict.
            try:
                if node in outages:  # one timeout for a server is enough
                    raise outages[node]
                if _has_labels(summary := await runs.summary(runs.BaseRun[Any](dispatcher, run_id)), labels):
                    yield summary
            except RunNotFound:
                pass
            except GuardError as error:
                if not on_error:
                    raise
                if isinstance(error, GuardUnavailable):
                    outages[node] = error.with_traceback(None)
                on_error(run_id, error)


def _has_labels(summary: Summary, labels: Mapping[str, str]) -> bool:
    return not labels or labels.items() <= summary.labels.items()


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
