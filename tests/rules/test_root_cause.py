"""The same failure, turn after turn."""

import pytest

from guard import ToolResult
from tests.support.turns import failure, fresh, kinds, lane_of, play, read, start, stopped, story


@pytest.mark.parametrize(
    ("error", "strikes"),
    [
        ("policy_denied", [2, 2, 2]),
        ("tool_error", [1, 2, 2]),
        ("non_zero_exit", [1, 1, 2]),
        ("timeout", [1, 1, 2]),
        ("not_found", [1, 1, 2]),
    ],
)
def test_catch_all_codes_are_narrowed(guard, error, strikes):
    run = start(guard)
    seconds = {"other output": ("a", "y"), "other arguments": ("b", "x"), "the same": ("a", "x")}
    for lane, second in seconds.items():
        play(run, [failure(error, "a", "x"), failure(error, *second)], lane)
    assert [lane_of(run, lane).strikes for lane in seconds] == strikes


def test_empty_scopes_narrow_nothing(guard):
    verdict = stopped(play, start(guard, error_scopes={}), [failure("timeout") for _ in range(3)])
    assert str(verdict) == "stuck/repeated_root_cause"


def test_exceptions_are_one_cause_only_if_they_are_alike(guard):
    run = start(guard)
    play(run, [ToolResult("write", n, None, error) for n, error in enumerate([KeyError(1), OSError(1)])])
    assert lane_of(run).strikes == 1
    play(run, [ToolResult("write", 2, None, OSError(1))])
    assert lane_of(run).strikes == 2


def test_another_tool_or_code_drops_the_streak(guard):
    turns = [failure(), failure(tool="move"), failure(), failure("invalid_arguments")]
    run = start(guard)
    play(run, turns)
    assert lane_of(run).strikes == 1
    assert "warning/repeated_root_cause" not in story(run)


def test_each_cause_of_a_turn_gets_a_strike(guard):
    run = start(guard)
    turn = (
        run.begin().next([failure(tool="a"), failure(tool="b")]).next([failure(tool="c"), failure(tool="b")])
    )
    assert [(item.tool, item.error, item.count) for item in turn.advice] == [("b", "policy_denied", 2)]
    assert str(stopped(turn.end, [failure(tool="b")])) == "stuck/repeated_root_cause"


def test_new_evidence_clears_the_streak_even_beside_a_failure(guard):
    run = start(guard)
    play(run, [failure(), failure(), [failure(), fresh()]])
    assert (lane_of(run).strikes, lane_of(run).warnings) == (0, [])


def test_old_evidence_and_empty_turns_leave_the_streak_alone(guard):
    run = start(guard)
    verdict = stopped(play, run, [read(), failure(), read(), [], [read(), failure()], failure()])
    assert (verdict.reason, verdict.turns) == ("repeated_root_cause", 6)


def test_the_warning_outlasts_its_streak_until_a_success_brings_new_evidence(guard):
    run = start(guard)
    play(run, [failure(), failure(), failure("not_found")])
    assert (lane_of(run).no_progress, lane_of(run).warnings) == (0, ["repeated_root_cause"])
    play(run, [fresh(), failure(), failure()])
    assert kinds(run.begin()) == ["repeated_root_cause"]
    assert story(run, "warning", "warning_cleared") == [
        "warning/repeated_root_cause",
        "warning_cleared/repeated_root_cause",
        "warning/repeated_root_cause",
    ]


def test_without_a_warning_the_stop_still_comes(guard):
    run = start(guard, root_cause_warn=None)
    assert stopped(play, run, [failure() for _ in range(9)]).turns == 3
    assert story(run, "warning", "advice") == []


def test_without_a_stop_it_only_warns(guard):
    run = start(guard, root_cause_stop=None, no_progress_warn=None)
    assert play(run, [failure() for _ in range(6)]) == {3: ["repeated_root_cause"]}


def test_root_cause_comes_before_no_progress(guard):
    run = start(guard, no_progress_warn=2, no_progress_stop=3)
    assert stopped(play, run, [failure() for _ in range(3)]).reason == "repeated_root_cause"


def test_turns_that_began_before_the_warning_cannot_stop_the_run(guard):
    run = start(guard, no_progress_warn=None)
    for turn in [run.begin() for _ in range(5)]:
        turn.end([failure()])
    told = run.begin()
    assert kinds(told) == ["repeated_root_cause"]
    assert stopped(told.end, [failure()]).reason == "repeated_root_cause"


def test_an_agent_that_takes_a_lane_over_inherits_no_strikes_or_repeats(guard):
    run = guard.start("taken-over")
    for _ in range(2):
        run.steer("research", new_context=True)
        turn = run.begin(lane="research").next([ToolResult("fetch", {}, "no", error="policy_denied")])
        assert not turn.advice
        turn.finish()
    assert run.snapshot().lanes["research"].repeats < 2
