from contextlib import contextmanager
from uuid import uuid4

import pytest

from guard import Policy
from tests.integrations.celery.site import Site
from tests.support.fleet import Fleet
from tests.support.servers import RedisServer, keys_without_ttl


@contextmanager
def open_site(directory, rabbit_url=""):
    with (
        RedisServer(directory / "guard", "--appendonly", "yes") as store,
        RedisServer(directory / "broker", "--appendonly", "yes") as broker,
        Fleet(
            "tests.integrations.celery.worker",
            directory,
            GUARD_URL=store.url,
            REDIS_BROKER_URL=broker.url,
            RABBIT_URL=rabbit_url,
        ) as fleet,
    ):
        site = Site(store.url, broker.url, rabbit_url)
        site.store, site.broker, site.fleet = store, broker, fleet
        site.run = lambda **policy: site.guard.start(uuid4().hex, Policy(**policy))
        with site.app, site.guard, site.notes, store.client() as client:
            yield site
            assert keys_without_ttl(client) == []


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A prefork worker that the tests share."""
    with open_site(tmp_path_factory.mktemp("site")) as site:
        site.fleet.start(concurrency=4)
        yield site


@pytest.fixture
def own_site(tmp_path):
    """Servers of the test's own, and no workers yet."""
    with open_site(tmp_path) as site:
        yield site
