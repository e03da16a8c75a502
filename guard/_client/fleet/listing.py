"""Read many runs, a page at a time."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from redis.exceptions import ResponseError

from guard._client import run as runs
from guard._client.delivery.dispatcher import Dispatcher
from guard._client.fleet import finding
from guard._errors import GuardError, GuardUnavailable, RunNotFound
from guard._models.records import Snapshot
from guard._redis.connections import Node
from guard._redis.transport import TimedCall
from guard._store.requests import Reply, has_unconfirmed_verdict
from guard._store.summary import Outline, Summary

type OnError = Callable[[str, GuardError], object]

_OUTLINED = ("format", "verdict_unconfirmed", *Outline.FIELDS)


async def snapshots(
    dispatcher: Dispatcher, labels: Mapping[str, str], on_error: OnError | None
) -> AsyncGenerator[Snapshot]:
    async with aclosing(summaries(dispatcher, labels, on_error)) as found:
        async for summary in found:
            yield summary.snapshot()


def summaries(
    dispatcher: Dispatcher, labels: Mapping[str, str], on_error: OnError | None, *, live: bool = False
) -> AsyncGenerator[Summary]:
    pages = (finding.live_runs if live else finding.all_runs)(dispatcher)
    return _read_all(dispatcher, pages, Summary, partial(_is_live_with if live else _has, labels), on_error)


def indexed(
    dispatcher: Dispatcher, labels: Mapping[str, str], on_error: OnError | None
) -> AsyncGenerator[Summary]:
    pages = finding.indexed_runs(dispatcher)
    return _read_all(dispatcher, pages, Summary, partial(_is_live_with, labels), on_error)


def outlines(
    dispatcher: Dispatcher, labels: Mapping[str, str], on_error: OnError | None
) -> AsyncGenerator[Outline]:
    return _read_all(dispatcher, finding.all_runs(dispatcher), Outline, partial(_has, labels), on_error)


def _has(labels: Mapping[str, str], run: Outline) -> bool:
    return not labels or labels.items() <= run.labels.items()


def _is_live_with(labels: Mapping[str, str], run: Outline) -> bool:
    return not run.outcome and _has(labels, run)


async def _read_all[T: Outline](
    dispatcher: Dispatcher,
    pages: finding.Pages,
    kind: type[T],
    is_wanted: Callable[[Outline], bool],
    on_error: OnError | None,
) -> AsyncGenerator[T | Summary]:
    is_whole = kind is Summary
    outages: dict[Node, GuardError] = {}
    seen: set[int] = set()
    async for node, page in pages:
        keys = [key for key in set(page) if hash(key) not in seen]
        seen.update(map(hash, keys))
        replies = await dispatcher.transport.retrying(partial(_read_page, node, keys, is_whole))
        for key, reply in zip(keys, replies, strict=True):
            run_id = dispatcher.keys.run_id(key)
            if reply:
                if "format" not in reply["state"] or not is_wanted(run := kind(run_id, reply)):
                    continue
                if not has_unconfirmed_verdict(reply):
                    if is_whole:
                        dispatcher.note_listed(run_id, reply["state"])
                    yield run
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


async def _read_page(node: Node, keys: list[bytes], is_whole: bool, call: TimedCall) -> list[Reply | None]:
    """Read the runs with these `state` keys in one exchange. If one can't be read, all are `None`.

    These plain reads cost the fleet's Redis a third of what lua/snapshot.lua would, or less.
    """
    reads = [("HGETALL", key) if is_whole else ("HMGET", key, *_OUTLINED) for key in keys]
    try:
        *rows, (seconds, microseconds) = await call.exchange(node, [*reads, ("TIME",)])
        states = list(map(_whole if is_whole else _outlined, rows))
    except ResponseError, UnicodeDecodeError:
        return [None] * len(keys)
    now_ms = int(seconds) * 1000 + int(microseconds) // 1000
    return [{"state": state, "now_ms": now_ms} for state in states]


def _whole(row: list[bytes]) -> dict[str, str]:
    words = map(bytes.decode, row)
    return dict(zip(words, words, strict=True))


def _outlined(row: list[bytes | None]) -> dict[str, str]:
    return {field: value.decode() for field, value in zip(_OUTLINED, row, strict=True) if value is not None}
