"""A real RabbitMQ on loopback, started and ended by the tests."""

import os
import shutil
import signal
import socket
from contextlib import suppress
from uuid import uuid4

import pytest
from kombu import Connection

from tests.support.processes import Tethered
from tests.support.servers import free_port, wait_until

# Debian's command on the PATH is a wrapper that switches to the system's own user and folders.
BINARY = shutil.which("rabbitmq-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}")

needs_rabbitmq = pytest.mark.skipif(
    os.environ.get("CHAOS_FULL") != "1" or not BINARY,
    reason="RabbitMQ is slow to start, so only `make chaos` does"
    if BINARY
    else "rabbitmq-server is not installed",
)


class RabbitServer:
    """A node with a name, ports and a port mapper of its own, and its files in `directory`."""

    def __init__(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.port, self.mapper_port = directory, free_port(), free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}//"
        (directory / "plugins").write_text("[].")
        (directory / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{self.port}\n")
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": directory,
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": self.mapper_port,
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
            "RABBITMQ_NODENAME": f"test-{uuid4().hex[:8]}@localhost",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONF_ENV_FILE": directory / "none",
            "RABBITMQ_ADVANCED_CONFIG_FILE": directory / "none.config",
            "RABBITMQ_CONFIG_FILE": directory / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": directory / "plugins",
            "RABBITMQ_MNESIA_BASE": directory / "data",
            "RABBITMQ_LOG_BASE": directory,
        }

    def connect(self):
        return Connection(self.url, connect_timeout=30, transport_options={"max_retries": 0})

    def start(self):
        self.process = self._launch([BINARY], self.port)

    def _launch(self, command, port):
        path, environment = self.directory / "server.log", {k: str(v) for k, v in self.environment.items()}
        with path.open("a") as log:
            process = Tethered(
                command, cwd=self.directory, env=environment, stdout=log, stderr=log, start_new_session=True
            )

        def listens():
            assert process.poll() is None, path.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listens, f"{command[0]} to start", seconds=180)
        return process

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        self.mapper = self._launch(["epmd"], self.mapper_port)
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        self.mapper.kill()
        self.mapper.wait()
