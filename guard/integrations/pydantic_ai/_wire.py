"""Hears what Pydantic AI drops: an SDK's own retries, and each reply's usage as the provider wrote it.

The SDKs of OpenAI, Anthropic and Groq send through an httpx client, to which this adds two event hooks.
Those do nothing outside a guarded model call.
"""

import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from pydantic_ai.models import Model

from guard import Usage

_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')


class Wire:
    """Holds what passed between the SDK and the provider during one model call."""

    def __init__(self) -> None:
        self.retries = 0
        self._replies: list[_Reply] = []

    @contextmanager
    def listening(self, model: Model) -> Iterator[None]:
        client = getattr(getattr(model, "client", None), "_client", None)
        hooks = getattr(client, "event_hooks", None)
        if hooks and _on_request not in hooks["request"]:
            hooks["request"].append(_on_request)
            hooks["response"].insert(0, _on_response)  # before a hook that reads the body
        outer = _current.set(self if hooks else None)
        try:
            yield
        finally:
            _current.reset(outer)

    @property
    def has_reply(self) -> bool:
        return bool(self._replies)

    def usages(self, model: str | None) -> list[Usage]:
        """Return the usage of each reply that stated it all. A model that wraps another may get several."""
        found = []
        for reply in self._replies:
            with suppress(TypeError, ValueError):
                found.append(Usage.of_call(reply.parsed(), None, model=model))
        return [usage for usage in found if not usage.estimated]


class _Reply:
    """Keeps a reply's body as it is read, or of a stream only the events that have usage."""

    def __init__(self, response: Any) -> None:
        self._is_stream = "event-stream" in response.headers.get("content-type", "")
        self._unread = bytearray()
        self._events: list[bytes] = []
        self._chunks, response.aiter_bytes = response.aiter_bytes, self._copied_chunks

    async def _copied_chunks(self, *arguments: Any, **options: Any) -> AsyncIterator[bytes]:
        self._unread.clear()  # a body may be read twice
        async with aclosing(self._chunks(*arguments, **options)) as chunks:
            async for chunk in chunks:
                self._unread += chunk
                if self._is_stream and b"\n" in chunk:
                    *lines, self._unread = self._unread.split(b"\n")
                    self._events += [bytes(line) for line in lines if _HAS_USAGE.search(line)]
                yield chunk

    def parsed(self) -> object:
        if self._is_stream:
            return [json.loads(line.removeprefix(b"data:")) for line in self._events]
        return json.loads(self._unread)


_current: ContextVar[Wire | None] = ContextVar("turnguard_wire", default=None)


async def _on_request(request: Any) -> None:
    if (wire := _current.get()) and request.headers.get("x-stainless-retry-count", "0") != "0":
        wire.retries += 1


async def _on_response(response: Any) -> None:
    if (wire := _current.get()) and response.is_success:
        wire._replies.append(_Reply(response))
