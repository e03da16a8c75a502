"""Real Redis servers on loopback, started and ended by the tests."""

import os
import shutil
import socket
import time

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.processes import Tethered

BINARY = os.environ.get("TURNGUARD_TEST_SERVER", "redis-server")


def require_redis():
    if shutil.which(BINARY):
        return
    message = f"{BINARY} is not installed; install it, or name another in TURNGUARD_TEST_SERVER"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=20):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return result


class RedisServer:
    """A server with its files in `directory`. Use it in a `with` block."""

    def __init__(self, directory, *options):
        require_redis()
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.options, self.port = directory, options, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    def command(self):
        return [BINARY, "--port", self.port, "--bind", "127.0.0.1", "--save", "", *self.options]

    def client(self, **settings):
        return redis.Redis("127.0.0.1", self.port, **{"retry": Retry(NoBackoff(), 0), **settings})

    def start(self):
        with (self.directory / "server.log").open("a") as log:
            self.process = Tethered(map(str, self.command()), cwd=self.directory, stdout=log, stderr=log)
        wait_until(self._listens, "Redis to start")

    def _listens(self):
        assert self.process.poll() is None, (self.directory / "server.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()


def keys_without_ttl(client, pattern="*"):
    return [key for key in client.scan_iter(pattern, count=1000) if client.pttl(key) == -1]


def dump(client):
    """Every key of a store with its content, to compare before and after."""
    read = {
        "hash": client.hgetall,
        "list": lambda key: client.lrange(key, 0, -1),
        "zset": lambda key: client.zrange(key, 0, -1, withscores=True),
        "string": client.get,
    }
    return {key: read[client.type(key)](key) for key in client.scan_iter(count=1000)}
