"""Find the keys of runs: all of them with SCAN, and the live ones from the index."""

from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from itertools import batched

from redis.exceptions import ResponseError

from guard._client.delivery.dispatcher import Dispatcher
from guard._client.delivery.index import Entry
from guard._errors import GuardError
from guard._redis.connections import Node
from guard._redis.transport import TimedCall
from guard._store.requests import new_id

type Pages = AsyncGenerator[tuple[Node, list[bytes]]]

_PAGE = 1000
_TRUST_MS_A_RUN = 10  # for each run that the scan read


async def pages(dispatcher: Dispatcher, pattern: str, *options: str) -> Pages:
    """Yield pages of the keys that match a pattern. A key may come twice."""
    for node in await dispatcher.transport.retrying(TimedCall.primaries):
        cursor = None
        while cursor != b"0":
            scan = ("SCAN", cursor or 0, "MATCH", pattern, "COUNT", _PAGE, *options)
            read_page = partial(TimedCall.ask, node=node, command=scan)
            cursor, keys = await dispatcher.transport.retrying(read_page)
            if keys:
                yield node, keys


def all_runs(dispatcher: Dispatcher, beginning: str = "") -> Pages:
    """Yield pages of the `state` keys of the runs whose ids have this beginning."""
    return pages(dispatcher, dispatcher.keys.pattern("state", beginning), "TYPE", "hash")


async def indexed_runs(dispatcher: Dispatcher) -> Pages:
    """Yield pages of the `state` keys of the runs in the index."""
    by_node = await dispatcher.transport.retrying(partial(_by_node, await _indexed(dispatcher)))
    for node, found in by_node.items():
        for batch in batched(found, _PAGE, strict=False):
            yield node, list(batch)


async def live_runs(dispatcher: Dispatcher) -> Pages:
    """Yield pages of the `state` keys of the live runs, and perhaps of a few that have just ended.

    Runs of format 1 are in no index, so it is trusted only after a scan has found every live run in it. The
    trust lasts in proportion to that scan, so that the cost over time does not grow with the ended runs.
    """
    keys, retrying = dispatcher.keys, dispatcher.transport.retrying
    if await retrying(partial(TimedCall.send, key=keys.index_checked, command=("HLEN", keys.index_checked))):
        async for node, page in indexed_runs(dispatcher):
            yield node, page
        return

    scanned, live = 0, set[bytes]()
    indexed = await _indexed(dispatcher)
    async for node, page in all_runs(dispatcher):
        scanned += len(page)
        unended = await retrying(partial(_without_verdict, node, page))
        live.update(unended)
        if unended:
            yield node, unended
    if scanned >= _PAGE and live <= indexed | await _indexed(dispatcher):
        with suppress(GuardError):  # a user may be allowed only to read
            await dispatcher.ask("mark", [keys.index_checked], id=new_id(), for_ms=scanned * _TRUST_MS_A_RUN)


async def _indexed(dispatcher: Dispatcher) -> set[bytes]:
    index = dispatcher.keys.index
    read = partial(TimedCall.send, key=index, command=("ZRANGEBYSCORE", index, "-inf", "+inf"))
    entries = await dispatcher.transport.retrying(read)
    return {dispatcher.keys.state(Entry.read(entry.decode()).run_id) for entry in entries}


async def _by_node(keys: set[bytes], call: TimedCall) -> dict[Node, list[bytes]]:
    topology, found = call.transport.topology, defaultdict(list)
    for key in keys:
        found[topology.known(key) or await topology.locate(key, call.ask)].append(key)
    return found


async def _without_verdict(node: Node, keys: list[bytes], call: TimedCall) -> list[bytes]:
    try:
        verdicts = await call.exchange(node, [("HGET", key, "verdict") for key in keys])
    except ResponseError:  # such as a run that has moved to another shard
        return keys
    return [key for key, verdict in zip(keys, verdicts, strict=True) if verdict is None]
