"""Finds runs a page at a time, with SCAN on every primary."""

from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from redis.exceptions import ResponseError

from guard._client import run as runs
from guard._client.dispatcher import Dispatcher
from guard._errors import GuardError, GuardUnavailable, RunNotFound
from guard._models.records import Snapshot
from guard._redis.connections import Node
from guard._redis.transport import TimedCall
from guard._store.keys import FORMAT
from guard._store.state import Fields
from guard._store.summary import Summary

OnError = Callable[[str, GuardError], object]

_PAGE = 1000


async def pages(dispatcher: Dispatcher, part: str, *options: str) -> AsyncGenerator[tuple[Node, list[bytes]]]:
    """The names of one of the keys of every run, or of all for "*". A name can come twice."""
    for node in await dispatcher.transport.retrying(TimedCall.primaries):
        cursor = None
        while cursor != b"0":
            scan = ("SCAN", cursor or 0, "MATCH", dispatcher.keys.pattern(part), "COUNT", _PAGE, *options)
            cursor, keys = await dispatcher.transport.retrying(
                partial(TimedCall.ask, node=node, command=scan)
            )
            if keys:
                yield node, keys


async def snapshots(
    dispatcher: Dispatcher, labels: Mapping[str, str], on_error: OnError | None
) -> AsyncGenerator[Snapshot]:
    async with aclosing(summaries(dispatcher, labels, on_error, _decoded)) as found:
        async for summary in found:
            yield summary.snapshot()


def _decoded(row: list[bytes]) -> Fields:
    words = map(bytes.decode, row)
    return dict(zip(words, words, strict=True))


class _DecodedOnUse(Mapping[str, str]):
    """Quicker than `_decoded` when few of a hash's fifty fields are read."""

    def __init__(self, row: list[bytes]) -> None:
        words = iter(row)
        self._fields = dict(zip(words, words, strict=True))

    def __getitem__(self, name: str) -> str:
        return self._fields[name.encode()].decode()

    def __contains__(self, name: Any) -> bool:
        return name.encode() in self._fields

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, self._fields)

    def __len__(self) -> int:
        return len(self._fields)


async def summaries(
    dispatcher: Dispatcher,
    labels: Mapping[str, str],
    on_error: OnError | None,
    fields: Callable[[list[bytes]], Fields] = _DecodedOnUse,
) -> AsyncGenerator[Summary]:
    outages: dict[Node, GuardError] = {}
    seen: set[int] = set()
    async for node, page in pages(dispatcher, "state", "TYPE", "hash"):
        keys = [key for key in set(page) if hash(key) not in seen]
        seen.update(map(hash, keys))
        (seconds, microseconds), *rows = await dispatcher.transport.retrying(partial(_read, node, keys))
        now_ms = int(seconds) * 1000 + int(microseconds) // 1000
        for key, state in zip(keys, map(fields, rows), strict=True):
            summary = Summary(state, now_ms)
            if labels and "labels" in state and not labels.items() <= summary.labels.items():
                continue
            if state.get("format") == FORMAT and "verdict_unconfirmed" not in state:
                dispatcher.hear(summary.id, state)
                yield summary
                continue
            # The rare run needs the whole of an ordinary read: routing, confirming, or a clear error.
            run = runs.BaseRun[Any](dispatcher, dispatcher.keys.run_id(key))
            try:
                if node in outages:  # one timeout for a server is enough
                    raise outages[node]
                if labels.items() <= (summary := await runs.summary(run)).labels.items():
                    yield summary
            except RunNotFound:
                pass
            except GuardError as error:
                if not on_error:
                    raise
                if isinstance(error, GuardUnavailable):
                    outages[node] = error.with_traceback(None)
                on_error(run.id, error)


async def _read(node: Node, keys: list[bytes], call: TimedCall) -> list[Any]:
    """The time, then each hash. Plain reads cost the fleet's Redis far less than scripts would."""
    try:
        return await call.exchange(node, [("TIME",), *(("HGETALL", key) for key in keys)])
    except ResponseError:  # such as a run that has moved to another shard
        return [(0, 0), *([()] * len(keys))]
