"""Runs on four Celery workers, through kills, lost replies, duplicates and outages of their one Redis.

CHAOS_SEED fixes the scripts and the planned faults; the timing is the machine's. CHAOS_FULL=1 is 200 runs.
"""

import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest
import redis
from kombu.exceptions import OperationalError

from guard import GuardUnavailable
from tests.chaos import judge
from tests.chaos.agent import LEASE, build_task
from tests.chaos.plan import FULL, POINTS, SCRIPTS, SHORT, plan_outages, plan_runs
from tests.chaos.record import Record, only
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer, keys_without_ttl, wait_until

SEED = int(os.environ.get("CHAOS_SEED") or 1)
SIZE = FULL if os.environ.get("CHAOS_FULL") == "1" else SHORT
WORKERS = 4
RUNS_AT_ONCE = 30
LOST_REPLIES = 0.04
RESEND_AFTER = 3


@pytest.mark.chaos
def test_every_promise_holds_on_a_fleet_under_faults(tmp_path, capsys):
    random, record, began = Random(SEED), Record(tmp_path), time.monotonic()
    runs = plan_runs(SIZE, random)
    outages = plan_outages(SIZE, runs, random)
    with (
        RedisServer(tmp_path / "redis", "--appendonly", "yes", "--appendfsync", "always") as server,
        Proxy(server.port, lambda: random.random() < LOST_REPLIES) as proxy,
        server.client() as client,
    ):
        task = build_task(server.url, server.url, record)
        addresses = {"GUARD_URL": proxy.url, "BROKER_URL": server.url, "RECORD": str(tmp_path)}
        with task.app, task.guard:
            with Fleet("tests.chaos.worker", tmp_path, **addresses) as fleet:
                fleet.start(WORKERS)
                play(task, runs, outages, server, fleet)
                wait_until(lambda: keep_staffed(fleet) and is_drained(client), "the last messages", 90)
            notes, complaints = record.by_run(), []
            for run_id, (name, _) in runs.items():
                run = task.guard.run(run_id)
                stored = patiently(run.snapshot), patiently(run.events)
                complaints += judge.complaints(SCRIPTS[name], notes[run_id], *stored)
        assert keys_without_ttl(client, "guard:*") == []

    faults = [note for of_run in notes.values() for note in only("fault", of_run)]
    figures = tally(notes, faults) | {"lost reply": proxy.lost, "seconds": round(time.monotonic() - began)}
    with capsys.disabled():
        print(
            f"\nseed {SEED}, {len(runs)} runs:", *(f"{n:>8}  {name}" for name, n in figures.items()), sep="\n"
        )
    assert not complaints, "\n".join(complaints)

    for kind in "child kill", "worker kill", "duplicate", "poison", "freeze", "restart", "lost reply":
        assert figures.get(kind), f"no {kind} happened"
    assert figures["refused as busy"] + figures["refused as done"], "no second delivery reached the guard"
    for action in "child kill", "duplicate", *(["worker kill"] if SIZE is FULL else []):
        assert {fault.point for fault in faults if fault.action == action} == set(POINTS), action
    # Kombu has one popped message in hand in each worker, and loses it only with the worker or Redis.
    lost = figures["messages lost by the broker"]
    assert lost <= figures["worker kill"] + WORKERS * figures["restart"]
    assert figures["resends"] <= lost + WORKERS  # a message in hand looks lost for a moment


def play(task, runs, outages, server, fleet):
    """Return once every run has its verdict, or the time is up."""
    deadline, outages = time.monotonic() + SIZE.seconds, list(outages)
    with ThreadPoolExecutor(RUNS_AT_ONCE) as producers:
        waits = [producers.submit(produce, task, server, run_id, *runs[run_id], deadline) for run_id in runs]
        while not all(wait.done() for wait in waits):
            keep_staffed(fleet)
            if outages and task.record.count("attempt") >= outages[0][0]:
                interrupt(server, kind := outages.pop(0)[1])
                task.record.note(None, "fault", action=kind, point=None)
            time.sleep(0.05)
    for wait in waits:
        wait.result()
    assert {worker.process.poll() for worker in fleet.workers} <= {None, -signal.SIGKILL}, "a worker gave up"


def produce(task, server, run_id, name, faults, deadline):
    run = patiently(lambda: task.guard.start(run_id, SCRIPTS[name].policy))
    started = patiently(lambda: task.start(run, name, faults))
    task.record.note(run_id, "waiting")

    def resend_unless_merely_slow():
        """A spare message could carry on a run that the protocol drops."""
        with suppress(redis.RedisError), server.client() as client:
            if stays_absent(client, run_id) and not run.snapshot().verdict:
                task.start(run, name, faults)

    started = replace(started, _resend=resend_unless_merely_slow)
    with suppress(TimeoutError):  # the judge names the run
        verdict = started.wait(max(0, deadline - time.monotonic()), resend_after=RESEND_AFTER)
        task.record.note(run_id, "told", verdict=verdict.model_dump(mode="json"))


def patiently(call):
    def answer():
        with suppress(GuardUnavailable, OperationalError):
            return [call()]

    return wait_until(answer, "Redis to be back", 60)[0]


def interrupt(server, kind):
    """Long enough for calls to time out and for leases to lapse."""
    if kind == "freeze":
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(LEASE + 0.5)
        server.process.send_signal(signal.SIGCONT)
    else:
        server.kill()
        time.sleep(LEASE)
        server.start()


def keep_staffed(fleet):
    for _ in range(WORKERS - sum(worker.process.poll() is None for worker in fleet.workers)):
        fleet.launch()
    return True


def is_drained(client):
    """Twice, as a message that has just been popped is in neither place."""
    for _ in range(2):
        time.sleep(0.25)
        if any(client.pipeline().llen("celery").hlen("unacked").execute()):
            return False
    return True


def stays_absent(client, run_id):
    """For 5 s, as a busy worker can take seconds to record a message that it has popped."""
    for _ in range(20):
        time.sleep(0.25)
        queued, unacknowledged = client.pipeline().lrange("celery", 0, -1).hvals("unacked").execute()
        if any(f"'{run_id}'".encode() in message for message in queued + unacknowledged):
            return False
    return True


def tally(notes, faults):
    runs = [of_run for run_id, of_run in notes.items() if run_id]
    kinds = Counter(note.kind for of_run in runs for note in of_run)
    reports = [judge.token_reports(of_run) for of_run in runs]
    return dict(sorted(Counter(fault.action for fault in faults).items())) | {
        "turns": sum(len({note.number for note in only("attempt", of_run)}) for of_run in runs),
        "attempts": kinds["attempt"],
        "deliveries": kinds["delivered"],
        "refused as busy": kinds["TurnBusy"],
        "refused as done": kinds["TurnDone"],
        "verdicts told": kinds["told"],
        "usage reports acknowledged": sum(len(acknowledged) for acknowledged, _ in reports),
        "usage reports unanswered": sum(len(unanswered) for _, unanswered in reports),
        "messages lost by the broker": sum(len(judge.unhandled(of_run)) for of_run in runs),
        "resends": sum(len(judge.resends(of_run)) for of_run in runs),
    }
