"""The `turnguard` command on a large fleet."""

import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Rows, turns
from guard import Guard, Policy, SharedBudget, Usage
from tests.cli.scene import populate
from tests.support.servers import RedisServer


def fill(server: RedisServer, runs: int, live: int) -> None:
    """Start the live runs, and add whole copies of the ended ones in the tests' small fleet."""
    with Guard.from_url(server.url) as guard, server.client() as client:
        populate(guard)
        models = [
            (run.id, list(client.scan_iter(f"guard:{{{run.id}}}:*"))) for run in guard.runs() if run.verdict
        ]
        for number in range(live):
            turns(guard.start(f"live-{number}", labels={"tenant": "acme"}).begin())(3)
        with client.pipeline(transaction=False) as batch:
            for number in range(runs - live):
                id, keys = models[number % len(models)]
                for key in keys:
                    batch.copy(key, key.replace(id.encode(), b"run-%d" % number))
                batch.hset(f"guard:{{run-{number}}}:state", "id", f"run-{number}")
                if number % 1000 == 0:
                    batch.execute()
            batch.execute()


# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
began, quiet = time.perf_counter(), subprocess.DEVNULL
subprocess.run([sys.executable, *sys.argv[1:]], stdout=quiet, stderr=quiet, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measure(*arguments: str) -> list[float]:
    """Seconds and peak megabytes of one process."""
    return list(map(float, subprocess.check_output([sys.executable, "-c", _MEASURE, *arguments]).split()))


def fill_counters(server: RedisServer, counters: int) -> None:
    """A counter for each of so many tenants, with two models."""
    policy = Policy(shared=[SharedBudget("tenant", "month", max_cost=50)])
    with Guard.from_url(server.url) as guard:
        for number in range(counters):
            run = guard.start(f"run-{number}", policy, {"tenant": f"tenant-{number}"})
            for model in ("large", "small"):
                run.charge(Usage(1000, cost=number % 20, model=model))


def _timed(rounds: int, *arguments: str) -> str:
    seconds, megabytes = zip(*(measure(*arguments) for _ in range(rounds)), strict=True)
    return f"{statistics.median(seconds):.2f} s, {max(megabytes):.0f} MB"


def times(runs: int = 100_000, live: int = 1000) -> Rows:
    with TemporaryDirectory() as directory, RedisServer(Path(directory)) as server:
        fill(server, runs, live)
        command = ("-c", "from guard.cli import main; main(prog_name='turnguard')", "--url", server.url)
        for name, rounds, arguments in (
            ("import redis, pydantic", 9, ("-c", "import redis, pydantic.main")),
            ("import guard", 9, ("-c", "import guard")),
            ("show", 9, (*command, "show", "migrate-billing")),
            (f"list, {runs:,} runs", 3, (*command, "list")),
            ("list --label", 1, (*command, "list", "--label", "tenant=globex")),
            ("list --limit 0", 1, (*command, "list", "--limit", "0")),
            ("list --limit 0 --json", 1, (*command, "list", "--limit", "0", "--json")),
            ("top, the first reading, which checks the index", 1, (*command, "top")),
            (f"top, {live:,} of the runs live", 5, (*command, "top")),
            ("list --status live", 5, (*command, "list", "--status", "live")),
            ("sweep", 5, (*command, "sweep")),
        ):
            yield name, _timed(rounds, *arguments)
        with server.client() as client:
            client.flushall()
        fill_counters(server, runs // 10)
        for line in ("budget list", "spend --by value --by model --csv", "budget show tenant/month tenant-1"):
            yield f"{line}, {runs // 10:,} counters", _timed(3, *command, *line.split())
