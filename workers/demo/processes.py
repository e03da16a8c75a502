"""Run the demo's store and workers for as long as a `with` block lasts."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from fakeredis import TcpFakeServer

STARTUP_SECONDS = 60


class _Store(TcpFakeServer):
    request_queue_size = 64

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each reply waits 40 ms
        return connection, address

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a worker that was ended
            super().handle_error(request, client_address)


@contextmanager
def embedded_store() -> Iterator[str]:
    """Serve fakeredis on loopback, and yield its URL. It is fit for a demo only."""
    with _Store(("127.0.0.1", 0)) as store:
        store.daemon_threads = True
        Thread(target=store.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{store.server_address[1]}"
        finally:
            store.shutdown()


@contextmanager
def workers(count: int) -> Iterator[list[str]]:
    """Start Celery workers of one process each, and yield their names once all are ready."""
    with TemporaryDirectory() as folder, ExitStack() as stack:
        logs = [Path(folder, f"worker-{number + 1}") for number in range(count)]
        started = {log: stack.enter_context(_worker(log)) for log in logs}
        deadline = time.monotonic() + STARTUP_SECONDS
        for log, process in started.items():
            while " ready." not in log.read_text():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{log.name} did not start:\n{log.read_text()}")
                time.sleep(0.05)
        yield [f"{log.name} (pid {process.pid})" for log, process in started.items()]


@contextmanager
def _worker(log: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "celery", "--app=workers.app", "worker", f"--hostname={log.name}@demo"]
    command += [
        "--pool=solo",
        "--loglevel=info",
        "--without-mingle",
        "--without-gossip",
        "--without-heartbeat",
    ]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
