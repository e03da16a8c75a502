import pytest

from guard import Guard
from guard.integrations.langchain._providers import _refusing
from guard.integrations.openai_agents._model import _refusing_servers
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
    # A later provider may get the same port, and would not be asked for its usage.
    _refusing.clear()
    _refusing_servers.clear()
