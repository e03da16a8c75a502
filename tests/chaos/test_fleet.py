"""Runs that no producer waits for, through kills, deleted messages, lost replies, duplicates and outages.

CHAOS_SEED fixes the scripts and the planned faults; the timing is the machine's. CHAOS_FULL=1 is 200 runs.
"""

import json
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from random import Random

import pytest
from kombu.exceptions import OperationalError

from guard import GuardUnavailable, RunStopped
from tests.chaos import judge
from tests.chaos.agent import LEASE, build_task
from tests.chaos.plan import FULL, POINTS, SCRIPTS, SHORT, plan_deletions, plan_outages, plan_runs
from tests.chaos.record import Record, only
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from tests.support.rabbitmq import RabbitServer, needs_rabbitmq
from tests.support.servers import RedisServer, keys_without_ttl, wait_until

SEED = int(os.environ.get("CHAOS_SEED") or 1)
SIZE = FULL if os.environ.get("CHAOS_FULL") == "1" else SHORT
RUNS_AT_ONCE = 30
LOST_REPLIES = 0.04


@pytest.mark.chaos
@pytest.mark.parametrize("broker", ["redis", pytest.param("rabbitmq", marks=needs_rabbitmq)])
def test_every_promise_holds_on_a_fleet_under_faults(broker, tmp_path, capsys):
    random, record, began = Random(SEED), Record(tmp_path), time.monotonic()
    runs = plan_runs(SIZE, random)
    kinds = ["Redis frozen", "Redis killed"] * SIZE.outages_a_kind + ["RabbitMQ killed"] * 2 * (
        broker != "redis"
    )
    outages, deletions = plan_outages(kinds, runs, random), plan_deletions(SIZE, runs, random)
    with (
        RedisServer(tmp_path / "redis", "--appendonly", "yes", "--appendfsync", "always") as server,
        nullcontext(server) if broker == "redis" else RabbitServer(tmp_path / "rabbit") as broker_server,
        Proxy(server.port, lambda: random.random() < LOST_REPLIES) as proxy,
        server.client() as client,
    ):
        task = build_task(server.url, broker_server.url, record)
        addresses = {"GUARD_URL": proxy.url, "BROKER_URL": broker_server.url, "RECORD": str(tmp_path)}
        with task.app, task.guard:
            with Fleet("tests.chaos.worker", tmp_path, **addresses) as fleet:
                fleet.start(SIZE.workers)
                play(task, runs, outages, deletions, server, broker_server, fleet)
                wait_until(lambda: keep_staffed(fleet) and is_quiet(record), "the last messages", 90)
            notes, complaints, republished = record.by_run(), [], 0
            for run_id, (name, _) in runs.items():
                run = task.guard.run(run_id)
                snapshot, events = patiently(run.snapshot), patiently(run.events)
                complaints += judge.complaints(SCRIPTS[name], notes[run_id], snapshot, events)
                republished += len(only("republished", events))
        assert keys_without_ttl(client, "guard:*") == []

    faults = [note for of_run in notes.values() for note in only("fault", of_run)]
    figures = tally(notes, faults) | {"published again": republished, "lost reply": proxy.lost}
    figures["seconds"] = round(time.monotonic() - began)
    with capsys.disabled():
        rows = (f"{count:>8}  {name}" for name, count in figures.items())
        print(f"\n{broker}, seed {SEED}, {len(runs)} runs:", *rows, sep="\n")
    assert not complaints, "\n".join(complaints)

    for kind in (
        "child kill",
        "worker kill",
        "duplicate",
        "poison",
        "lost reply",
        "deleted",
        "resumed",
        *kinds,
    ):
        assert figures.get(kind), f"no {kind} happened"
    assert figures["refused as busy"] + figures["refused as done"], "no second delivery reached the guard"
    assert figures["runs that only the sweep kept going"]
    for action in ["duplicate", *(["child kill", "worker kill"] if SIZE is FULL else [])]:
        assert {fault.point for fault in faults if fault.action == action} == set(POINTS), action


def play(task, runs, outages, deletions, server, broker_server, fleet):
    """Return once every run has its verdict, or the time is up."""
    deadline, record = time.monotonic() + SIZE.seconds, task.record
    with ThreadPoolExecutor(RUNS_AT_ONCE) as people:
        plays = [people.submit(start_and_watch, task, run_id, *runs[run_id], deadline) for run_id in runs]
        while not all(play.done() for play in plays):
            keep_staffed(fleet)
            attempts = record.count("attempt")
            while deletions and attempts >= deletions[0] and delete_a_message(task):
                deletions.pop(0)
            if outages and attempts >= outages[0][0]:
                kind = outages.pop(0)[1]
                interrupt(broker_server if kind == "RabbitMQ killed" else server, kind)
                record.note(None, "fault", action=kind, point=None)
            time.sleep(0.05)
    for play in plays:
        play.result()
    assert {worker.process.poll() for worker in fleet.workers} <= {None, -signal.SIGKILL}, "a worker gave up"


def start_and_watch(task, run_id, name, faults, deadline):
    """Fire and forget. The watcher only reads, but for one resume, as an operator would give it."""
    run = patiently(lambda: task.guard.start(run_id, SCRIPTS[name].policy))
    patiently(lambda: task.start(run, name, faults))
    while time.monotonic() < deadline:  # after that, the judge names the run
        snapshot = patiently(run.snapshot)
        if snapshot.verdict:
            task.record.note(run_id, "told", verdict=snapshot.verdict.model_dump(mode="json"))
            return
        if snapshot.paused:
            task.record.note(run_id, "resuming")
            through_the_sweep = Random(run_id).random() < 0.5
            with suppress(RunStopped):  # a resend may come that late
                patiently(run.resume if through_the_sweep else lambda: task.resume(run))
        time.sleep(0.5)


def delete_a_message(task):
    """Take the queue's first message off the broker for good, if there is one."""
    with task.app.connection_for_read() as connection:
        message = task.app.amqp.queues["celery"](connection.default_channel).get(no_ack=True)
    if message:
        task.record.note(json.loads(message.body)[0][0], "deleted", message=message.headers["message"])
    return message


def patiently(call):
    def answer():
        with suppress(GuardUnavailable, OperationalError):
            return [call()]

    return wait_until(answer, "the servers to be back", 240)[0]


def interrupt(server, kind):
    """Long enough for calls to time out and for leases to lapse."""
    if kind == "Redis frozen":
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(LEASE + 0.5)
        server.process.send_signal(signal.SIGCONT)
    else:
        server.kill()
        time.sleep(LEASE)
        server.start()


def keep_staffed(fleet):
    for _ in range(SIZE.workers - sum(worker.process.poll() is None for worker in fleet.workers)):
        fleet.launch()
    return True


def is_quiet(record):
    deliveries = record.count("delivered")
    time.sleep(1)
    return record.count("delivered") == deliveries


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
        "deleted": kinds["deleted"],
        "resumed": kinds["resuming"],
        "runs that only the sweep kept going": sum(map(judge.was_rescued, runs)),
    }
