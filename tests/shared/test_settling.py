"""On a cluster: the second round trip, and a worker that dies before it."""

from contextlib import contextmanager, suppress

import pytest

from guard import Guard, GuardUnavailable, Policy, RunStopped, SharedBudget, Usage
from guard._store.requests import Request
from tests.support.servers import wait_until

POLICY = Policy(shared=[SharedBudget(period="total")])


class Died(BaseException):
    pass


@pytest.fixture
def guard(empty_cluster):
    with Guard.from_url(empty_cluster.url) as guard:
        yield guard


@pytest.fixture
def failing(monkeypatch):
    """Within this block, a call to the counters' shard raises before it is sent."""
    command = Request.command

    @contextmanager
    def failing(error):
        def failing_command(request, **options):
            if request.name == "settle":
                raise error
            return command(request, **options)

        with monkeypatch.context() as patch, suppress(Died):
            patch.setattr(Request, "command", failing_command)
            yield

    return failing


def counted(guard):
    return guard.budget("all/total").status().tokens


def test_a_turn_takes_two_round_trips(guard, monkeypatch):
    turn = guard.start("r", POLICY).begin().next(usage=Usage(1))
    sent, decode = [], Request.decode
    monkeypatch.setattr(
        Request, "decode", lambda request, raw: sent.append(request.name) or decode(request, raw)
    )
    for _ in range(3):
        turn = turn.next(usage=Usage(1))
    assert sent == ["next", "settle"] * 3


def test_the_next_call_or_a_sweep_makes_up_for_a_crash(guard, failing):
    run = guard.start("r", POLICY)
    with failing(Died):
        run.charge(Usage(1))
    assert counted(guard) == 0
    turn = run.begin()
    assert counted(guard) == 1
    with failing(Died):
        turn.charge(Usage(10))
    wait_until(lambda: guard.sweep() == [] and counted(guard) == 11, "a sweep of the live run")
    with failing(Died):
        turn.finish(usage=Usage(100))
    wait_until(lambda: guard.sweep() == [] and counted(guard) == 111, "a sweep of the ended run")


def test_a_charge_after_the_run_has_left_the_index_is_swept_too(guard, failing, monkeypatch):
    monkeypatch.setattr("guard._client.settling._LATE_CHARGE_MS", 1)
    run = guard.start("r", POLICY)
    run.stop()
    with failing(Died):
        run.charge(Usage(7))
    wait_until(lambda: guard.sweep() == [] and counted(guard) == 7, "a sweep")


def test_without_the_counters_shard_no_turn_begins_but_an_answer_completes(guard, failing):
    turn = guard.start("r", POLICY).begin()
    with failing(GuardUnavailable("away")), pytest.raises(GuardUnavailable) as outage:
        turn.next(usage=Usage(1))
    turn = outage.value.retry()
    with failing(GuardUnavailable("away")):
        assert turn.finish(usage=Usage(2)).turns == 2
    wait_until(lambda: guard.sweep() == [] and counted(guard) == 3, "a sweep")
    with pytest.raises(RunStopped):
        turn.charge(Usage(4))
    assert counted(guard) == 7
