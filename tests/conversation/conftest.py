import asyncio
from contextlib import ExitStack

import pytest

from guard import AsyncGuard, Guard, Policy
from tests.conversation.loops import Chat
from tests.support.awaited import Awaited
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def face():
    return "sync"


@pytest.fixture
def start(provider, server, face):
    """Start a run, and a loop that talks to `provider`. The loop has the run as `guarded`."""
    with ExitStack() as stack:
        if face == "sync":
            runner, guard = None, stack.enter_context(Guard.from_url(server.url))
        else:
            runner = stack.enter_context(asyncio.Runner())
            guard = Awaited(AsyncGuard.from_url(server.url), runner)
            stack.callback(guard.aclose)

        def start(kind=Chat, streams=False, policy=None, **options):
            loop = kind(provider, runner, streams)
            loop.guard, loop.guarded = guard, guard.start("r", policy or Policy())
            return loop.start(loop.guarded, **options)

        yield start
