from contextlib import contextmanager
from uuid import uuid4

import pytest

from guard import Policy
from tests.integrations.celery.site import Site
from tests.support.fleet import Fleet
from tests.support.servers import RedisServer, keys_without_ttl


@contextmanager
def _site(directory):
    with (
        RedisServer(directory / "guard", "--appendonly", "yes") as store,
        RedisServer(directory / "broker", "--appendonly", "yes") as broker,
        Fleet(
            "tests.integrations.celery.worker", directory, GUARD_URL=store.url, BROKER_URL=broker.url
        ) as fleet,
    ):
        site = Site(store.url, broker.url)
        site.store, site.broker, site.fleet = store, broker, fleet
        site.run = lambda **policy: site.guard.start(uuid4().hex, Policy(**policy))
        with site.app, site.guard, site.notes, store.client() as client:
            yield site
            assert keys_without_ttl(client) == []


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Two prefork workers that the tests share."""
    with _site(tmp_path_factory.mktemp("site")) as site:
        site.fleet.start(2)
        yield site


@pytest.fixture
def own_site(tmp_path):
    """Servers of the test's own, and no workers yet."""
    with _site(tmp_path) as site:
        yield site
