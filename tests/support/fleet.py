"""Real Celery worker processes, started and ended by the tests."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.processes import Tethered
from tests.support.servers import wait_until

ROOT = Path(__file__).parents[2]


def group_members(leader):
    """The ids of the live processes in the process group that `leader` began."""
    listing = subprocess.run(
        ["ps", "-A", "-o", "pid=,pgid=,stat="], capture_output=True, text=True, check=True
    )
    rows = map(str.split, listing.stdout.splitlines())
    return [int(pid) for pid, group, state in rows if int(group) == leader and not state.startswith("Z")]


class Worker:
    """One `celery worker`, in a process group of its own with its pool's children."""

    def __init__(self, command, environment, log):
        self.name, self.log = log.stem, log
        with log.open("w") as output:
            self.process = Tethered(
                command, cwd=ROOT, env=environment, stdout=output, stderr=output, start_new_session=True
            )

    def wait_ready(self):
        wait_until(self._is_ready, f"{self.name} to start", seconds=60)
        return self

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return " ready." in self.log.read_text()

    def children(self):
        return [pid for pid in group_members(self.process.pid) if pid != self.process.pid]

    def signal(self, number):
        """Signal the worker and its children: SIGSTOP freezes them, and SIGCONT thaws them."""
        if self.process.returncode is None:  # once it is reaped, its id may be another's
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def kill(self):
        """As if its machine had lost power."""
        self.signal(signal.SIGKILL)
        self.process.wait()


class Fleet:
    """Workers of the Celery app in the module `app`, logging to `directory`. Use it in a `with` block."""

    def __init__(self, app, directory, **environment):
        directory.mkdir(parents=True, exist_ok=True)
        self.app, self.directory, self.workers = app, directory, []
        self.environment = {**os.environ, **environment}

    def start(self, count=1, *, pool="prefork", concurrency=2, options=()):
        """Start more workers, and return them once they are ready."""
        started = [self.launch(pool=pool, concurrency=concurrency, options=options) for _ in range(count)]
        return [worker.wait_ready() for worker in started]

    def launch(self, *, pool="prefork", concurrency=2, options=()):
        """Start a worker without waiting for it."""
        name = f"worker-{len(self.workers) + 1}"
        command = [sys.executable, "-m", "celery", f"--app={self.app}", "worker", f"--hostname={name}@test"]
        command += [f"--pool={pool}", f"--concurrency={concurrency}", "--loglevel=info", *options]
        command += ["--without-mingle", "--without-gossip", "--without-heartbeat"]
        self.workers.append(Worker(command, self.environment, self.directory / f"{name}.log"))
        return self.workers[-1]

    def logs(self):
        return "\n".join(worker.log.read_text() for worker in self.workers)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for worker in self.workers:
            worker.kill()
