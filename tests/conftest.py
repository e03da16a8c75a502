import asyncio
import gc
import os
from contextlib import ExitStack

import fakeredis
import pytest
from hypothesis import HealthCheck, given, settings

from guard import AsyncGuard, Guard
from tests.support.awaited import Awaited
from tests.support.servers import RedisServer, keys_without_ttl

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers():
    """Many tests wait for a timeout or a failover, which leaves room for one more worker than cores."""
    return os.process_cpu_count() + 1


def pytest_collection_modifyitems(items):
    """The two faces share their core, so one file is enough to try the slow fakeredis under asyncio."""

    def is_needed(item):
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        is_slowest = (chosen.get("_backend"), chosen.get("face")) == ("fakeredis", "async")
        return not is_slowest or item.path.name == "test_attempts.py"

    items[:] = filter(is_needed, items)


def pytest_collection_finish():
    """A full collection that walks all the frameworks' modules can outlast a test's short timeout."""
    gc.freeze()


@pytest.fixture(scope="session")
def _shared_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def server(_shared_server):
    """An empty real Redis. A test that leaves one of the guard's keys without a TTL fails."""
    with _shared_server.client() as client:
        client.flushall()
        yield _shared_server
        assert keys_without_ttl(client, "*:{*}:*") == []


@pytest.fixture(params=["sync", "async"])
def face(request):
    return request.param


@pytest.fixture
def connect(face):
    """Makes guards of the face under test, from a URL or a client, that are all called without `await`."""
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def connect(target, **options):
            kind = Guard if face == "sync" else AsyncGuard
            guard = kind.from_url(target, **options) if isinstance(target, str) else kind(target, **options)
            if face == "sync":
                return stack.enter_context(guard)
            stack.callback(lambda: runner.run(guard.aclose()))
            return Awaited(guard, runner)

        yield connect


@pytest.fixture(params=["fakeredis", "redis"])
def _backend(request, face):
    """What a guard connects to, and a plain client of the same store."""
    if request.param == "redis":
        server = request.getfixturevalue("server")
        with server.client(decode_responses=True) as client:
            yield server.url, client
    else:
        fake = fakeredis.FakeServer()
        client = fakeredis.FakeRedis(server=fake, decode_responses=True)
        yield (fakeredis.FakeRedis if face == "sync" else fakeredis.FakeAsyncRedis)(server=fake), client
        assert keys_without_ttl(client, "*:{*}:*") == []


@pytest.fixture
def store(_backend):
    """A plain client of the store behind `guard`."""
    return _backend[1]


@pytest.fixture
def make_guard(_backend, connect):
    """Makes more guards on the store behind `guard`, as other workers would."""
    return lambda **options: connect(_backend[0], **options)


@pytest.fixture
def guard(make_guard):
    """A test that takes this runs on fakeredis and on real Redis, blocking and under asyncio."""
    return make_guard()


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
