"""Have each worker take its share of the sweep."""

import logging
import os
from collections import defaultdict
from functools import partial
from hashlib import sha256
from threading import Event, Lock, Thread
from typing import Any

from celery.bootsteps import StartStopStep

from guard import Guard, GuardError, queues
from guard.integrations.celery._lane_task import LaneTask

LONGEST_INTERVAL = 30.0
MOST_RUNS = 10_000

log = logging.getLogger("guard.celery")

# Kombu takes locks as it publishes. A pool's child that was forked meanwhile would wait for them for ever.
_publishing = Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_publishing.acquire, after_in_parent=_publishing.release, after_in_child=_publishing.release
    )


class Sweeper(StartStopStep):
    """Sweep from a thread for each guard, which needs no slot of the pool and holds up no consumer."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent, **options)
        self._stopped = Event()

    def start(self, parent: Any) -> None:
        by_guard: dict[Guard, dict[str, LaneTask]] = defaultdict(dict)
        for name, task in parent.app.tasks.items():
            if isinstance(task, LaneTask):
                by_guard[task.guard][name] = task
        for guard, tasks in by_guard.items():
            keep_sweeping = partial(self._keep_sweeping, guard, tasks)
            Thread(target=keep_sweeping, name="turnguard-sweep", daemon=True).start()

    def stop(self, parent: Any) -> None:
        self._stopped.set()

    def terminate(self, parent: Any) -> None:
        self.stop(parent)

    def _keep_sweeping(self, guard: Guard, tasks: dict[str, LaneTask]) -> None:
        def publish(message: queues.Message) -> None:
            with _publishing:
                tasks[message.task].publish_stored(message)

        halves = [task.resend_after / 2 for task in tasks.values() if task.resend_after]
        interval = min([LONGEST_INTERVAL, *halves])
        # Workers with other tasks can't publish these, so they must not take this sweep.
        name = sha256(repr(sorted(tasks)).encode()).hexdigest()[:16]
        while not self._stopped.wait(interval):
            try:
                if queues.take_sweep(guard, name, interval):
                    queues.sweep(guard, tasks, publish, most_runs=MOST_RUNS, claim=interval)
            except Exception as error:
                is_expected = isinstance(error, GuardError)
                log.warning(
                    "a sweep failed; another follows in %g s: %s", interval, error, exc_info=not is_expected
                )
