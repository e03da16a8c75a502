"""Stopping one lane, stops that are switched off, the last turn, and the way on after a verdict."""

import pickle

import pytest

from guard import LaneStopped, Policy, RunNotFound, RunStopped, Usage
from tests.support.turns import failure, fresh, lane_of, play, read, start, stopped, story


def test_a_stall_can_end_its_lane_alone(guard):
    run = start(guard, on_lane_stuck="stop_lane")
    turn = run.begin(lane="sub").next([failure()]).next([failure()])
    for call in (lambda: turn.next([failure()], usage=Usage(5)), lambda: run.begin(lane="sub"), turn.finish):
        with pytest.raises(LaneStopped) as stop:
            call()
        assert (stop.value.lane, stop.value.reason) == ("sub", "repeated_root_cause")
    with pytest.raises(LaneStopped):
        turn.charge(Usage(2))
    assert not isinstance(stop.value, RunStopped)
    assert lane_of(run, "sub").stopped == "repeated_root_cause"
    assert story(run, "lane_stopped") == ["lane_stopped/repeated_root_cause"]
    verdict = run.begin().finish()
    assert (verdict.outcome, verdict.tokens) == ("completed", 7)


def test_an_answer_under_a_warning_stops_only_its_lane_but_main_stops_the_run(guard):
    run = start(guard, on_lane_stuck="stop_lane")
    for lane in ("sub", "main"):
        play(run, [failure(), failure()], lane)
    with pytest.raises(LaneStopped):
        run.begin(lane="sub").finish()
    assert not lane_of(run, "sub").finished
    assert stopped(run.begin().finish).outcome == "stuck"


@pytest.mark.parametrize(
    ("policy", "turns"),
    [({"no_progress_stop": None}, [read()] * 12), ({"root_cause_stop": None}, [failure(name="x")] * 3)],
)
def test_a_stall_with_no_stop_never_ends_the_run(guard, policy, turns):
    run = start(guard, **policy)
    play(run, turns)
    assert run.snapshot().warnings
    assert run.begin().finish().outcome == "completed"


@pytest.mark.parametrize("limit", [{"max_tokens": 1000}, {"max_cost": 1}])
def test_a_turn_is_last_if_two_like_the_previous_would_not_fit(guard, limit):
    run = start(guard, **limit)
    turn, lasts = run.begin(), []
    for _ in range(4):
        turn.charge(Usage(100, cost=0.1), f"{turn.number}")
        turn = turn.next([fresh()], usage=Usage(100, cost=0.1))
        lasts.append(turn.last)
    assert lasts == [False, False, False, True]
    assert run.begin(turn.number).last
    assert not run.begin(lane="other").last


def test_a_new_run_continues_one_that_has_ended(guard, store):
    old = guard.start("old", Policy(max_turns=2), {"tenant": "acme"})
    old.begin(lane="sub").end(checkpoint="s")
    with pytest.raises(ValueError, match="live"):
        guard.start("new", continues="old")
    stop = stopped(old.begin().next, checkpoint="m", usage=Usage(5))
    new = guard.start("new", continues="old")
    snapshot = new.snapshot()
    assert (snapshot.continues, snapshot.labels, snapshot.policy) == (
        "old",
        {"tenant": "acme"},
        Policy(max_turns=2),
    )
    turn = new.begin()
    assert (turn.number, turn.checkpoint, snapshot.tokens, old.snapshot().verdict) == (1, "m", 0, stop)

    new.stop()
    third = guard.start("third", Policy(), {}, continues="new")
    assert (third.snapshot().policy, third.snapshot().labels) == (Policy(), {})
    assert third.begin(lane="sub").checkpoint == "s"
    store.delete("guard:{new}:state")
    assert guard.start("third", continues="new").snapshot().turns == 1
    with pytest.raises(RunNotFound, match="'new'"):
        guard.start("fourth", continues="new")
    with pytest.raises(ValueError, match="new id"):
        guard.start("old", continues="old")


def test_a_stops_messages_stay_in_the_process(guard):
    stop = RunStopped("r", start(guard).stop())
    stop.messages, stop.output = ["a secret"], "another"
    copy = pickle.loads(pickle.dumps(stop))
    assert (copy.verdict, copy.messages, copy.output) == (stop.verdict, None, None)
