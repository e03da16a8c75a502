"""Has `ChatOpenAI` ask a stream for its usage, which behind a custom `base_url` it does not.

No hook reaches the models of tools, middleware and unguarded sub-agents, so this wraps the class's two
streaming methods. They are changed only for calls that are charged to a run.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import cache, wraps
from typing import Any

from guard.integrations.langchain._model_calls import is_call_guarded

_refusing: set[str | None] = set()
"""These base URLs have refused `stream_options`, and have then answered without."""


def ask_streams_for_usage() -> None:
    if module := sys.modules.get("langchain_openai.chat_models.base"):
        _wrap(module.BaseChatOpenAI)


@cache
def _wrap(model_class: Any) -> None:
    model_class._stream, model_class._astream = _asking(model_class._stream), _aasking(model_class._astream)


def _asking(stream: Callable[..., Any]) -> Callable[..., Iterator[Any]]:
    @wraps(stream)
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


def _aasking(stream: Callable[..., Any]) -> Callable[..., AsyncIterator[Any]]:
    @wraps(stream)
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
    return chosen == (None, None, None) and model.openai_api_base not in _refusing and is_call_guarded()


def _is_refusal(error: Exception) -> bool:
    """Say whether the server refused the request. It then has streamed nothing, and billed nothing."""
    return getattr(error, "status_code", None) in (400, 422)
