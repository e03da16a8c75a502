"""Loops with noise in them: nothing new, prose, the same result, and the caller's own word."""

from itertools import count

import pytest

from guard import LaneStopped, ToolResult
from tests.support.turns import failure, fresh, kinds, lane_of, play, read, start, stopped, story

QUICK = {"nothing_new_warn": 2, "nothing_new_stop": 4, "repeat_thresholds": None}
PAGE = "Access denied. " * 20
_serial = count()


def noisy(name="a", **fields):
    return ToolResult("status", {"of": name}, f"clean in {next(_serial)} ms", **fields)


def times(number, make):
    return [make() for _ in range(number)]


def say(run, lane, text):
    turn = run.begin(lane=lane)
    turn.finish(text=text)
    return kinds(turn)


def test_a_loop_with_noise_is_warned_and_then_stopped(guard):
    run = start(guard, repeat_thresholds=None)
    assert play(run, times(16, noisy)) == {10: ["nothing_new"]}
    verdict = stopped(play, run, [noisy()])
    assert (str(verdict), verdict.turns) == ("stuck/nothing_new", 17)


def test_its_warning_does_not_block_the_answer(guard):
    run = start(guard, **QUICK)
    play(run, times(3, noisy))
    turn = run.begin()
    assert "`status`" in turn.reminder
    assert turn.finish().outcome == "completed"


def test_it_can_be_switched_off(guard):
    assert play(start(guard, **dict.fromkeys(QUICK)), times(18, noisy)) == {}


def test_no_progress_comes_first(guard):
    run = start(guard, no_progress_warn=2, no_progress_stop=4, **QUICK)
    assert stopped(play, run, [read()] * 5).reason == "no_progress"


@pytest.mark.parametrize(
    "reset",
    [
        lambda run: play(run, [fresh()]),
        lambda run: run.steer(),
        lambda run: run.begin().charge(context_recoveries=1),
        lambda run: play(run, [noisy(progress=True)]),
    ],
    ids=["a new gist", "steering", "a recovery", "the caller"],
)
def test_what_resets_the_streak(guard, reset):
    run = start(guard, **QUICK)
    play(run, times(4, noisy))
    reset(run)
    assert (lane_of(run).nothing_new, story(run, "warning_cleared")) == (0, ["warning_cleared/nothing_new"])


@pytest.mark.parametrize(
    "make",
    [lambda: read(str(next(_serial)), PAGE), lambda: failure("non_zero_exit"), lambda: noisy(seconds=10)],
    ids=["an echo", "a new failure", "a slow turn"],
)
def test_what_may_be_healthy_is_left_alone_for_max_waits_turns(guard, make):
    run = start(guard, max_waits=3, **QUICK)
    play(run, [[noisy(), read("first", PAGE)]])
    assert stopped(play, run, times(9, make)).turns == 1 + 3 + 4


@pytest.mark.parametrize(("name", "result"), [("a", "x" * 199), ("a" * 300, "x" * 300)])
def test_a_result_that_is_short_or_no_longer_than_its_arguments_is_no_echo(guard, name, result):
    run = start(guard, max_waits=0, **QUICK)
    assert play(run, [read(f"{name}{n}", result) for n in range(6)]) == {}


def test_reworded_calls_that_fail_alike_are_stopped(guard):
    turns = times(5, lambda: failure("non_zero_exit", result=PAGE))
    assert stopped(play, start(guard, **QUICK), turns).reason == "nothing_new"


def test_gists_are_forgotten_and_renewed_as_evidence_is(guard):
    run = start(guard, ledger_size=2)

    def streak_after(names):
        play(run, map(noisy, names))
        return lane_of(run).nothing_new

    assert [streak_after("aba"), streak_after("ca"), streak_after("b")] == [1, 1, 0]
    run.steer(new_context=True)
    assert [streak_after("b"), streak_after("b")] == [0, 1]


def test_a_parent_that_polls_with_a_clock_waits_for_its_sub_agent(guard):
    run = start(guard, **QUICK)
    for _ in range(6):
        play(run, [fresh()], "child")
        assert play(run, [noisy()]) == {}


def test_two_lanes_that_thank_each_other_are_stopped(guard):
    run = start(guard, **QUICK)
    told = [say(run, lane, "Thanks.") for lane in "ab" * 4 + "a"]
    assert told == [[]] * 7 + [["nothing_new"]] * 2
    verdict = stopped(say, run, "b", "Thanks.")
    assert (verdict.reason, verdict.lane, verdict.tool, verdict.count) == ("nothing_new", "b", None, 4)


@pytest.mark.parametrize(
    "news", [lambda run: play(run, [fresh()]), lambda run: say(run, "writer", f"Draft {next(_serial)}")]
)
def test_a_lane_may_repeat_its_answer_to_the_news_of_another(guard, news):
    run = start(guard, **QUICK)
    for _ in range(6):
        news(run)
        assert say(run, "reviewer", "Looks good.") == []


def test_a_new_answer_resets_the_streak_and_a_lanes_own_news_excuses_nothing(guard):
    run = start(guard)
    say(run, "sub", "No.")
    play(run, [failure()], "sub")
    say(run, "sub", "No.")
    assert lane_of(run, "sub").nothing_new == 1
    say(run, "sub", "Yes.")
    assert lane_of(run, "sub").nothing_new == 0


def test_repeated_prose_can_end_its_lane_alone(guard):
    run = start(guard, on_lane_stuck="stop_lane", **QUICK)
    for _ in range(4):
        say(run, "sub", "Thanks.")
    with pytest.raises(LaneStopped, match="nothing_new"):
        say(run, "sub", "Thanks.")
    assert run.events()[-1].explanation == "a streak of 4 in turns 2 to 5, with no tool calls"
    assert run.begin().finish().outcome == "completed"


def test_different_calls_with_one_result_are_only_advised(guard):
    run = start(guard, same_result_thresholds=(2, 4), **QUICK)
    turns = [*(noisy(str(n)) for n in range(5)), fresh(), noisy("y"), noisy("z"), noisy("z"), fresh()]
    assert play(run, turns) == {3: ["same_result"], 5: ["same_result"], 9: ["same_result"]}


def test_one_result_from_different_tools_is_not_the_same_result(guard):
    run = start(guard, same_result_thresholds=(2,))
    assert play(run, [read(str(n), tool=tool) for n, tool in enumerate("abab")]) == {}


@pytest.mark.parametrize("error", [None, "policy_denied"])
def test_the_caller_can_say_that_a_call_is_progress(guard, error):
    run = start(guard, **QUICK)
    assert play(run, [ToolResult("roll", {}, 6, error, progress=True)] * 10) == {}


def test_the_caller_can_say_that_a_call_is_no_progress(guard):
    turns = [ToolResult("click", n, n, progress=False) for n in range(9)]
    assert stopped(play, start(guard), turns).turns == 8
