import signal
from threading import Timer

import pytest
from celery import Celery

from guard import Guard, Usage
from guard.integrations.celery import End, TurnTask
from guard.integrations.celery._stored import STORED
from tests.integrations.celery.site import LEASE
from tests.support.servers import RedisServer, wait_until


def test_duplicates_wait_out_a_renewed_lease_and_die_out(site):
    run = site.run()
    started = site.retrying.start(run, 30, {"1": str(1.5 * LEASE)})
    for _ in range(3):
        site.retrying.start(run, 30, {"1": str(1.5 * LEASE)})
    site.assert_completed(started, turns=30, tokens=300)
    assert site.attempts(run) == [(number, 1) for number in range(1, 31)]
    assert {seen["retries"] for seen in site.bodies(run)} == {0}


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_duplicate_of_an_ended_turn_publishes_only_if_nobody_has(site, is_recorded):
    run = site.run()
    run.begin(1).end()
    if is_recorded:
        run.hand_off(1)
    message = run.id, run.snapshot().epoch, "main", 1, 2
    site.retrying.apply_async(message, headers={STORED: "yes"}).get(timeout=30)
    wait_until(site.is_idle, "the queue to empty")
    assert site.attempts(run) == ([] if is_recorded else [(2, 1)])


def test_nothing_follows_a_duplicate_of_a_finished_lane(site):
    run = site.run()
    run.begin(1, lane="sub").finish()
    site.retrying.delay(run.id, run.snapshot().epoch, "sub", 1, 2).get(timeout=30)
    wait_until(site.is_idle, "the queue to empty")
    assert site.attempts(run) == []


def test_the_turn_of_a_killed_child_is_taken_over_up_to_max_attempts(site):
    deaths = [(site.plain, "die"), (site.plain, "exit"), (site.limited, "30")]
    once = [task.start(site.run(), 3, {"2.1": f"charge {fault}"}) for task, fault in deaths]
    always = site.plain.start(site.run(max_attempts=2), 1, {"1": "release die"})
    assert str(always.wait(90)) == "budget_exhausted/attempts"
    for started in once:
        site.assert_completed(started, turns=3, tokens=40)
        assert site.attempts(started.run) == [(1, 1), (2, 1), (2, 2), (3, 1)]


def test_dying_just_after_publishing_does_not_fork_the_run(site):
    run = site.run()
    site.assert_completed(site.brittle.start(run, 3, publishing="kills"), turns=3, tokens=30)
    assert site.attempts(run) == [(1, 1), (2, 1), (3, 1)]


def test_a_failed_publish_of_a_turn_or_a_retry_loses_nothing(site):
    run = site.run()
    started = site.brittle.start(run, 3, {"2.1": "raise"}, publishing="fails")
    site.assert_completed(started, turns=3, tokens=30, retries=1)
    assert site.attempts(run) == [(1, 1), (2, 1), (2, 2), (3, 1)]


@pytest.mark.parametrize(("fault", "tokens"), [("raise", 10), ("", 20)])
def test_a_superseded_attempt_is_charged_and_harms_nothing(site, fault, tokens):
    run = site.run()
    started = site.long_leased.start(run, 2, {"1.1": f"release gate {fault}"})
    site.reach(run, 1)
    wait_until(lambda: site.try_begin(run, 1), "the turn to be free").end(checkpoint="winner")
    site.open_gate(run)
    site.assert_completed(started, turns=2, tokens=tokens)
    assert site.bodies(run)[-1]["checkpoint"] == "winner"


def test_usage_outlasts_a_frozen_redis_and_so_does_the_wait(site):
    ending, beginning = site.run(), site.run()
    epoch = beginning.snapshot().epoch
    started = site.retrying.start(ending, 2, {"1": "gate"})
    site.reach(ending, 1)
    site.store.process.send_signal(signal.SIGSTOP)
    thaw = Timer(LEASE + 1, site.store.process.send_signal, [signal.SIGCONT])
    thaw.start()
    site.open_gate(ending)
    result = site.retrying.delay(beginning.id, epoch, "main", 1, 1)
    site.assert_completed(started, turns=2, tokens=20)
    result.get(timeout=30)
    assert (site.attempts(ending), site.attempts(beginning)) == ([(1, 1), (2, 1)], [(1, 1)])


@pytest.mark.parametrize(
    "publish",
    [
        lambda site, run: site.plain.start(run, 1, {}),
        lambda site, run: site.ordinary.apply_async([run.id], ignore_result=True),
        lambda site, run: site.app.send_task("not ours", ignore_result=True),
    ],
    ids=["turn", "guarded", "other"],
)
def test_any_task_is_sent_though_the_broker_comes_back_as_it_is_first_published(own_site, publish):
    site, run = own_site, own_site.run()
    site.app.conf.task_publish_retry_policy = {"max_retries": None, "interval_max": 0.2}
    site.app.send_task("opens the connection", queue="other", ignore_result=True)
    site.app.finalize()
    site.broker.kill()
    restart = Timer(0.5, site.broker.start)
    restart.start()
    try:
        publish(site, run)
    finally:
        restart.join()
    with site.broker.client() as broker:
        assert broker.llen("celery") == 1


def test_usage_outlasts_an_outage_that_outlasts_the_tasks_patience(tmp_path):
    with (
        RedisServer(tmp_path, "--appendonly", "yes") as store,
        Guard.from_url(store.url, timeout=0.2) as guard,
    ):

        @Celery(broker="memory://").task(base=TurnTask, guard=guard, lease=0.2, patience=0, shared=False)
        def agent(turn):
            store.kill()
            return End(usage=Usage(7))

        run = guard.start("r")
        agent.apply((run.id, run.snapshot().epoch, "main", 1))
        store.start()
        wait_until(lambda: run.snapshot().tokens == 7, "the usage")
