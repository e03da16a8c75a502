"""Lanes whose messages are lost, and the arguments that are stored for them."""

import time
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from celery import Celery
from kombu.exceptions import ContentDisallowed, EncodeError

from guard import Guard, queues
from guard.integrations.celery import TurnTask, wait_for_verdict
from tests.integrations.celery.site import RESEND_AFTER, Order
from tests.support.servers import wait_until


def test_a_lost_first_message_and_a_lost_hand_off_are_published_again(site):
    with site.losing_messages():
        started = site.swept.start(site.run(), 3, {"2.1": "lose"})
    site.assert_completed(started, turns=3, tokens=30)
    assert {1, 3} <= set(site.republished(started.run))
    assert site.attempts(started.run) == [(1, 1), (2, 1), (3, 1)]


def test_pydantic_models_are_stored(site):
    with site.losing_messages():
        started = site.typed.start(site.run(), Order(turns=1), second=Order(turns=2))
    site.assert_completed(started, turns=3, tokens=30)


def test_the_arguments_of_a_retry_replace_the_stored_ones(site):
    started = site.swept.start(site.run(), 9, {"1.1": "retry-and-lose"})
    site.assert_completed(started, turns=2, tokens=20, retries=1)


def test_a_sweep_waits_out_a_delay_and_a_retrys_countdown(site):
    runs = [site.swept.start(site.run(), 2, {"1.1": fault}).run for fault in ("delay-long", "retry-late")]
    for run in runs:
        site.reach(run, 1)
    time.sleep(3 * RESEND_AFTER)
    for run in runs:
        assert site.attempts(run) == [(1, 1)]
        run.stop()


@pytest.mark.parametrize("headers", [{}, {"turnguard_resent": "yes"}], ids=str)
def test_a_message_of_an_earlier_release_is_handled_and_its_lane_is_swept(site, headers):
    run = site.run()
    if headers:  # it stands in for a message that was handed off, and lost
        run.begin(1).end()
        run.hand_off(1)
    site.app.send_task(
        "swept", (run.id, run.snapshot().epoch, "main", 1, 3, {"2.1": "lose"}), headers=headers
    )
    assert str(wait_for_verdict(run, 60)) == "completed"
    assert 3 in site.republished(run)


def test_a_message_whose_arguments_are_too_large_to_store_is_still_handled(site):
    run = site.run()
    site.app.send_task("plain", (run.id, run.snapshot().epoch, "main", 1, 2, {"unused": "x" * 1_000_000}))
    assert str(wait_for_verdict(run, 60)) == "completed"


def test_a_worker_leaves_a_task_that_it_lacks_to_those_that_have_it(site):
    foreign, own = site.run(), site.run()
    queues.register(foreign, "main", "ordinary", "{}", 0.01)  # registered, but no TurnTask
    queues.register(foreign, "other", "unknown", "{}", 0.01)
    with site.losing_messages():
        site.swept.start(own, 1)
    wait_until(lambda: site.republished(own), "a sweep", 60)
    assert site.republished(foreign) == []
    foreign.stop()


@pytest.fixture
def guard():
    with Guard.from_url("memory://", prefix=uuid4().hex) as guard:
        yield guard


def anything(turn, *args, **kwargs): ...


def task_in(guard, resend_after=0.001, **settings):
    """A task of an app of its own, which notes its messages and publishes none."""
    app, sent = Celery(broker="memory://", set_as_current=False, **settings), []
    app.amqp.send_task_message = lambda producer, name, message, **options: sent.append((message, options))
    options = {"base": TurnTask, "guard": guard, "resend_after": resend_after, "sent": sent}
    return app.task(anything, name="agent", shared=False, lazy=False, **options)


def due(guard):
    time.sleep(0.01)
    messages = []
    queues.sweep(guard, ["agent"], messages.append)
    return messages


@pytest.mark.parametrize(
    ("serializer", "value"), [("json", datetime(2030, 1, 1, tzinfo=UTC)), ("pickle", {1j})]
)
def test_a_sweep_keeps_the_producers_arguments_and_route(guard, serializer, value):
    route = {"queue": "gpu", "priority": 7}
    task_in(guard, task_serializer=serializer, task_routes={"agent": route}).start(
        guard.start("r"), "é", k=value
    )
    worker = task_in(guard, task_serializer=serializer, accept_content=[serializer])
    worker.publish_stored(*due(guard))
    [(message, options)] = worker.sent
    assert (message.body[0][4:], message.body[1]) == (("é",), {"k": value})
    assert (options["queue"].name, options["priority"]) == ("gpu", 7)


def test_a_sweep_obeys_accept_content(guard):
    task_in(guard, task_serializer="pickle").start(guard.start("r"))
    with pytest.raises(ContentDisallowed):
        task_in(guard).publish_stored(*due(guard))


@pytest.mark.parametrize(
    ("argument", "error", "words"),
    [("é" * 500_000, ValueError, "limit is 1,000,000"), (object(), EncodeError, "serializable")],
    ids=["large", "unserializable"],
)
def test_arguments_that_cannot_be_stored_leave_nothing(guard, argument, error, words):
    task = task_in(guard)
    with pytest.raises(error, match=words):
        task.start(guard.start("r"), argument)
    assert (task.sent, due(guard)) == ([], [])


def test_arguments_just_under_the_limit_are_stored(guard):
    task = task_in(guard)
    task.start(guard.start("r"), "x" * 999_980)
    assert len(due(guard)) == 1


def test_without_resend_after_arguments_have_no_limit_and_no_sweep(guard):
    task = task_in(guard, resend_after=None)
    task.start(guard.start("r"), "x" * 3_000_000)
    assert (len(task.sent), due(guard)) == (1, [])


def test_starting_or_resuming_an_ended_run_publishes_nothing(guard):
    task, run = task_in(guard), guard.start("r")
    verdict = run.stop()
    assert (task.start(run).wait(0), task.resume(run).wait(0), task.sent) == (verdict, verdict, [])
