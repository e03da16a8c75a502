"""Whole runs under the default policy."""

from itertools import cycle, islice

import pytest

from guard import RunStopped, ToolResult, ToolRule
from tests.support.turns import failure, fresh, kinds, play, read, start, stopped


def loop(run, results):
    """One call a turn, as a single process would. Returns the advice by turn, and any stop."""
    told, turn = {}, run.begin()
    try:
        for result in results:
            turn = turn.next([result])
            if turn.advice:
                told[turn.number] = kinds(turn)
    except RunStopped as stop:
        return told, f"{stop.verdict} as turn {turn.number} ends"
    return told, None


def test_one_call_with_one_result_for_ever(guard):
    assert loop(start(guard), [read()] * 50) == (
        {4: ["repeated_call"], 6: ["repeated_call", "no_progress"], 9: ["repeated_call"]},
        "stuck/no_progress as turn 9 ends",
    )


def test_two_calls_alternating(guard):
    assert loop(start(guard), islice(cycle([read("a", "x"), read("b", "y")]), 50)) == (
        {6: ["repeated_evidence"], 7: ["repeated_evidence", "no_progress"]},
        "stuck/no_progress as turn 10 ends",
    )


def test_different_calls_that_are_all_denied(guard):
    assert loop(start(guard), [failure() for _ in range(50)]) == (
        {3: ["repeated_root_cause"]},
        "stuck/repeated_root_cause as turn 3 ends",
    )


def test_two_denials_and_then_an_answer(guard):
    turn = start(guard).begin().next([failure()]).next([failure()])
    assert (turn.number, kinds(turn)) == (3, ["repeated_root_cause"])
    assert str(stopped(turn.finish)) == "stuck/repeated_root_cause"


def test_three_failures_in_one_turn(guard):
    turn = start(guard).begin().next([failure("invalid_arguments") for _ in range(3)])
    assert (turn.advice, turn.reminder) == ([], None)


def test_a_long_run_of_different_reads(guard):
    run = start(guard)
    assert loop(run, [fresh() for _ in range(75)]) == ({}, None)
    assert str(run.begin().finish()) == "completed"


@pytest.mark.parametrize(("poll", "reminded"), [(False, [4, 6, 9]), (True, [])])
def test_one_call_with_a_new_result_each_time(guard, poll, reminded):
    run = start(guard, tools={"read": ToolRule(poll=poll)})
    told = {number: ["repeated_call"] for number in reminded}
    assert loop(run, [read(result=n) for n in range(30)]) == (told, None)


def test_edits_and_failing_tests_in_turn(guard):
    run = start(guard)
    for n in range(10):
        assert play(run, [fresh("edit"), ToolResult("test", {}, f"{n} failed", "non_zero_exit")]) == {}
    assert run.begin().advice == []
