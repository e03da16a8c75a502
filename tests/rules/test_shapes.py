"""Shapes of runs that loop guards tend to get wrong."""

import json
from datetime import timedelta
from itertools import cycle, islice

import pytest

from guard import Policy, ToolResult, ToolRule
from tests.support.turns import fresh, kinds, pass_time, play, read, start, stopped, story

SLEEP = ToolResult("sleep", {"seconds": 5}, None)
POLLING = {"sleep": ToolRule(poll=True)}
TEN_FILES = [read(f"file-{n}") for n in range(10)]


def stall(run, turns, reason="no_progress"):
    """Play turns that must be stopped for lack of progress, and return how many that took."""
    verdict = stopped(play, run, turns)
    assert (verdict.outcome, verdict.reason) == ("stuck", reason)
    return verdict.turns


def completes(run):
    return run.begin().finish().outcome == "completed" and story(run, "warning") == []


def recover_context(run):
    turn = run.begin()
    turn.charge(context_recoveries=1)
    turn.end()


def test_a_log_tail_with_a_new_line_each_time_is_never_stopped(guard):
    run = start(guard)
    play(run, [ToolResult("tail", {"path": "build.log"}, f"step {n}") for n in range(20)])
    assert completes(run)


def test_sleeping_thirty_times_is_silent_under_poll(guard):
    assert stall(guard.start("plain"), [SLEEP] * 30) == 9
    run = start(guard, tools=POLLING)
    assert play(run, [SLEEP] * 30) == {}
    assert completes(run)


def test_sleeping_for_1500_turns_is_stopped_under_poll(connect, server):
    run = start(connect(server.url), tools=POLLING, max_turns=2000)
    assert stall(run, [SLEEP] * 1500) == 1 + 100 + 8  # new evidence, the waits, the streak


def test_failing_tests_then_lint_then_types_earn_no_warning(guard):
    run = start(guard)
    checks = [
        ToolResult("bash", {"cmd": cmd}, "failed", "non_zero_exit") for cmd in ("test", "lint", "types")
    ]
    assert play(run, checks) == {}
    assert completes(run)


@pytest.mark.parametrize("same_turn", [True, False])
def test_a_constant_click_beside_a_changing_snapshot_is_never_stopped(guard, same_turn):
    run = start(guard)
    for page in range(20):
        calls = [ToolResult("click", {"on": "Next"}, "ok"), ToolResult("snapshot", {}, f"page {page}")]
        play(run, [calls] if same_turn else calls)
    assert completes(run)


def test_reading_ten_files_again_after_a_context_recovery_is_no_stall(guard):
    assert stall(guard.start("plain"), TEN_FILES * 2) == 18
    run = start(guard)
    play(run, TEN_FILES)
    recover_context(run)
    assert play(run, TEN_FILES) == {}
    assert completes(run)


def test_a_loop_that_outlives_a_context_recovery_is_stopped(guard):
    run = start(guard)
    play(run, TEN_FILES)
    recover_context(run)
    assert stall(run, TEN_FILES * 5) == 10 + 1 + 10 + 8


def test_three_calls_in_a_cycle_are_stopped(guard):
    assert stall(start(guard), islice(cycle(map(read, "ABC")), 100)) == 3 + 8


def as_object(n):
    return {"status": "clean", "process": {"duration": n / 10, "pid": 4000 + n}}


def as_json_text(n):
    return json.dumps(as_object(n))


def as_prose(n):
    return f"clean in {n / 10}s (pid {4000 + n})"


@pytest.mark.parametrize(
    ("output", "rule"),
    [
        (as_object, ToolRule(ignore_result=["duration", "pid"])),
        (as_json_text, ToolRule(ignore_result=["duration", "pid"])),
        (as_json_text, ToolRule(mask=[r'"(duration|pid)": [\d.]+'])),
        (as_prose, ToolRule(mask=[r"in [\d.]+s", r"pid \d+"])),
    ],
    ids=["ignore in an object", "ignore in JSON text", "mask in JSON text", "mask in prose"],
)
def test_a_result_that_differs_only_in_duration_and_pid_is_stopped_sooner_under_a_rule(guard, output, rule):
    turns = [ToolResult("status", {}, output(n)) for n in range(20)]
    assert stall(guard.start("plain"), turns, "nothing_new") == 17
    assert stall(start(guard, tools={"status": rule}), turns) == 9


def test_a_draft_with_a_reworded_reason_is_stopped_under_ignore_arguments(guard):
    turns = [ToolResult("send", {"draft": "Hello", "reason": f"wording {n}"}, "queued") for n in range(12)]
    plain = guard.start("plain")
    play(plain, turns)
    assert completes(plain)
    assert stall(start(guard, tools={"send": ToolRule(ignore_arguments=["reason"])}), turns) == 9


def test_nothing_but_thinking_is_stopped_unless_a_rule_allows_it(guard):
    turns = [ToolResult("think", {"thought": f"idea {n}"}, "") for n in range(20)]
    assert stall(guard.start("plain"), turns, "nothing_new") == 16
    named = guard.start("named", Policy(tools={"think": ToolRule()}))
    play(named, turns)
    assert completes(named)
    assert stall(start(guard, tools={"think": ToolRule(progress=False)}), turns) == 8


def test_a_parent_may_poll_for_as_long_as_its_sub_agent_makes_progress(guard):
    run = start(guard)
    check = ToolResult("check_task", {"task": "research"}, "running")
    for _ in range(20):
        play(run, [fresh()], lane="research")
        play(run, [check])
    assert story(run, "warning") == []
    assert stall(run, [check] * 20) == 40 + 8


def test_a_paused_wait_of_22_hours_costs_no_time_and_no_keys(guard, store):
    run = start(guard, ttl=timedelta(hours=3))
    play(run, [fresh()])
    run.pause()
    wait = 22 * 3600
    assert min(map(store.ttl, store.keys("guard:{r}:*"))) > wait
    pass_time(store, wait)
    run.resume()
    assert completes(run)


def test_the_same_wait_without_a_pause_runs_out_of_time(guard, store):
    run = start(guard)
    pass_time(store, 22 * 3600)
    assert stopped(run.begin).reason == "wall_time"


def test_the_last_allowed_turn_is_marked_and_can_give_the_answer(guard):
    turn = start(guard, max_turns=3).begin()
    while not turn.last:
        turn = turn.next([fresh()])
    assert (turn.number, kinds(turn)) == (3, [])
    assert turn.finish().outcome == "completed"
