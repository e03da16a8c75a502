"""On a cluster: the second round trip, and a worker that dies before it."""

import time
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest
from redis.crc import key_slot

from guard import BudgetSpent, Guard, GuardUnavailable, Policy, RunStopped, SharedBudget, Usage, admin
from guard._store.requests import Request
from tests.support.servers import wait_until
from tests.support.turns import fresh, story

POLICY = Policy(shared=[SharedBudget(period="total")])


class Died(BaseException):
    pass


@pytest.fixture
def guard(empty_cluster):
    with Guard.from_url(empty_cluster.url) as guard:
        yield guard


@pytest.fixture
def failing(monkeypatch):
    """Within this block, a call of a script, by default on the counters' shard, raises before it is sent."""
    command = Request.command

    @contextmanager
    def failing(error, when=lambda request: request.name == "settle"):
        def failing_command(request, **options):
            if when(request):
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
        turn = turn.next([fresh()], usage=Usage(1))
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
    monkeypatch.setattr("guard._client.delivery.settling._LATE_CHARGE_MS", 1)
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


def test_a_long_pause_does_not_post_an_entry_twice(guard, empty_cluster):
    run = guard.start("r", Policy(ttl=0.3, shared=POLICY.shared))
    run.charge(Usage(1))
    run.pause()
    time.sleep(0.4)
    with Guard.from_url(empty_cluster.url) as another:
        another.run("r").begin()
    assert counted(guard) == 1


def test_a_run_that_is_deleted_pays_first(guard, failing):
    run = guard.start("r", POLICY)
    with failing(Died):
        run.charge(Usage(1))
    admin.delete(run)
    assert counted(guard) == 1


def test_a_warning_outlives_the_worker_that_earned_it_and_is_given_once(guard, empty_cluster, failing):
    run = guard.start("r", Policy(shared=[SharedBudget(period="total", max_tokens=10)]))
    with failing(Died, lambda request: request.name == "settled"):
        run.charge(Usage(8))
    for _ in range(2):
        with Guard.from_url(empty_cluster.url) as another:
            another.run("r").steer()
        assert story(run, "warning") == ["warning/shared_budget"]


def test_a_retry_asks_the_counters_afresh(guard, failing):
    run = guard.start("r", POLICY)

    def has_answer(request):
        return b'"answer"' in request.body

    with failing(GuardUnavailable("away"), has_answer), pytest.raises(GuardUnavailable) as outage:
        run.begin(lease=0.01, reserve=Usage(1))
    time.sleep(0.02)
    guard.budget("all/total").set(max_tokens=0)
    with pytest.raises(BudgetSpent):
        outage.value.retry()


def test_a_question_that_arrives_late_is_about_the_present_period(guard, failing):
    policy = Policy(shared=[SharedBudget(period=timedelta(seconds=1), max_tokens=10)])
    late, other = guard.start("late", policy), guard.start("other", policy)
    stalls = [1]

    def stall(request):
        if request.name == "settle" and stalls and stalls.pop():
            time.sleep(1.05 - time.time() % 1)
            other.charge(Usage(10))

    with failing(Died, stall), pytest.raises(BudgetSpent):
        late.begin(reserve=Usage(10))


def test_no_counter_is_touched_while_its_slot_is_split(empty_cluster):
    slot, source = key_slot(b"guard"), empty_cluster.owner("guard")
    target = next(node for node in empty_cluster.primaries if node is not source)
    with Guard.from_url(empty_cluster.url, timeout=0.3) as guard:
        run = guard.start("r", POLICY)
        run.charge(Usage(1))
        target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        try:
            for key in ("guard:posted:{guard}:r", "guard:budget:{guard}:all/total"):
                source.ask("MIGRATE", "127.0.0.1", target.port, key, 0, 5000)
            run.charge(Usage(10))
            with pytest.raises(GuardUnavailable, match="another shard"):
                guard.budget("all/total").set(max_runs=5)
            assert target.ask("CLUSTER", "COUNTKEYSINSLOT", slot) == 2
        finally:
            empty_cluster.move_slot(slot, source, target)
            empty_cluster.move_slot(slot, target, source)
        run.begin()
        assert counted(guard) == 11
