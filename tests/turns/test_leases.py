"""A lease keeps other attempts out."""

import time

import pytest

from guard import TurnBusy, TurnDone
from tests.support.turns import start, stopped

BRIEF = 0.01


def retry_after(call, *args, **kwargs):
    with pytest.raises(TurnBusy) as busy:
        call(*args, **kwargs)
    return busy.value.retry_after


def lapsed(run):
    turn = run.begin(1, lease=BRIEF)
    time.sleep(2 * BRIEF)
    return turn


def test_a_lease_covers_one_turn_and_a_refusal_uses_no_attempt(guard):
    run = start(guard, max_attempts=2)
    holder = run.begin(1, lease=60)
    for lease in (None, 5, None):
        assert 30 < retry_after(run.begin, 1, lease=lease) <= 60
    assert run.begin(2).attempt == run.begin(1, lane="sub").attempt == 1
    holder.release()
    assert run.begin(1).attempt == 2


def test_renew_gives_the_full_term_again(guard):
    run = start(guard)
    holder = run.begin(1, lease=60)
    time.sleep(0.05)
    before = time.monotonic()
    holder.renew()
    assert retry_after(run.begin, 1) >= 60 - (time.monotonic() - before) - 0.005


def test_an_overtaken_attempt_can_neither_renew_nor_release_but_may_still_win(guard):
    run = start(guard)
    slow = lapsed(run)
    holder = run.begin(1, lease=60)
    assert retry_after(slow.renew) > 30
    slow.release()
    assert retry_after(run.begin, 1) > 30
    slow.end()
    for call in (holder.renew, holder.end):
        with pytest.raises(TurnDone):
            call()


def test_a_task_that_always_kills_its_worker_ends_at_max_attempts(guard):
    run = start(guard, max_attempts=3)
    assert [lapsed(run).attempt for _ in range(3)] == [1, 2, 3]
    assert str(stopped(lapsed, run)) == "budget_exhausted/attempts"


def test_next_takes_no_lease_and_respects_that_of_another(guard):
    run = start(guard)
    first, holder = run.begin(1, lease=60), run.begin(2, lease=60)
    assert retry_after(first.next) > 30
    holder.release()
    assert (first.next().attempt, run.begin(2).attempt) == (2, 3)
