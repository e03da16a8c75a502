"""Stands in for a model during one turn, and charges each request that is made of it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from copy import copy
from functools import cache
from typing import Any

from agents import Model, ModelResponse, ModelSettings
from agents.models._run_context import defer_model_dispatch, take_model_dispatch
from agents.run_internal.model_retry import _close_async_iterator_quietly
from openai import AsyncOpenAI

from guard.integrations.openai_agents._account import Account
from guard.integrations.openai_agents._request import Request, extra_fields

# The SDK gives these to `stream_response` by position.
POSITIONAL = "system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing"

_refusing_servers: set[tuple[str, str | None]] = set()
"""This holds the URLs and models that have refused `stream_options`."""


class MeteredModel:
    """Passes for the model in all else, as the SDK looks at a model's class and private attributes."""

    def __init__(self, model: Model, name: str | None, account: Account) -> None:
        self.__model, self.__name, self.__account = model, name, account
        client = getattr(model, "_client", None)
        self.__client = client if isinstance(client, AsyncOpenAI) else None
        self.__has_failed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__model, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.__model.__class__

    async def get_response(self, **arguments: Any) -> ModelResponse:
        arguments["model_settings"] = _with(arguments["model_settings"], preserve_raw_usage=True)
        async with self.__metered(arguments) as request:
            with request.listening():
                request.reply = reply = await self.__model.get_response(**arguments)
        return reply

    async def stream_response(self, *given: Any, **named: Any) -> AsyncIterator[Any]:
        arguments = dict(zip(POSITIONAL, given, strict=True))
        async with self.__metered(arguments) as request:
            with request.listening():
                event, stream = await self.__start_stream(arguments, named)
            try:
                while event is not None:
                    request.events.append(event)
                    yield event
                    event = await anext(stream, None)
            finally:
                await _close_async_iterator_quietly(stream)

    async def __start_stream(self, arguments: dict[str, Any], named: dict[str, Any]) -> tuple[Any, Any]:
        """Return a stream's first event and the rest. It is asked for its usage, if that is left to us."""
        settings = arguments["model_settings"]

        async def start(**changes: bool) -> tuple[Any, Any]:
            changed: dict[str, Any] = arguments | {
                "model_settings": _with(settings, preserve_raw_usage=True, **changes)
            }
            stream = aiter(self.__model.stream_response(*changed.values(), **named))
            return await anext(stream, None), stream

        server = str(getattr(self.__client or self.__model, "base_url", "")), self.__name
        is_chosen = settings.include_usage is not None or "stream_options" in extra_fields(settings)
        if not is_chosen and server not in _refusing_servers:
            try:
                return await start(include_usage=True)
            except Exception as error:
                if not _is_refusal_of_usage(error):
                    raise
                _refusing_servers.add(server)
        return await start()

    @asynccontextmanager
    async def __metered(self, arguments: dict[str, Any]) -> AsyncIterator[Request]:
        account, is_retry = self.__account, self.__has_failed
        await account.open()
        await account.check()
        account.model = self.__name
        if on_dispatch := take_model_dispatch(self):  # the SDK has left it under this object's identity
            defer_model_dispatch(self.__model, on_dispatch)
        request = Request(self.__name, self.__client, arguments)
        try:
            yield request
        except BaseException as error:
            request.error, self.__has_failed = error, True
            raise
        finally:
            await account.pay(*request.charges(is_retry))


def metered(model: Model, name: str | None, account: Account) -> Any:
    return _stand_in_for(type(model))(model, name, account)


@cache
def _stand_in_for(kind: type) -> type[MeteredModel]:
    """Return a class with the two checks that the SDK looks up on `type(model)`."""
    names = "_require_deadline", "_reject_persistent_reasoning"
    checks = {name: staticmethod(getattr(kind, name)) for name in names if hasattr(kind, name)}
    return type(f"Metered{kind.__name__}", (MeteredModel,), checks)


def _with(settings: ModelSettings, **changes: bool) -> ModelSettings:
    changed = copy(settings)  # `replace` would validate every field again
    vars(changed).update(changes)
    return changed


def _is_refusal_of_usage(error: Exception) -> bool:
    is_named = "stream_options" in str(error) or "include_usage" in str(error)
    return is_named and getattr(error, "status_code", None) in (400, 422)
