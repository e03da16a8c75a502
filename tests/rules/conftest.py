import fakeredis
import pytest
from hypothesis import given, settings


@pytest.fixture
def for_all(store):
    """Checks a property, each example on an empty store, with fewer of them on the slower fakeredis."""

    def for_all(check, examples, **strategies):
        @settings(max_examples=examples // 10 if isinstance(store, fakeredis.FakeRedis) else examples)
        @given(**strategies)
        def on_an_empty_store(**example):
            store.flushall()
            check(**example)

        on_an_empty_store()

    return for_all
