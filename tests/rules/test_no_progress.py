"""Turns that learn nothing, and what forgives them."""

import pytest

from guard import Usage
from tests.support.turns import failure, fresh, kinds, lane_of, play, read, start, stopped, story


def test_four_empty_turns_warn_and_eight_stop(guard):
    run = start(guard)
    assert play(run, [[]] * 7) == {5: ["no_progress"]}
    assert str(stopped(play, run, [[]])) == "stuck/no_progress"


def test_turns_that_never_end_do_not_count(guard):
    run = start(guard, no_progress_warn=1)
    assert [run.begin().advice for _ in range(3)] == [[], [], []]
    assert lane_of(run).no_progress == 0


def test_one_new_result_among_old_ones_is_progress(guard):
    run = start(guard)
    play(run, [read(), read(), [read(), fresh(), failure(), read()]])
    assert lane_of(run).no_progress == 0


@pytest.mark.parametrize(("error", "streak"), [("not_found", 0), ("tool_error", 2), ("policy_denied", 2)])
def test_a_first_failure_is_progress_only_if_its_code_is_scoped_by_call(guard, error, streak):
    run = start(guard)
    play(run, [[], failure(error)])
    assert lane_of(run).no_progress == streak


def test_the_same_failing_test_with_new_output_is_no_progress(guard):
    verdict = stopped(play, start(guard), [failure("non_zero_exit", "tests") for _ in range(20)])
    assert (verdict.reason, verdict.turns) == ("no_progress", 9)


def test_any_earlier_failure_of_the_call_counts_but_no_success(guard):
    run = start(guard)
    play(run, [failure(name="a"), failure("not_found", "a")])
    assert lane_of(run).no_progress == 2
    play(run, [read("b", tool="write"), failure("not_found", "b")])
    assert lane_of(run).no_progress == 0


def test_progress_clears_the_warning_and_it_can_fire_again(guard):
    run = start(guard, no_progress_warn=2)
    assert play(run, [[], [], fresh(), [], [], []]) == {3: ["no_progress"], 6: ["no_progress"]}
    assert story(run, "warning", "warning_cleared") == [
        "warning/no_progress",
        "warning_cleared/no_progress",
        "warning/no_progress",
    ]


def test_a_turn_that_saw_only_an_earlier_warning_cannot_stop_the_run(guard):
    run = start(guard, no_progress_warn=1, no_progress_stop=2)
    play(run, [[]])
    slow = run.begin()
    play(run, [fresh(), []])
    slow.end()
    assert stopped(play, run, [[]]).reason == "no_progress"


def test_a_new_attempt_at_an_untold_turn_cannot_stop_the_run(guard):
    run = start(guard, no_progress_warn=1, no_progress_stop=2)
    run.begin(1)
    run.begin(2).end()
    run.begin(1).end()
    assert kinds(run.begin(3)) == ["no_progress"]


@pytest.fixture(params=["steering", "context recovery"])
def forgive(request):
    if request.param == "steering":
        return lambda run: run.steer()
    return lambda run: run.begin().charge(context_recoveries=1)


def test_forgiving_resets_only_the_no_progress_streak_of_its_lane(guard, forgive):
    run = start(guard, no_progress_warn=2)
    for lane in ("main", "sub"):
        play(run, [failure(name="a"), failure(name="a")], lane)
    forgive(run)
    main, sub = lane_of(run), lane_of(run, "sub")
    assert (main.no_progress, main.strikes, main.repeats, main.warnings) == (0, 2, 2, ["repeated_root_cause"])
    assert (sub.no_progress, len(sub.warnings)) == (2, 2)


def test_forgiving_resets_waits_and_refunds_nothing(guard, forgive):
    run = start(guard, tools={"write": {"poll": True}})
    run.begin().end([failure("timeout")], usage=Usage(7))
    assert lane_of(run).waits == 1
    forgive(run)
    assert (lane_of(run).waits, run.snapshot().tokens) == (0, 7)


def test_steering_does_not_make_old_evidence_new(guard):
    run = start(guard)
    play(run, [read()], "sub")
    run.steer("sub")
    play(run, [read()], "sub")
    assert lane_of(run, "sub").no_progress == 1


def test_after_a_recovery_old_evidence_is_new_once(guard):
    run = start(guard)
    turn = run.begin().next([read("a"), read("b")])
    turn.charge(context_recoveries=1)
    streaks = []
    for name in "aabb":
        turn = turn.next([read(name)])
        streaks.append(lane_of(run).no_progress)
    assert streaks == [0, 1, 0, 1]


def test_a_recovery_keeps_counts_and_spent_reminders(guard):
    turn = start(guard).begin().next([read(tool="spent"), read()] * 2 + [read(tool="spent")])
    turn.charge(context_recoveries=1)
    assert [item.tool for item in turn.next([read(), read(tool="spent")] * 3).advice] == ["read"]
