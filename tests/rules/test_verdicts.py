"""Completion, and the one verdict."""

import pytest

from guard import TurnDone, Usage
from tests.support.turns import failure, fresh, lane_of, play, read, start, stopped, story


def test_finish_completes_the_run_with_its_counters(guard):
    run = start(guard)
    turn = run.begin().next([read()] * 3, usage=Usage(5))
    turn.charge(retries=2, context_recoveries=1)
    verdict = turn.finish(usage=Usage(2, cost=0.25))
    assert verdict == run.snapshot().verdict
    assert (verdict.outcome, verdict.reason, verdict.lane) == ("completed", None, "main")
    assert (verdict.turns, verdict.tokens, verdict.cost) == (2, 7, 0.25)
    assert (verdict.provider_retries, verdict.context_recoveries) == (2, 1)


@pytest.mark.parametrize("lane", ["main", "sub"])
def test_finish_under_a_stall_warning_is_stuck(guard, lane):
    run = start(guard, no_progress_warn=1)
    play(run, [[]], lane)
    assert str(stopped(run.begin(lane=lane).finish)) == "stuck/no_progress"


def test_finish_under_both_warnings_names_the_root_cause(guard):
    run = start(guard, no_progress_warn=1)
    play(run, [failure(), failure()])
    assert stopped(run.begin().finish).reason == "repeated_root_cause"


def test_a_cleared_warning_or_one_in_another_lane_does_not_spoil_finish(guard):
    run = start(guard)
    play(run, [failure(), failure()], "sub")
    play(run, [failure(), failure(), fresh()])
    assert run.begin().finish().outcome == "completed"


def test_finish_outside_main_ends_only_its_turn(guard):
    run = start(guard)
    play(run, [failure()], "sub")
    assert run.begin(lane="sub").finish(usage=Usage(3)) is None
    with pytest.raises(TurnDone) as done:
        run.begin(2, lane="sub")
    assert done.value.finished
    assert (lane_of(run, "sub").strikes, lane_of(run, "sub").no_progress) == (1, 1)
    assert run.begin().finish().tokens == 3


@pytest.mark.parametrize(("call", "outcome"), [("stop", "cancelled"), ("fail", "failed")])
def test_stop_and_fail_end_the_run_with_a_note(guard, call, outcome):
    verdict = getattr(start(guard), call)('by "Zoë"\n')
    assert (verdict.outcome, verdict.reason, verdict.note) == (outcome, None, 'by "Zoë"\n')


ENDINGS = {
    "completed": lambda run: run.begin().finish(),
    "cancelled": lambda run: run.stop("first"),
    "failed": lambda run: run.fail("first"),
    "stuck": lambda run: stopped(play, run, [failure() for _ in range(3)]),
    "budget_exhausted": lambda run: stopped(run.begin().charge, retries=501),
}


@pytest.mark.parametrize("outcome", ENDINGS)
def test_the_first_verdict_is_what_every_later_call_hears(guard, outcome):
    run = start(guard)
    late = run.begin(lease=60)
    verdict = ENDINGS[outcome](run)
    assert verdict.outcome == outcome
    for call in (late.charge, late.renew, late.release, late.end, late.next, late.finish):
        assert stopped(call) == verdict
    for call in (run.begin, run.steer, run.pause, run.resume):
        assert stopped(call) == verdict
    assert stopped(run.begin, 1) == stopped(run.hand_off, 1) == stopped(run.extend, max_turns=999) == verdict
    assert run.stop("second") == run.fail("second") == start(guard).snapshot().verdict == verdict
    assert [event.kind for event in run.events()].index("terminated") == len(run.events()) - 1


def test_finish_returns_only_to_the_attempt_that_completed_the_run(guard):
    run = start(guard)
    loser, winner = run.begin(1), run.begin(1)
    verdict = winner.finish()
    assert stopped(loser.finish) == winner.finish() == verdict


@pytest.mark.parametrize("call", ["charge", "end", "next", "finish"])
def test_late_usage_is_counted_and_changes_nothing_else(guard, call):
    run = start(guard, max_tokens=10)
    late = run.begin()
    verdict = run.stop()
    assert stopped(getattr(late, call), usage=Usage(50, cost=2)) == verdict
    snapshot = run.snapshot()
    assert (snapshot.tokens, snapshot.cost, snapshot.turns, snapshot.verdict) == (50, 2, 1, verdict)
    assert story(run) == ["started", "terminated"]
