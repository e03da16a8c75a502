"""RabbitMQ as the broker, with quorum queues and without `confirm_publish`."""

import pytest
from celery import Celery
from celery.exceptions import Reject
from kombu import Queue
from kombu.exceptions import OperationalError

from guard import TurnDone
from guard.integrations.celery import End, TurnTask
from tests.integrations.celery.conftest import open_site
from tests.support.rabbitmq import RabbitServer, needs_rabbitmq

pytestmark = [pytest.mark.chaos, needs_rabbitmq]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rabbitmq")
    with RabbitServer(directory / "rabbit") as rabbit, open_site(directory, rabbit.url) as site:
        site.fleet.start()
        yield site


def goes_on(turn):
    return End()


def test_no_hand_off_is_recorded_for_a_message_that_the_broker_dropped(site):
    queue = Queue("full", queue_arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    settings = {"task_queues": [queue], "task_default_queue": "full"}
    with Celery(broker=site.app.conf.broker_url, set_as_current=False, **settings) as app:
        options = {"base": TurnTask, "guard": site.guard, "patience": 0, "shared": False}
        task, run = app.task(goes_on, name="crowded", **options), site.run()
        task.start(run)
        with pytest.raises(OperationalError, match="refused"):
            task.start(site.run())
        with pytest.raises(Reject) as rejection:
            task(run.id, run.snapshot().epoch, "main", 1)
    with pytest.raises(TurnDone) as done:
        run.begin(1)
    assert (rejection.value.requeue, done.value.handed_off) == (True, False)


@pytest.mark.parametrize("fault", ["delay", "retry-soon", "retry-at"])
def test_a_wait_of_under_a_second_blocks_no_worker(site, fault):
    assert str(site.long_leased.start(site.run(), 2, {"1.1": fault}).wait(60)) == "completed"


def test_a_busy_turn_is_put_off_for_under_a_second(site):
    run = site.run()
    run.begin(1, lease=0.9)
    assert str(site.long_leased.start(run, 1).wait(60)) == "completed"
