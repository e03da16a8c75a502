"""Tasks whose shared budget is spent."""

import time
from datetime import timedelta
from uuid import uuid4

import pytest

from guard import BudgetSpent, Policy, SharedBudget, Usage
from guard.integrations.celery import wait_for_verdict
from tests.integrations.celery.site import RESEND_AFTER
from tests.support.servers import wait_until


def start(site, period="total", **limits):
    """A run, and the counter of a tenant that has no other."""
    id, budget = uuid4().hex, SharedBudget("tenant", period, **limits)
    run = site.guard.start(id, Policy(shared=[budget]), {"tenant": id})
    return run, site.guard.budget(budget.name, id)


def await_parking(site, run):
    wait_until(lambda: run.snapshot().waiting_for and site.is_idle(), "the lane to be parked", 60)


def test_a_lane_waits_with_no_message_until_the_limit_is_raised(site):
    run, budget = start(site, max_tokens=20)
    started = site.swept.start(run, 4)
    await_parking(site, run)
    site.swept.start(run, 4)
    site.swept.publish_turn((run.id, run.snapshot().epoch, "main", 3), (4,), {})
    time.sleep(2 * RESEND_AFTER)
    await_parking(site, run)
    assert site.attempts(run) == [(1, 1), (2, 1)]
    budget.set(max_tokens=40)
    site.assert_completed(started, turns=4, tokens=40)
    assert [seen["checkpoint"] for seen in site.bodies(run)] == [None, "1.1", "2.1", "3.1"]
    assert budget.status().tokens == 40


def test_a_lane_goes_on_when_the_period_resets(site):
    def completes_after_a_wait():
        run, _ = start(site, timedelta(seconds=1), max_tokens=10)
        site.assert_completed(site.swept.start(run, 2), turns=2, tokens=20)
        return "paused" in [event.kind for event in run.events()]

    wait_until(completes_after_a_wait, "a run whose second turn comes before the reset", 60)


def test_a_resume_wakes_a_lane_without_waiting_for_a_sweep(site):
    run, budget = start(site, max_tokens=15)
    site.reserving.start(run, 2)
    await_parking(site, run)
    budget.set(max_tokens=20)
    assert site.reserving.resume(run).wait(20).tokens == 20


def test_a_lane_that_began_unstored_is_stored_before_its_message_goes(site):
    run, budget = start(site, max_tokens=10)
    site.swept.publish_turn((run.id, run.snapshot().epoch, "main", 1), (2,), {})
    await_parking(site, run)
    budget.set(max_tokens=20)
    assert str(wait_for_verdict(run, 30)) == "completed"


def test_a_body_that_meets_a_spent_budget_is_put_off_and_does_not_fail_the_run(site):
    run, budget = start(site, max_tokens=10)
    started = site.swept.start(run, 1, {"1.1": "charge begin-sub-agent"})
    wait_until(lambda: run.snapshot().lanes["main"].paused, "the next attempt to be refused", 30)
    budget.set(max_tokens=20)
    site.assert_completed(started, turns=1, tokens=20)


def test_a_task_that_stores_no_arguments_refuses_shared_budgets(site):
    run, _ = start(site)
    with pytest.raises(ValueError, match="only a task with resend_after"):
        site.unstored.start(run, 2)
    assert (run.snapshot().lanes, site.bodies(run)) == ({}, [])


def test_an_ordinary_task_fails_at_once_and_the_result_backend_says_why(site):
    run, _ = start(site, timedelta(days=36_500), max_cost=0.5)
    run.charge(Usage(cost=0.5))
    with pytest.raises(BudgetSpent) as here:
        run.begin()
    with pytest.raises(BudgetSpent) as there:
        site.ordinary.delay(run.id).get(timeout=30)
    assert (vars(there.value), str(there.value)) == (vars(here.value), str(here.value))
    assert (site.bodies(run), run.snapshot().verdict) == ([{"retries": 0}], None)
    wait_until(lambda: "raised expected: BudgetSpent" in site.fleet.logs(), "the log")


@pytest.mark.parametrize("task", ["patient", "scheduling"])
def test_an_ordinary_task_may_ask_to_be_retried(site, task):
    run, budget = start(site, max_tokens=1)
    run.charge(Usage(1))
    result = getattr(site, task).delay(run.id)
    wait_until(lambda: len(site.bodies(run)) > 1, "a retry", 30)
    budget.set(max_tokens=2)
    assert result.get(timeout=30) == run.id
