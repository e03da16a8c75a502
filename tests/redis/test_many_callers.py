import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from guard import AsyncGuard, Guard, Policy, Usage
from tests.support.deployments import frozen


@pytest.fixture(params=[False, True], ids=["open", "tls-and-password"])
def secured(request):
    return request.param


def test_a_thousand_asyncio_calls_at_once(deploy, kind, secured, name):
    async def main():
        async with AsyncGuard.from_url(url) as guard:
            run = await guard.start(name, Policy(max_turns=1000))
            return await asyncio.gather(*(run.begin() for _ in range(1000)))

    url = deploy(kind, secured).url
    assert sorted(turn.number for turn in asyncio.run(main())) == list(range(1, 1001))


def test_two_hundred_threads_at_once(deploy, kind, secured, name):
    def play(_):
        barrier.wait()
        turn = run.begin()
        turn.charge(Usage(1))
        return turn.number

    with Guard.from_url(deploy(kind, secured).url) as guard, ThreadPoolExecutor(200) as threads:
        run, barrier = guard.start(name, Policy()), Barrier(200)
        assert sorted(threads.map(play, range(200))) == list(range(1, 201))
        assert run.snapshot().tokens == 200


def test_a_cancelled_call_leaves_its_reply_to_no_other(server):
    async def main():
        async with AsyncGuard.from_url(server.url) as guard:
            first, second = await guard.start("first"), await guard.start("second")
            await first.snapshot()
            with frozen(server):  # more calls than connections, so that a leaked permit would show too
                calls = [asyncio.create_task(first.snapshot()) for _ in range(100)]
                await asyncio.sleep(0.1)
                assert all(call.cancel() for call in calls)
                await asyncio.wait(calls)
            return await asyncio.gather(*(second.snapshot() for _ in range(100)))

    assert {snapshot.id for snapshot in asyncio.run(main())} == {"second"}
