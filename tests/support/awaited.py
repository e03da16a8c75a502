"""Lets one blocking test drive the asyncio face."""

import inspect

from guard import AsyncBudget, AsyncRun, AsyncTurn, GuardUnavailable


class Awaited:
    """An `AsyncGuard`, `AsyncRun` or `AsyncTurn` whose calls are each awaited on `runner`."""

    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return self._blocking(value) if inspect.ismethod(value) else value

    def _blocking(self, method):
        return lambda *args, **kwargs: self._settle(method(*args, **kwargs))

    def _settle(self, result):
        try:
            if inspect.isasyncgen(result):
                return iter(self._runner.run(_collect(result)))
            if inspect.iscoroutine(result):
                result = self._runner.run(result)
        except GuardUnavailable as error:
            error.retry = self._blocking(error.retry)
            raise
        return (
            Awaited(result, self._runner)
            if isinstance(result, AsyncRun | AsyncTurn | AsyncBudget)
            else result
        )


async def _collect(items):
    return [item async for item in items]
