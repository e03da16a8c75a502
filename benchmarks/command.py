"""The `turnguard` command on a large fleet: `python -m benchmarks.command [RUNS]`."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from guard import Guard
from tests.cli.scene import populate
from tests.support.servers import RedisServer


def fill(server: RedisServer, runs: int) -> None:
    """Copies of the tests' small fleet, with all their keys."""
    with Guard.from_url(server.url) as guard, server.client() as client:
        populate(guard)
        models = [(run.id, list(client.scan_iter(f"guard:{{{run.id}}}:*"))) for run in guard.runs()]
        with client.pipeline(transaction=False) as batch:
            for number in range(runs - len(models)):
                id, keys = models[number % len(models)]
                for key in keys:
                    batch.copy(key, key.replace(id.encode(), b"run-%d" % number))
                batch.hset(f"guard:{{run-{number}}}:state", "id", f"run-{number}")
                if number % 1000 == 0:
                    batch.execute()
            batch.execute()


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds and peak megabytes of one process; the peak is never below this process's own."""
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *arguments], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def main(runs: int = 100_000) -> None:
    with TemporaryDirectory() as directory, RedisServer(Path(directory)) as server:
        fill(server, runs)
        command = ("-m", "_turnguard", "--url", server.url)
        for name, times, arguments in (
            ("import redis, pydantic", 9, ("-c", "import redis, pydantic.main")),
            ("import guard", 9, ("-c", "import guard")),
            ("show", 9, (*command, "show", "migrate-billing")),
            (f"list, {runs:,} runs", 3, (*command, "list")),
            ("list --label", 1, (*command, "list", "--label", "tenant=globex")),
            ("list --limit 0", 1, (*command, "list", "--limit", "0")),
            ("list --limit 0 --json", 1, (*command, "list", "--limit", "0", "--json")),
            ("top, one reading", 1, (*command, "top")),
        ):
            seconds, megabytes = zip(*(measure(*arguments) for _ in range(times)), strict=True)
            print(f"{name:<26}{statistics.median(seconds):6.2f} s {max(megabytes):5.0f} MB", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
