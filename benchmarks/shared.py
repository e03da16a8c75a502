"""A turn under shared budgets: against the peer with as many keys, and how many turns one counter takes."""

import asyncio
import multiprocessing
import time
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import uuid4

import redis
import redis.asyncio
from pydantic_ai_harness.spend_limits import RedisSpendStore, SpendEntry

from benchmarks.timing import Rows, Times, Work, awaited, endless, results, script_microseconds, turns
from guard import AsyncGuard, Guard, SharedBudget, Usage
from tests.support.deployments import Cluster

THREE = [
    SharedBudget("tenant", "day", "Europe/Berlin", max_cost=1_000_000),
    SharedBudget("user", "hour", max_tokens=10**12),
    SharedBudget(period="month", max_cost=1_000_000),
]
LABELS = {"tenant": "acme", "user": "7"}
PROCESSES, SECONDS = 8, 2


def against_a_peer(url: str) -> Rows:
    with asyncio.Runner() as runner:
        client, guard = redis.asyncio.Redis.from_url(url), AsyncGuard.from_url(url)
        peer, keys = RedisSpendStore(client), ["tenant", "user", "fleet"]

        def ours(shared: list[SharedBudget]) -> Work:
            turn = runner.run(runner.run(guard.start(uuid4().hex, endless(shared=shared), LABELS)).begin())

            async def step() -> None:
                nonlocal turn
                turn = await turn.next(results(), usage=Usage(1000, 200, cost=0.01))

            return awaited(runner, step)

        async def theirs() -> None:
            await peer.get_many(keys)
            spent: dict[str, Any] = {"usd": Decimal("0.01"), "tokens": 1200, "requests": 1, "unpriced": 0}
            token = uuid4().hex
            await peer.add_many([SpendEntry(key=key, ttl=timedelta(1), token=token, **spent) for key in keys])

        times = Times({"three": ours(THREE), "none": ours([]), "peer": awaited(runner, theirs)}, 200)
        runner.run(client.aclose())
    yield "three budgets: our speed, over RedisSpendStore's", f"{times.ratio('peer', 'three'):.2f}x"
    yield "three budgets, against none", f"{times.ratio('three', 'none'):.2f}x"
    for name in times.seconds:
        yield f"  {name}", f"{times.microseconds(name):.0f} µs"


def _spend(url: str, start_line: Any, counts: Any) -> None:
    run = Guard.from_url(url).start(uuid4().hex, endless(shared=THREE[-1:]))
    step, count = turns(run.begin(), cost=0.01), 0
    start_line.wait()
    deadline = time.perf_counter() + SECONDS
    while time.perf_counter() < deadline:
        step(1)
        count += 1
    counts.put(count)


def _turns_a_second(url: str) -> float:
    context = multiprocessing.get_context("fork")
    start_line, counts = context.Barrier(PROCESSES), context.Queue()
    workers = [context.Process(target=_spend, args=(url, start_line, counts)) for _ in range(PROCESSES)]
    for worker in workers:
        worker.start()
    total: int = sum(counts.get(timeout=60) for _ in workers)
    for worker in workers:
        worker.join()
    return total / SECONDS


def one_hot_counter(url: str, directory: Path) -> Rows:
    yield (
        f"one fleet-wide budget, {PROCESSES} processes, one server",
        f"{_turns_a_second(url):,.0f} turns a second",
    )
    directory.mkdir()
    with Cluster(directory) as cluster:
        yield "  on a cluster", f"{_turns_a_second(cluster.url):,.0f} turns a second"
        with Guard.from_url(cluster.url) as guard:
            counters_shard = cluster.owner("guard")  # the prefix is the counters' hash tag
            elsewhere = next(id for id in map(str, range(100)) if cluster.owner(id) is not counters_shard)
            step = turns(guard.start(elsewhere, endless(shared=THREE[-1:])).begin(), cost=0.01)
            with counters_shard.client() as client:
                client.config_resetstat()
                step(2000)
                microseconds = script_microseconds(client)
    yield "  the counters' shard's own time", f"{microseconds:.0f} µs a turn"
