"""Each pool, on a worker of one slot that its tests share."""

import time
from importlib.util import find_spec

import pytest

from tests.integrations.celery.conftest import open_site
from tests.integrations.celery.site import LEASE
from tests.support.servers import wait_until


@pytest.fixture(scope="module", params=["prefork", "threads", "gevent", "solo"])
def site(request, tmp_path_factory):
    if request.param == "gevent" and not find_spec("gevent"):
        pytest.skip("gevent is not installed")
    with open_site(tmp_path_factory.mktemp(request.param)) as site:
        site.pool = request.param
        site.fleet.start(pool=site.pool, concurrency=1)
        yield site


def test_a_cancelled_body_fails_the_run(site):
    verdict = site.long_leased.start(site.run(), 1, {"1": "charge cancel"}).wait(60)
    assert (str(verdict), verdict.note, verdict.tokens) == ("failed", "CancelledError", 10)
    wait_until(site.is_idle, "the message to be acknowledged")


def test_a_body_that_exits_gets_new_attempts_as_if_its_process_had_died(site):
    if site.pool == "prefork":
        pytest.skip("there the process does die, which test_faults.py covers")
    once = site.long_leased.start(site.run(), 1, {"1.1": "exit"})
    always = site.long_leased.start(site.run(max_attempts=2), 1, {"1": "exit"})
    assert (str(once.wait(60)), str(always.wait(60))) == ("completed", "budget_exhausted/attempts")


def test_a_worker_sweeps_while_its_pool_is_full(site):
    busy = site.long_leased.start(site.run(), 1, {"1": "gate"})
    site.reach(busy.run, 1)
    with site.losing_messages():
        lost = site.swept.start(site.run(), 2)
    overdue = site.run(max_wall_time=0.1)
    wait_until(lambda: site.republished(lost.run) and overdue.snapshot().verdict, "a sweep", 50)
    assert (busy.run.snapshot().verdict, site.attempts(lost.run)) == (None, [])
    site.open_gate(busy.run)
    site.assert_completed(lost, turns=2, tokens=20)


def test_a_run_and_its_worker_outlast_a_restart_of_redis_and_the_broker(site):
    started = site.plain.start(site.run(), 3, {"2": "0.5"})
    site.reach(started.run, 2)
    for server in site.store, site.broker:
        server.kill()
    for server in site.store, site.broker:
        time.sleep(0.8)
        server.start()
    site.assert_completed(started, turns=3, tokens=30)


def test_the_turn_of_a_killed_worker_is_taken_over(site):
    if site.pool == "solo":
        pytest.skip("it restores messages as prefork does")
    run, doomed = site.run(), site.fleet.workers[-1]
    started = site.plain.start(run, 3, {"2.1": "gate"})
    site.reach(run, 2)
    heir = site.fleet.launch(pool=site.pool, concurrency=1)
    time.sleep(LEASE + 0.5)
    assert site.try_begin(run, 2) is None, "the lease is renewed under this pool"
    doomed.kill()
    heir.wait_ready()
    site.assert_completed(started, turns=3, tokens=30)
    assert site.attempts(run) == [(1, 1), (2, 1), (2, 2), (3, 1)]
