import pytest

from guard import Guard


@pytest.fixture
def guard(server):
    """Blocking and on a real Redis only: the harnesses choose their own kind."""
    with Guard.from_url(server.url) as guard:
        yield guard
