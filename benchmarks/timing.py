"""Interleaved timing, so that a machine's changing speed cancels out of the ratios."""

import asyncio
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any
from uuid import uuid4

import redis

from guard import Guard, Policy, Run, ToolResult, Turn, Usage

Work = Callable[[int], object]
"""Does something this many times."""
Rows = Iterator[tuple[str, str]]
"""Each measure's name, and its figure."""

TEXT = ("A line of the file that the tool has read.\n" * 50)[:2048]
_serial = count()


class Times:
    """Seconds for one of each kind of work, in each round."""

    def __init__(self, works: dict[str, Work], each: int, rounds: int = 30) -> None:
        self.seconds: dict[str, list[float]] = {name: [] for name in works}
        for work in works.values():
            work(min(each, 300))
        for _ in range(rounds):
            for name, work in works.items():
                began = time.perf_counter()
                work(each)
                self.seconds[name].append((time.perf_counter() - began) / each)

    def microseconds(self, name: str) -> float:
        return 1e6 * statistics.median(self.seconds[name])

    def ratio(self, name: str, other: str) -> float:
        return statistics.median(a / b for a, b in zip(self.seconds[name], self.seconds[other], strict=True))


def repeated(call: Callable[[], object]) -> Work:
    def work(times: int) -> None:
        for _ in range(times):
            call()

    return work


def awaited(runner: asyncio.Runner, call: Callable[[], Any]) -> Work:
    async def work(times: int) -> None:
        for _ in range(times):
            await call()

    return lambda times: runner.run(work(times))


def script_microseconds(client: redis.Redis) -> float:
    """Redis's own time for a script, since its statistics were reset."""
    commands: Any = client.info("commandstats")
    return float(commands["cmdstat_evalsha"]["usec_per_call"])


def endless(**fields: object) -> Policy:
    """The defaults, with budgets that are checked but never reached."""
    return Policy.model_validate({"max_turns": 10**9, "max_tokens": 10**12, **fields})


def new_run(guard: Guard, **policy: object) -> Run:
    return guard.start(uuid4().hex[:12], endless(**policy))


def new_text() -> str:
    """2 KB that no call has returned before; the same text again would be an echo."""
    return f"{next(_serial):<16}{TEXT[16:]}"


def results(calls: int = 1, folder: str = "src") -> list[ToolResult]:
    """New evidence each time, so that a full ledger evicts."""
    return [
        ToolResult("read_file", {"path": f"{folder}/{next(_serial)}.py"}, new_text()) for _ in range(calls)
    ]


def turns(
    turn: Turn, calls: int = 1, folder: str = "src", cost: float | None = None, model: str | None = None
) -> Work:
    """The standard turn, again and again."""

    def work(times: int) -> None:
        nonlocal turn
        for _ in range(times):
            turn = turn.next(results(calls, folder), usage=Usage(1000, 200, cost=cost, model=model))

    return work


def show(title: str, rows: Rows) -> None:
    print(f"\n{title}")
    for name, figure in rows:
        print(f"  {name:<58}{figure}", flush=True)
