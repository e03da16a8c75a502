import time
from contextlib import contextmanager

import pytest
import redis

from guard import Guard, GuardUnavailable, Usage
from tests.support.deployments import Member, frozen
from tests.support.servers import dump, wait_until
from tests.support.turns import fresh

TIMEOUT = 0.5
SCHEDULING_SLACK = 0.4


@contextmanager
def down(server):
    server.ask("SAVE")
    server.kill()
    yield
    server.start()


@contextmanager
def loading(server):
    if not server.ask("CONFIG", "GET", "loading-process-events-interval-bytes"):
        pytest.skip("Redis 6.2 answers while it loads only if there is a lot to load")
    server.ask(
        "EVAL", "redis.call('SELECT', 1) for i = 1, 3000 do redis.call('SET', i, ARGV[1]) end", 0, "x" * 999
    )
    server.ask("CONFIG", "SET", "rdbcompression", "no")
    options = server.options
    with down(server):
        server.options += ("--key-load-delay", 10000, "--loading-process-events-interval-bytes", 1024)
    yield
    server.kill()
    server.options = options
    server.start()


@contextmanager
def read_only(server):
    server.ask("REPLICAOF", "127.0.0.1", server.port)  # itself, which never gives it other data
    yield
    server.ask("REPLICAOF", "NO", "ONE")


@contextmanager
def full(server):
    server.ask("CONFIG", "SET", "maxmemory", 1)
    yield
    server.ask("CONFIG", "SET", "maxmemory", 0)


CAUSES = {
    down: "cannot be reached",
    frozen: "did not answer in time",
    read_only: "is read-only",
    loading: "is loading its data",
    full: "is out of memory",
}


@pytest.mark.parametrize("fault", CAUSES)
def test_a_fault_is_named_in_time_and_nothing_is_half_written(tmp_path, connect, fault):
    with Member(tmp_path) as server, server.client(decode_responses=True) as client:
        guard = connect(server.url, timeout=TIMEOUT)
        turn, errors = guard.start("r").begin(), []
        before = dump(client)
        with fault(server):
            for call in (lambda: turn.end([fresh()], usage=Usage(7)), lambda: guard.start("new")):
                began = time.monotonic()
                with pytest.raises(GuardUnavailable, match=CAUSES[fault]) as caught:
                    call()
                assert time.monotonic() - began < TIMEOUT + SCHEDULING_SLACK
                errors.append(caught.value)
        client.connection_pool.disconnect()
        wait_until(lambda: "\nloading:0" in server.ask("INFO", "persistence"), "Redis to load")
        assert fault is frozen or dump(client) == before  # a thawed server applies what it was sent
        for error in errors:
            error.retry()
        assert {run.id: (run.turns, run.tokens) for run in guard.runs()} == {"r": (1, 7), "new": (0, 0)}


def test_a_client_without_a_timeout_does_not_make_a_guard_wait_for_ever(tmp_path):
    with Member(tmp_path) as server, Guard(redis.Redis.from_url(server.url, socket_timeout=None)) as guard:
        run = guard.start("r")
        with frozen(server), pytest.raises(GuardUnavailable, match=CAUSES[frozen]):
            run.begin()
