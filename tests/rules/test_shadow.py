"""Shadow mode records everything and stops nothing."""

import pytest

from guard import TurnBusy, Usage
from tests.support.turns import failure, play, read, start, stopped, story


def test_a_stall_is_recorded_but_neither_told_nor_stopped(guard):
    run = start(guard, shadow=True)
    assert play(run, [read()] * 11) == {}
    snapshot = run.snapshot()
    assert snapshot.verdict is None
    assert (str(snapshot.shadow_verdict), snapshot.shadow_verdict.turns) == ("stuck/no_progress", 9)
    assert {"advice/repeated_call", "warning/no_progress"} <= set(story(run))
    assert story(run, "terminated") == []


def test_only_the_first_stop_is_kept_and_counting_goes_on(guard):
    run = start(guard, shadow=True, max_turns=1, max_tokens=5, max_attempts=1)
    first = run.begin()
    second = first.next(usage=Usage(6))
    second.next(usage=Usage(6))
    assert (first.last, second.last, run.begin(3).attempt) == (False, False, 2)
    snapshot = run.snapshot()
    assert (snapshot.turns, snapshot.tokens) == (3, 12)
    assert (snapshot.shadow_verdict.reason, snapshot.shadow_verdict.tokens) == ("tokens", 6)


def test_spending_after_the_end_is_no_stop_that_was_let_pass(guard):
    run = start(guard, shadow=True, max_tokens=5)
    turn = run.begin()
    assert turn.finish() == stopped(run.charge, Usage(6)) == stopped(turn.charge, Usage(6))
    assert (run.snapshot().tokens, run.snapshot().shadow_verdict) == (12, None)


def test_finish_completes_a_run_that_would_have_been_stuck(guard):
    run = start(guard, shadow=True)
    play(run, [failure(), failure()])
    assert run.begin().finish().outcome == "completed"
    assert str(run.snapshot().shadow_verdict) == "stuck/repeated_root_cause"


@pytest.mark.parametrize("call", ["stop", "fail"])
def test_stop_and_fail_still_end_the_run(guard, call):
    run = start(guard, shadow=True)
    assert getattr(run, call)() == stopped(run.begin)
    assert run.snapshot().shadow_verdict is None


def test_leases_still_keep_attempts_apart(guard):
    run = start(guard, shadow=True)
    run.begin(1, lease=60)
    with pytest.raises(TurnBusy):
        run.begin(1)
