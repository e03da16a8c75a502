"""A guarded Celery turn against the same task unguarded. This module is also the workers' app."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import redis
from celery import Celery

from benchmarks.timing import Rows, Times, endless, repeated
from guard import Guard, Turn
from guard.integrations.celery import End, Finish, TurnTask
from tests.support.fleet import Fleet

URL = os.environ["TURNGUARD_URL"]
app, guard, client = Celery(broker=URL), Guard.from_url(URL), redis.Redis.from_url(URL)

STALLS = ("no_progress_warn", "no_progress_stop", "nothing_new_warn", "nothing_new_stop")


@app.task(base=TurnTask, guard=guard)
def guarded(turn: Turn, last: int) -> End | Finish:
    if turn.number < last:
        return End()
    client.rpush("done", "")
    return Finish()


@app.task(acks_late=True, reject_on_worker_lost=True, ignore_result=True)
def unguarded(number: int, last: int) -> None:
    if number < last:
        unguarded.delay(number + 1, last)
    else:
        client.rpush("done", "")


def measures(directory: Path) -> Rows:
    yield from chains(directory)
    yield from starts()


def starts() -> Rows:
    """No worker runs, and the messages go to a queue of their own."""
    task: Any = app.task(base=TurnTask, guard=guard, name="unheard", queue="unheard")(guarded.run)
    runs = {lanes: guard.start(f"{lanes} lanes") for lanes in (10, 5000)}
    for lanes, run in runs.items():
        for lane in range(lanes):
            task.start(run, 1, lane=str(lane))
    works = {str(lanes): repeated(partial(task.start, run, 1, lane="5")) for lanes, run in runs.items()}
    times = Times(works, 50, rounds=15)
    for run in runs.values():
        run.stop()
    yield "task.start with 5,000 lanes, against 10", f"{times.ratio('5000', '10'):.2f}x"


def chains(directory: Path) -> Rows:
    task: Any = guarded

    def ours(length: int) -> None:
        task.start(guard.start(os.urandom(6).hex(), endless(**dict.fromkeys(STALLS))), length)
        assert client.blpop(["done"], 4)

    def plain(length: int) -> None:
        unguarded.delay(1, length)
        assert client.blpop(["done"], 4)

    with Fleet(__name__, directory) as fleet:
        fleet.start(concurrency=1)
        times = Times({"guarded": ours, "unguarded": plain}, 100, rounds=15)
    yield (
        "a guarded Celery turn, over the same task unguarded",
        f"{times.ratio('guarded', 'unguarded'):.2f}x, {times.microseconds('guarded'):.0f} µs",
    )
