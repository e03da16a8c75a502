"""One `AsyncGuard` keeps no socket of an event loop that is gone."""

import subprocess
import sys

import pytest

# In a process of its own, to count its files and to hear what the collector complains of.
PROGRAM = """
import asyncio, gc, os, sys
from guard import AsyncGuard

guard = AsyncGuard.from_url(sys.argv[1])
gc.disable()
before = len(os.listdir("/dev/fd"))
for number in range(12):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(guard.start(f"{sys.argv[2]}-{number}"))
    loop.close()
print(len(os.listdir("/dev/fd")) - before)
asyncio.run(guard.aclose())
print(len(os.listdir("/dev/fd")) - before)

async def collect():
    gc.collect()

asyncio.run(collect())
"""


@pytest.mark.parametrize(("kind", "secured", "kept"), [("server", False, 1), ("sentinel", True, 2)])
def test_a_closed_loop_leaves_no_socket(deploy, kind, secured, kept, name):
    command = [sys.executable, "-c", PROGRAM, deploy(kind, secured).url, name]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == ""
    of_the_last_loop, after_closing = map(int, result.stdout.split())
    assert (of_the_last_loop <= kept, after_closing) == (True, 0)
