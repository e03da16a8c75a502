"""Finds runs a page at a time, with SCAN on every primary."""

from collections.abc import AsyncGenerator, Mapping
from functools import partial
from typing import Any

from redis.exceptions import ResponseError

from guard._errors import RunNotFound
from guard._link import Link
from guard._models import Snapshot
from guard._protocol import Request, has_unconfirmed_verdict
from guard._redis.server import Trip
from guard._redis.wire import Node
from guard._run import BaseRun

_PAGE = 500


async def snapshots(link: Link, labels: Mapping[str, str]) -> AsyncGenerator[Snapshot]:
    seen: set[int] = set()  # SCAN can return a key twice
    for node in await link.server.persist(Trip.primaries):
        cursor = b"0"
        while True:
            scan = ("SCAN", cursor, "MATCH", link.keys.pattern("state"), "COUNT", _PAGE, "TYPE", "hash")
            cursor, keys = await link.server.persist(partial(Trip.ask, node=node, command=scan))
            keys = [key for key in set(keys) if hash(key) not in seen]
            seen.update(map(hash, keys))
            requests = [BaseRun[Any](link, link.keys.run_id(key))._snapshot_request() for key in keys]
            replies = await link.server.persist(partial(_read_page, node, requests)) if keys else []
            for request, raw in zip(requests, replies, strict=True):
                snapshot = await _snapshot(link, request, raw)
                if snapshot and labels.items() <= snapshot.labels.items():
                    yield snapshot
            if cursor == b"0":
                break


async def _read_page(node: Node, requests: list[Request[Snapshot]], trip: Trip) -> list[Any]:
    commands = [request.command(with_source=not index) for index, request in enumerate(requests)]
    try:
        return await trip.exchange(node, commands)
    except ResponseError:  # such as a run that has moved to another shard
        return [None] * len(requests)


async def _snapshot(link: Link, request: Request[Snapshot], raw: bytes | None) -> Snapshot | None:
    reply = request.decode(raw) if raw else None
    try:
        if reply is None or has_unconfirmed_verdict(reply):
            return await link.call(request)
        return request.result(reply)
    except RunNotFound:  # it expired since the scan
        return None
