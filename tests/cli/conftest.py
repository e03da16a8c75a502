import json
import os
import pty
import queue
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import pytest
from click.testing import CliRunner

from guard import Guard
from guard.cli import main
from tests.cli.scene import populate


@pytest.fixture
def fleet(server):
    with Guard.from_url(server.url, worker="worker-1") as guard:
        populate(guard)
        yield guard


@pytest.fixture
def cli(server):
    """Runs the command into a pipe, checks its exit code, and returns the result."""

    def cli(*arguments, code=0, url=server.url):
        result = CliRunner().invoke(main, arguments, env={"TURNGUARD_URL": url}, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    cli.json = lambda *arguments, **options: json.loads(cli(*arguments, "--json", **options).stdout)
    return cli


def command(*arguments):
    return [sys.executable, "-c", "from guard.cli import main; main(prog_name='turnguard')", *arguments]


@pytest.fixture
def terminal(server):
    """Runs the command on a pseudo-terminal, and returns all that it drew."""

    def terminal(*arguments, typed="", **environment):
        ours, theirs = pty.openpty()
        inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        environment = {
            **inherited,
            "TERM": "xterm",
            "COLUMNS": "120",
            "TURNGUARD_URL": server.url,
            **environment,
        }
        with subprocess.Popen(
            command(*arguments), stdin=theirs, stdout=theirs, stderr=theirs, env=environment
        ):
            os.close(theirs)
            os.write(ours, typed.encode())
            drawn = b""
            with suppress(OSError):
                while chunk := os.read(ours, 1 << 16):
                    drawn += chunk
        os.close(ours)
        return drawn.decode()

    return terminal


@pytest.fixture
def follow():
    """Starts a command that goes on, and returns it with a `line()` that waits for its next line."""
    with ExitStack() as stack:

        def follow(*arguments):
            process = subprocess.Popen(
                command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            lines = queue.Queue()
            threading.Thread(target=lambda: list(map(lines.put, process.stdout)), daemon=True).start()
            process.line = lambda: lines.get(timeout=30)
            return process

        yield follow
