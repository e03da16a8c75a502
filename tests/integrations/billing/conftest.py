import pytest

from guard import Guard
from tests.support.provider import Provider


@pytest.fixture
def guard(server):
    """Blocking and on a real Redis only: the drivers choose their own kind."""
    with Guard.from_url(server.url) as guard:
        yield guard


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
