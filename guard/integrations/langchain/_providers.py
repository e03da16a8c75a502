"""Has `ChatOpenAI` ask a stream for its usage, and listens to its SDK and to that of `ChatAnthropic`.

No hook reaches the models of tools, middleware and unguarded sub-agents, so this wraps methods of the
classes. They are changed only for calls that are charged to a run.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import cache, partial, wraps
from typing import Any

from guard.integrations._core.wire import listener, tap
from guard.integrations.langchain._model_calls import guarded_call

_refusing: set[str | None] = set()
"""These base URLs have refused `stream_options`, and have then answered without."""


def watch_providers() -> None:
    """Wrap the model classes that the program has imported."""
    if module := sys.modules.get("langchain_openai.chat_models.base"):
        _watch_openai(getattr(module, "BaseChatOpenAI", None))
    if module := sys.modules.get("langchain_anthropic.chat_models"):
        _watch_anthropic(getattr(module, "ChatAnthropic", None))


@cache
def _watch_openai(model_class: object) -> None:
    _wrap(model_class, "_stream", _asking)
    _wrap(model_class, "_astream", _async_asking)
    _wrap(model_class, "_get_request_payload", partial(_listening, ["root_client", "root_async_client"]))


@cache
def _watch_anthropic(model_class: object) -> None:
    _wrap(model_class, "_create", partial(_listening, ["_client"]))
    _wrap(model_class, "_acreate", partial(_listening, ["_async_client"]))


def _wrap(model_class: object, name: str, wrapper: Callable[[Any], Any]) -> None:
    if method := getattr(model_class, name, None):  # the user's version of the package may lack it
        setattr(model_class, name, wraps(method)(wrapper(method)))


def _listening(clients: list[str], method: Callable[..., Any]) -> Callable[..., Any]:
    def listening(model: Any, *arguments: Any, **options: Any) -> Any:
        call = guarded_call()
        # The calls of a batch all begin before any is sent, so which one this is can't be told.
        listener.set(call.wire if call and not call.is_batched else None)
        for name in clients if call else ():
            tap(getattr(model, name, None))
        return method(model, *arguments, **options)

    return listening


def _asking(stream: Callable[..., Any]) -> Callable[..., Iterator[Any]]:
    def asking(model: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
        if not _should_ask(model, options):
            yield from stream(model, *arguments, **options)
            return
        try:
            yield from stream(model, *arguments, **options | {"stream_usage": True})
        except Exception as error:
            if not _is_refusal(error):
                raise
            yield from stream(model, *arguments, **options)
            _refusing.add(model.openai_api_base)

    return asking


def _async_asking(stream: Callable[..., Any]) -> Callable[..., AsyncIterator[Any]]:
    async def asking(model: Any, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        if is_asked := _should_ask(model, options):
            try:
                async with aclosing(stream(model, *arguments, **options | {"stream_usage": True})) as chunks:
                    async for chunk in chunks:
                        yield chunk
                return
            except Exception as error:
                if not _is_refusal(error):
                    raise
        async with aclosing(stream(model, *arguments, **options)) as chunks:
            async for chunk in chunks:
                yield chunk
        if is_asked:
            _refusing.add(model.openai_api_base)

    return asking


def _should_ask(model: Any, options: dict[str, Any]) -> bool:
    chosen = (
        model.stream_usage,
        options.get("stream_usage"),
        (model.model_kwargs | options).get("stream_options"),
    )
    return chosen == (None, None, None) and model.openai_api_base not in _refusing and bool(guarded_call())


def _is_refusal(error: Exception) -> bool:
    """Say whether the server refused the request. It then has streamed nothing, and billed nothing."""
    return getattr(error, "status_code", None) in (400, 422)
