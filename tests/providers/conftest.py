from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from guard._models import prices


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Hold the date still, as list prices change with it. A test may set `now`."""
    clock = SimpleNamespace(now=datetime(2027, 1, 8, 12, tzinfo=UTC), time=lambda: clock.now.timestamp())
    monkeypatch.setattr(prices, "time", clock)
    return clock
