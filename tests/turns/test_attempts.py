"""Numbered turns, their attempts, checkpoints, and calls that are repeated."""

import pytest

from guard import TurnDone, Usage
from tests.support.turns import failure, kinds, lane_of, play, read, start, stopped


def done(call, *args, **kwargs):
    with pytest.raises(TurnDone) as error:
        call(*args, **kwargs)
    return error.value


def test_numbers_come_in_any_order_and_default_to_one_above_the_highest(guard):
    run = start(guard)
    assert [run.begin(number).number for number in (None, 7, 3, None, 10**12)] == [1, 7, 3, 8, 10**12]
    assert (run.begin(lane="sub").number, run.snapshot().turns) == (1, 6)


def test_next_follows_a_numbered_turn_with_the_next_number_and_any_other_with_the_highest(guard):
    run = start(guard)
    plain, numbered = run.begin(), run.begin(3)
    run.begin(9)
    assert (numbered.next().next().number, plain.next().number) == (5, 10)


def test_a_new_attempt_counts_no_turn_and_passes_the_ceiling(guard):
    run = start(guard, max_turns=1)
    assert [(turn.attempt, turn.last) for turn in (run.begin(1), run.begin(1))] == [(1, True), (2, True)]
    assert run.snapshot().turns == 1


def test_an_ended_turn_cannot_begin_again_even_at_the_ceiling(guard):
    run = start(guard, max_turns=1)
    run.begin(4, lane="sub", lease=60).end()
    error = done(run.begin, 4, lane="sub")
    assert (error.lane, error.number, error.finished, run.snapshot().verdict) == ("sub", 4, False, None)


@pytest.mark.parametrize("call", ["end", "next", "finish"])
def test_a_losing_attempt_is_charged_and_otherwise_ignored(guard, call):
    run = start(guard)
    winner, loser = run.begin(1), run.begin(1)
    winner.end([read()], usage=Usage(1), checkpoint="won")
    loser.charge(Usage(10))
    arguments = {"end": {"results": [failure()], "checkpoint": "lost"}, "next": {"results": [failure()]}}
    for _ in range(2):
        assert done(getattr(loser, call), usage=Usage(100), **arguments.get(call, {})).checkpoint == "won"
    snapshot, lane = run.snapshot(), lane_of(run)
    assert (snapshot.tokens, snapshot.turns, snapshot.verdict) == (111, 1, None)
    assert (lane.strikes, lane.no_progress, lane.checkpoint) == (0, 0, "won")


def test_a_loser_can_exhaust_the_budget(guard):
    run = start(guard, max_tokens=10)
    loser = run.begin(1)
    run.begin(1).end(usage=Usage(6))
    assert stopped(loser.end, usage=Usage(6)).tokens == 12


def test_two_loops_that_reach_one_turn_by_next_are_both_charged(guard):
    run = start(guard)
    plain, numbered = run.begin(), run.begin(2)
    turns = plain.next(), numbered.next()
    for turn in turns:
        turn.charge(Usage(5))
    assert [(turn.number, turn.attempt) for turn in turns] == [(3, 1), (3, 2)]
    assert run.snapshot().tokens == 10


def test_a_checkpoint_stays_in_its_lane_until_another_replaces_it(guard):
    run, name = start(guard), 'r/main/1 {"é"}|\n'
    first = run.begin()
    first.end(checkpoint=name)
    assert (first.checkpoint, run.begin(lane="sub").checkpoint) == (None, None)
    third = run.begin().next()
    assert third.checkpoint == run.begin(3).checkpoint == done(run.begin, 2).checkpoint == name
    third.end(checkpoint="later")
    assert (done(run.begin, 1).checkpoint, run.begin().checkpoint) == (name, "later")


def test_a_verdict_has_the_checkpoint_of_the_turn_that_caused_it(guard):
    turn = start(guard, max_tokens=1).begin()
    assert stopped(turn.end, usage=Usage(2), checkpoint="last").checkpoint == "last"


@pytest.mark.parametrize(("given", "kept"), [("answer", "answer"), (None, "first")])
def test_completion_has_the_last_checkpoint(guard, given, kept):
    run = start(guard)
    run.begin().end(checkpoint="first")
    assert run.begin().finish(checkpoint=given).checkpoint == kept


def test_a_late_checkpoint_is_not_kept(guard):
    run = start(guard)
    run.begin().end(checkpoint="first")
    late = run.begin()
    run.stop()
    assert stopped(late.end, checkpoint="late").checkpoint == lane_of(run).checkpoint == "first"


def test_charges_add_up_but_a_repeated_end_is_a_resend(guard):
    run = start(guard)
    turn = run.begin()
    for _ in range(2):
        turn.charge(Usage(1), retries=1)
    for _ in range(3):
        turn.end([failure()], usage=Usage(10))
    snapshot = run.snapshot()
    assert (snapshot.tokens, snapshot.provider_retries, lane_of(run).strikes) == (12, 2, 1)


@pytest.mark.parametrize("number", [None, 1])
def test_a_repeated_next_gives_the_same_turn_whatever_came_between(guard, number):
    run = start(guard)
    turn = run.begin(number)
    first = turn.next([read()] * 3, usage=Usage(10))
    first.charge(Usage(1))
    play(run, [read("b")])
    again = turn.next([read()] * 3, usage=Usage(10))
    again.charge(Usage(1))
    assert (again.number, again.attempt, kinds(again)) == (2, 1, ["repeated_call"])
    assert (run.snapshot().turns, run.snapshot().tokens) == (3, 12)


def test_after_a_verdict_a_repeated_end_has_its_first_answer_but_next_admits_nothing(guard):
    run = start(guard)
    ended, continued = run.begin(), run.begin()
    ended.end()
    continued.next()
    verdict = run.stop()
    assert ended.end() is None
    assert stopped(continued.next) == verdict


def test_a_repeated_finish_is_charged_once(guard):
    run = start(guard)
    sub, main = run.begin(lane="sub"), run.begin()
    assert sub.finish(usage=Usage(1)) is sub.finish(usage=Usage(1)) is None
    assert main.finish(usage=Usage(10)) == main.finish(usage=Usage(10))
    assert run.snapshot().tokens == 11


def test_a_repeated_end_that_stopped_the_run_hears_the_stop_again(guard):
    run = start(guard, max_tokens=1)
    turn = run.begin()
    assert stopped(turn.end, usage=Usage(2)) == stopped(turn.end, usage=Usage(2))
    assert run.snapshot().tokens == 2


@pytest.mark.parametrize("sign", ["hand_off", "next turn"])
def test_turn_done_tells_whether_the_next_task_was_published(guard, sign):
    run = start(guard)
    run.begin(1, lane="sub").end()
    run.begin(2)
    assert not done(run.begin, 1, lane="sub").handed_off
    if sign == "hand_off":
        run.hand_off(1, lane="sub")
    else:
        run.begin(2, lane="sub")
    assert done(run.begin, 1, lane="sub").handed_off


def test_an_open_turn_cannot_be_handed_off(guard):
    run = start(guard)
    turn = run.begin(1)
    with pytest.raises(ValueError, match="ended"):
        run.hand_off(1)
    turn.end()
    assert not done(run.begin, 1).handed_off
