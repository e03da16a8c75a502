from functools import partial
from importlib import import_module

import pytest

from guard import Guard


@pytest.fixture
def guard(server):
    """Blocking and on a real Redis only: the harnesses choose their own kind."""
    with Guard.from_url(server.url) as guard:
        yield guard


@pytest.fixture(params=["langchain_sync", "langchain_async", "pydantic_ai", "openai_agents"])
def harness(request):
    return f"tests.integrations.frameworks.on_{request.param}"


@pytest.fixture
def agent(harness, server):
    return partial(import_module(harness).Agent, server.url)
