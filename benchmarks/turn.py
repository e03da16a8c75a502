"""The standard turn: against a PING and a peer, inside Redis, under contention, and in memory used."""

import asyncio
import multiprocessing
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from itertools import cycle, product
from pathlib import Path
from random import Random
from typing import Any
from uuid import uuid4

import redis
import redis.asyncio
from pydantic_ai_harness.spend_limits import RedisSpendStore, SpendEntry

from benchmarks.detection import labelled_runs
from benchmarks.timing import (
    Rows,
    Times,
    Work,
    awaited,
    endless,
    new_run,
    repeated,
    results,
    script_microseconds,
    turns,
)
from guard import AsyncGuard, Guard, ToolResult, Usage, admin

type Batches = Callable[[], list[ToolResult]]

NO_STOPS = dict.fromkeys(("no_progress_stop", "root_cause_stop", "nothing_new_stop"))


def recorded_results(directory: Path) -> dict[str, Batches]:
    """The one-call turns of recorded runs, from each source and from all. The runs are shuffled."""
    runs = list(labelled_runs(directory))
    Random(0).shuffle(runs)
    sources: dict[str, list[list[ToolResult]]] = defaultdict(list)
    for run in runs:
        for name in ("all", run.source):
            sources[name] += [turn.results for turn in run.turns if len(turn.results) == 1]
    return {name: cycle(batches).__next__ for name, batches in sorted(sources.items())}


def on_recorded_results(url: str, directory: Path) -> Rows:
    for source, batches in recorded_results(directory).items():
        yield f"our speed over RedisSpendStore's: {source}", next(against_a_peer(url, batches))[1]


def against_a_peer(url: str, batches: Batches = results) -> Rows:
    with asyncio.Runner() as runner:
        client, guard = redis.asyncio.Redis.from_url(url), AsyncGuard.from_url(url)
        peer = RedisSpendStore(client)
        turn = runner.run(runner.run(guard.start(uuid4().hex[:12], endless(**NO_STOPS))).begin())

        async def ours() -> None:
            nonlocal turn
            turn = await turn.next(batches(), usage=Usage(1000, 200))

        async def theirs() -> None:
            await peer.get_many(["run"])
            spent = {"usd": Decimal("0.01"), "tokens": 1200, "requests": 1, "unpriced": 0}
            await peer.add_many([SpendEntry(key="run", ttl=timedelta(days=1), token=uuid4().hex, **spent)])

        calls: dict[str, Callable[[], Any]] = {"turn": ours, "peer": theirs, "ping": client.ping}
        times = Times({name: awaited(runner, call) for name, call in calls.items()}, 200)
        runner.run(client.aclose())
    yield "asyncio: our speed, over RedisSpendStore's", f"{times.ratio('peer', 'turn'):.2f}x"
    for name in ("turn", "peer"):
        yield f"asyncio: {name}", f"{times.ratio(name, 'ping'):.2f} PINGs, {times.microseconds(name):.0f} µs"


def blocking(url: str) -> Rows:
    with Guard.from_url(url) as guard, redis.Redis.from_url(url) as client:
        crowded = new_run(guard)
        for lane in range(499):
            crowded.begin(lane=f"lane-{lane}").end(results())
        cases = {
            "turn": turns(new_run(guard).begin()),
            "past turn 10,000": turns(new_run(guard).begin()),
            "ledger of 10,000": turns(new_run(guard, ledger_size=10_000).begin()),
            "500 lanes": turns(crowded.begin()),
        }
        cases["past turn 10,000"](10_000)
        cases["ledger of 10,000"](10_000)

        def at_turn_ten(times: int) -> None:
            young = [turns(new_run(guard).begin()) for _ in range(times // 2)]
            for work in young:
                work(8)
            client.config_resetstat()
            for work in young:
                work(2)

        def before_turn_500(times: int) -> None:
            """The dearest stretch: Redis scans the turns' hash until it has 512 fields."""
            work = turns(new_run(guard).begin())
            work(500 - times)
            client.config_resetstat()
            work(times)

        times = Times({"turn": cases["turn"], "ping": repeated(client.ping)}, 200)
        yield (
            "blocking: turn",
            f"{times.ratio('turn', 'ping'):.2f} PINGs, {times.microseconds('turn'):.0f} µs",
        )
        cases |= {"at turn 10": at_turn_ten, "turns 300 to 500": before_turn_500}
        rounds = [[_inside(client, work) for work in cases.values()] for _ in range(15)]
        for name, samples in zip(cases, zip(*rounds, strict=True), strict=True):
            pings, microseconds = map(statistics.median, zip(*samples, strict=True))
            yield f"inside Redis: {name}", f"{pings:.2f} PINGs, {microseconds:.0f} µs"


def pricing(url: str) -> Rows:
    """The second model has long-context rates, and the third has many providers."""
    models = "gpt-4o", "claude-sonnet-4-5", "openai/gpt-oss-120b"
    with Guard.from_url(url) as guard:
        works = {model: turns(new_run(guard).begin(), model=model) for model in models}
        times = Times({**works, "turn": turns(new_run(guard).begin())}, 50, rounds=100)
    for model in models:
        yield f"a turn whose usage names {model}", f"{times.ratio(model, 'turn'):.2f} turns"


def _inside(client: redis.Redis, work: Work) -> tuple[float, float]:
    """Redis's own time for a turn: in PINGs timed just before, and in microseconds."""
    ping = Times({"ping": repeated(client.ping)}, 200, 1).microseconds("ping")
    client.config_resetstat()
    work(200)
    microseconds = script_microseconds(client)
    return microseconds / ping, microseconds


def _contend(url: str, is_guard: bool, start_line: Any, reports: Any) -> None:
    client, step = (
        redis.Redis.from_url(url),
        turns(Guard.from_url(url).run("contended").begin(), folder=uuid4().hex),
    )

    def count(transaction: Any) -> None:
        spent = int(transaction.get("counter") or 0)
        transaction.multi()
        transaction.set("counter", spent + 1200)

    start_line.wait()
    latencies, deadline = [], time.perf_counter() + 1
    while (began := time.perf_counter()) < deadline:
        step(1) if is_guard else client.transaction(count, "counter")
        latencies.append(time.perf_counter() - began)
    reports.put(latencies)


def contention(url: str) -> Rows:
    with Guard.from_url(url) as guard:
        guard.start("contended", endless())
    context = multiprocessing.get_context("fork")
    latencies: dict[bool, list[float]] = {True: [], False: []}
    client = redis.Redis.from_url(url)
    client.config_resetstat()
    for is_guard in [True, False] * 3:
        start_line, reports = context.Barrier(8), context.Queue()
        workers = [
            context.Process(target=_contend, args=(url, is_guard, start_line, reports)) for _ in range(8)
        ]
        for worker in workers:
            worker.start()
        latencies[is_guard] += [latency for _ in workers for latency in reports.get(timeout=60)]
        for worker in workers:
            worker.join()
    yield (
        "8 processes on one run: throughput, over WATCH/MULTI's",
        f"{len(latencies[True]) / len(latencies[False]):.1f}x",
    )
    for name, seconds in (("turns", latencies[True]), ("WATCH/MULTI", latencies[False])):
        yield (
            f"  {name}",
            f"{len(seconds) / 3:,.0f} a second, p99 {1e3 * statistics.quantiles(seconds, n=100)[-1]:.1f} ms",
        )
    yield "  inside Redis, under that load", f"{script_microseconds(client):.0f} µs a turn"


def memory(url: str) -> Rows:
    with Guard.from_url(url) as guard, redis.Redis.from_url(url) as client:
        for length, noise in product((30, 500), ("", " in 12 ms")):
            run = guard.start(f"ticket-{length}-{len(noise)}", labels={"tenant": "acme"})
            turn = run.begin()
            for _ in range(length - 1):
                [result] = results()
                turn = turn.next([replace(result, result=f"{result.result}{noise}")], usage=Usage(1000, 200))
            sizes: Any = [client.memory_usage(key, samples=0) for key in admin.keys(run)]
            name = f"Redis memory for a run of {length} turns" + (", each with noise" if noise else "")
            yield name, f"{sum(sizes) / 1000:.1f} KB"
