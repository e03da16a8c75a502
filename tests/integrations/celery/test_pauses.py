"""Lanes that wait for a person."""

import time

import pytest

from guard.integrations.celery import wait_for_verdict
from tests.integrations.celery.site import RESEND_AFTER
from tests.support.servers import wait_until


def await_pause(site, run):
    wait_until(lambda: run.snapshot().paused and site.is_idle(), "the pause", 60)


def test_a_paused_lane_has_no_message_until_it_is_resumed(site):
    run = site.run()
    site.swept.start(run, 3, {"2": "pause"})
    await_pause(site, run)
    site.swept.start(run, 3, {"2": "pause"})
    site.swept.publish_turn((run.id, run.snapshot().epoch, "main", 2), (3, {"2": "pause"}), {})
    time.sleep(2 * RESEND_AFTER)
    wait_until(site.is_idle, "the duplicate to die out")
    assert site.attempts(run) == [(1, 1), (2, 1)]
    site.swept.resume(run)
    site.assert_completed(site.swept.resume(run), turns=3, tokens=30)
    assert [seen["checkpoint"] for seen in site.bodies(run)] == [None, "1.1", "2.1"]


@pytest.mark.parametrize("through", ["the task", "another task", "the sweep"])
def test_a_resume_publishes_the_lanes_own_task(site, through):
    run = site.run()
    site.plain.start(run, 2, {"1": "pause"}, lane="sub")
    await_pause(site, run)
    resume = {"the task": site.plain.resume, "another task": site.typed.resume, "the sweep": type(run).resume}
    resume[through](run, "sub")
    wait_until(lambda: run.snapshot().lanes["sub"].finished, "the lane to finish", 60)
    assert (site.attempts(run), site.republished(run)) == ([(1, 1), (2, 1)], [])


def test_a_resume_during_the_turn_cancels_its_pause(site):
    started = site.plain.start(site.run(), 2, {"1": "gate pause"})
    site.reach(started.run, 1)
    site.plain.resume(started.run)
    site.open_gate(started.run)
    site.assert_completed(started, turns=2, tokens=20)


def test_a_lane_that_an_earlier_release_began_can_pause(site):
    run = site.run()
    run.begin(1).release()
    site.app.send_task("plain", (run.id, run.snapshot().epoch, "main", 1, 2, {"1": "pause"}))
    await_pause(site, run)
    site.plain.resume(run)
    assert str(wait_for_verdict(run, 60)) == "completed"


def test_a_task_that_stores_no_arguments_cannot_pause(site):
    verdict = site.unstored.start(site.run(), 3, {"2": "pause"}).wait(60)
    assert (str(verdict), verdict.note, verdict.tokens) == ("failed", "ValueError", 20)
