"""LangChain's `ainvoke` and `astream`, with an `AsyncGuard`."""

import asyncio

from guard import AsyncGuard
from tests.integrations.frameworks import on_langchain_sync


class Agent(on_langchain_sync.Agent):
    guard_class = AsyncGuard

    def execute(self, jobs, stream, options):
        async def one(job):
            if stream:
                return [part async for part in self.graph.astream(*job, stream_mode="messages", **options)]
            return await self.graph.ainvoke(*job, **options)

        async def every():
            async with self.guard:
                await asyncio.gather(*map(one, jobs))

        asyncio.run(every())
