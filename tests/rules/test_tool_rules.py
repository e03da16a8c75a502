"""Polls, waits, tools that are never progress, and what fingerprints leave out."""

import pytest

from guard import ToolResult, ToolRule
from tests.support.turns import failure, fresh, kinds, lane_of, play, read, start, stopped

POLLS = {"status": ToolRule(poll=True)}
PENDING = read(tool="status")


def streaks(run, lane="main"):
    state = lane_of(run, lane)
    return state.waits, state.no_progress


def test_a_poll_gets_no_reminder_and_does_not_break_a_row(guard):
    turn = start(guard, tools=POLLS).begin().next([read(), PENDING, PENDING] * 3)
    assert [(item.kind, item.tool) for item in turn.advice] == [("repeated_call", "read")]


def test_waits_are_free_up_to_max_waits(guard):
    run = start(guard, tools=POLLS, max_waits=3, no_progress_warn=1, no_progress_stop=2)
    assert play(run, [PENDING] * 4) == {}
    assert streaks(run) == (3, 0)
    verdict = stopped(play, run, [PENDING] * 9)
    assert (verdict.reason, verdict.turns) == ("no_progress", 6)


@pytest.mark.parametrize(("max_waits", "streak"), [(0, 2), (None, 0)])
def test_waits_can_be_refused_or_unlimited(guard, max_waits, streak):
    run = start(guard, tools=POLLS, max_waits=max_waits)
    play(run, [PENDING] * 3)
    assert lane_of(run).no_progress == streak


def test_a_wait_leaves_the_streak_and_only_progress_renews_the_allowance(guard):
    run = start(guard, tools=POLLS)
    play(run, [PENDING, [], PENDING, [], PENDING])
    assert streaks(run) == (2, 2)
    play(run, [read(result="done", tool="status")])
    assert streaks(run) == (0, 0)


def test_the_timeout_of_a_poll_is_a_wait_and_neither_a_strike_nor_progress(guard):
    run = start(guard, tools=POLLS)
    play(run, [failure(), *[failure("timeout", "a", "x", "status")] * 3])
    assert streaks(run) == (3, 1)
    assert stopped(play, run, [failure(), failure()]).reason == "repeated_root_cause"


def test_any_other_failure_of_a_poll_is_a_strike(guard):
    run = start(guard, tools=POLLS)
    play(run, [failure(tool="status")])
    assert (streaks(run), lane_of(run).strikes) == ((0, 1), 1)


def test_a_poll_beside_another_call_is_no_wait(guard):
    run = start(guard, tools=POLLS)
    play(run, [[PENDING, read()], [PENDING, read()], [read(), PENDING]])
    assert streaks(run) == (0, 2)


def test_main_waits_once_for_each_spell_of_progress_in_another_lane(guard):
    run = start(guard)
    play(run, [read()])
    play(run, [fresh(), fresh()], "sub")
    play(run, [read(), read()])
    assert streaks(run) == (1, 1)


@pytest.mark.parametrize("results", [[], [read(), failure()]], ids=["no calls", "a failure"])
def test_main_waits_only_with_calls_that_all_succeed(guard, results):
    run = start(guard)
    play(run, [read()])
    play(run, [fresh()], "sub")
    play(run, [results, read()])
    assert streaks(run) == (0, 2)


def test_no_other_lane_waits_for_its_neighbours(guard):
    run = start(guard)
    for lane, result in [("sub", read()), ("main", fresh()), ("other", fresh()), ("sub", read())]:
        play(run, [result], lane)
    assert streaks(run, "sub") == (0, 1)


def test_thinking_is_never_progress_and_clears_no_strike(guard):
    run = start(guard, tools={"think": ToolRule(progress=False)})
    play(run, [failure(), fresh("think"), [fresh("think"), failure()]])
    assert (lane_of(run).strikes, lane_of(run).no_progress) == (2, 3)
    play(run, [failure("not_found", tool="think")])
    assert lane_of(run).no_progress == 4


def test_globs_match_whole_names_and_an_exact_name_comes_first(guard, make_guard):
    start(guard, tools={"job_*": ToolRule(poll=True), "job_kill": ToolRule()})
    tools = ["job_status", "job_kill", "my_job_status", "JOB_status"]
    turn = make_guard().run("r").begin().next([read(tool=tool) for tool in tools for _ in range(3)])
    assert [item.tool for item in turn.advice] == tools[1:]


@pytest.mark.parametrize(
    ("rule", "noisy"),
    [
        (ToolRule(ignore_arguments=["id"]), lambda n: ({"deep": [{"id": n, "q": 1}]}, "x")),
        (ToolRule(ignore_result=["took"]), lambda n: ({}, {"deep": [{"took": n, "rows": 1}]})),
        (ToolRule(mask=[r"\d+ ms"]), lambda n: ({"q": f"in {n} ms"}, [f"took {n} ms"])),
    ],
    ids=["ignore_arguments", "ignore_result", "mask"],
)
def test_noise_is_left_out_for_that_tool_alone(guard, rule, noisy):
    run = start(guard, tools={"quiet": rule}, repeat_thresholds=None)
    turn = run.begin().next([ToolResult("quiet", *noisy(n)) for n in range(3)])
    assert kinds(turn) == ["repeated_evidence"]
    assert kinds(turn.next([ToolResult("loud", *noisy(n)) for n in range(3)])) == []


def test_what_is_not_left_out_still_counts(guard):
    run = start(guard, tools={"read": ToolRule(ignore_arguments=["id"], mask=[r"\d+ ms"])})
    for result in [{"id": 1}, {"id": 2}, "1 ms ok", "1 ms bad"]:
        play(run, [read(result=result)])
        assert lane_of(run).no_progress == 0
