"""Eight processes on one run."""

import multiprocessing
import time
from collections import Counter
from contextlib import suppress

from guard import Guard, Policy, RunStopped, ToolResult, TurnBusy, Usage

WORKERS = 8


def work(guard, heard, start_line, reports, result_of):
    run, advice, turns, tokens = guard.run("shared"), [], [], 0
    heard.clear()
    start_line.wait(30)
    try:
        while True:
            turn = run.begin()
            turns.append(turn.number)
            advice += [(item.kind, item.tool) for item in turn.advice]
            tokens += 7
            turn.end(result_of(turn.number), usage=Usage(7))
    except RunStopped as stop:
        reports.put(
            {"verdict": stop.verdict, "advice": advice, "turns": turns, "tokens": tokens, "heard": heard}
        )


def share(server, policy, result_of):
    heard = []
    # The guard has an open connection when it is forked.
    with Guard.from_url(server.url, timeout=10, on_event=heard.append) as guard:
        run = guard.start("shared", policy)
        context = multiprocessing.get_context("fork")
        start_line, reports = context.Barrier(WORKERS), context.Queue()
        workers = [
            context.Process(target=work, args=(guard, heard, start_line, reports, result_of))
            for _ in range(WORKERS)
        ]
        for worker in workers:
            worker.start()
        told = [reports.get(timeout=60) for _ in workers]
        for worker in workers:
            worker.join()
        snapshot, events = run.snapshot(), run.events()

    assert [report["verdict"] for report in told] == [snapshot.verdict] * WORKERS
    assert sorted(n for report in told for n in report["turns"]) == list(range(1, snapshot.turns + 1))
    assert snapshot.tokens == sum(report["tokens"] for report in told)
    announced = sorted(
        (event for report in told for event in report["heard"]), key=lambda event: event.sequence
    )
    assert announced == events[1:]
    return told, snapshot, events


def test_all_hear_one_verdict_and_the_counters_are_exact(server):
    told, snapshot, events = share(server, Policy(max_turns=2000), lambda n: [ToolResult("read", n, n)])
    assert (str(snapshot.verdict), snapshot.turns) == ("budget_exhausted/turns", 2000)
    assert [event.kind for event in events] == ["started", "warning", "terminated"]
    assert sum(bool(report["turns"]) for report in told) > 1


def test_each_reminder_reaches_exactly_one_turn(server):
    # Each of 50 tools is called 20 times, beside a call that keeps the run making progress.
    def results(n):
        return [ToolResult(f"tool{n % 50}", {}, "same"), ToolResult("read", n, n)]

    told, _, _ = share(server, Policy(max_turns=1000, ledger_size=2000), results)
    reminders = Counter(item for report in told for item in report["advice"])
    assert reminders == {("repeated_evidence", f"tool{n}"): 1 for n in range(50)}


def test_a_stall_is_warned_of_once_before_it_stops_them_all(server):
    policy = Policy(
        repeat_thresholds=None, evidence_threshold=None, nothing_new_warn=None, nothing_new_stop=None
    )
    told, snapshot, events = share(server, policy, lambda n: [ToolResult("read", {}, "same")])
    assert str(snapshot.verdict) == "stuck/no_progress"
    assert [item for report in told for item in report["advice"]] == [("no_progress", "read")]
    assert [event.kind for event in events] == ["started", "warning", "advice", "terminated"]


def spend_within_a_hold(guard, start_line):
    start_line.wait(30)
    with suppress(RunStopped):
        while True:
            try:
                turn = guard.run("shared").begin(reserve=Usage(500))
            except TurnBusy:
                time.sleep(0.01)
            else:
                time.sleep(0.1)  # the model call, while the others ask
                turn.end([ToolResult("read", turn.number, "")], usage=Usage(500))


def test_twenty_workers_that_reserve_spend_no_more_than_the_limit(server):
    with Guard.from_url(server.url, timeout=10) as guard:
        run = guard.start("shared", Policy(max_tokens=1000))
        context = multiprocessing.get_context("fork")
        start_line = context.Barrier(20)
        workers = [context.Process(target=spend_within_a_hold, args=(guard, start_line)) for _ in range(20)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(60)
        snapshot = run.snapshot()
    assert [worker.exitcode for worker in workers] == [0] * 20
    assert (snapshot.turns, snapshot.tokens, str(snapshot.verdict)) == (2, 1000, "budget_exhausted/tokens")
