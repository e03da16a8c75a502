"""Hears what a framework drops: an SDK's retries and timeouts, and usage as the provider wrote it.

The SDKs of OpenAI and Anthropic send through an httpx client, to which `tap` adds two event hooks.
Those do nothing unless a `Wire` is listening.
"""

import json
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from guard import Usage
from guard._loop.admission import Charge

_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_GIVING_UP = "ReadTimeout", "CancelledError"
"""These go by name, as the SDKs differ in their HTTP libraries."""


class Wire:
    """Holds what passed between an SDK and its provider during one model call."""

    def __init__(self) -> None:
        self.retries = 0
        self.unanswered = 0
        """So many requests were sent in full, and given up before their reply began."""
        self.is_open = True
        self.replies: list[Reply] = []
        """These had a status of success."""

    def usages(self) -> list[Usage]:
        """Return the usage of each reply that had one. A model that wraps another may get several."""
        found = []
        for reply in self.replies:
            with suppress(TypeError, ValueError):
                found.append(reply.usage())
        return found

    def charges(
        self, usages: Sequence[Usage], estimate: Callable[[], Usage], is_retry: bool = False
    ) -> list[Charge]:
        """Return what the call spent: these usages, its retries, and the requests that were given up.

        A provider bills those too. Each counts as the reply that did come, or else as the `estimate`.
        """
        if self.unanswered:
            lost = replace(usages[-1], estimated=True) if usages else estimate()
            usages = [*usages, *[lost] * self.unanswered]
        if retries := self.retries + is_retry:
            first, *rest = usages or [Usage()]
            return [Charge(first, retries=retries), *map(Charge, rest)]
        return [*map(Charge, usages)]

    def close(self) -> None:
        self.is_open, self.replies = False, []

    def trace(self, event: str, facts: dict[str, Any]) -> None:
        """Follow a request's steps, as no event hook hears of one that fails."""
        if event.endswith("receive_response_headers.failed"):
            self.unanswered += type(facts["exception"]).__name__ in _GIVING_UP

    async def async_trace(self, event: str, facts: dict[str, Any]) -> None:
        self.trace(event, facts)


listener: ContextVar[Wire | None] = ContextVar("turnguard_wire", default=None)
"""This wire hears what the tapped clients send in the present context."""


def tap(sdk_client: object) -> None:
    """Add the hooks to an SDK's client, blocking or async, if it sends through httpx."""
    client = getattr(sdk_client, "_client", None)
    if not (hooks := getattr(client, "event_hooks", None)):
        return
    on_request, on_response = _ASYNC_HOOKS if hasattr(client, "aclose") else (_on_request, _on_response)
    if on_request not in hooks["request"]:
        # Set, not appended, so that threads which do this at once add each hook once.
        hooks["response"] = [on_response, *(each for each in hooks["response"] if each is not on_response)]
        hooks["request"] = [on_request, *(each for each in hooks["request"] if each is not on_request)]


class Reply:
    """Keeps a reply's body as it is read, or of a stream only the events that have usage."""

    def __init__(self, response: Any) -> None:
        self.path: str = response.request.url.path
        self._is_stream = "event-stream" in response.headers.get("content-type", "")
        self._unread = bytearray(response.content if response.is_stream_consumed else b"")
        self._events: list[bytearray] = []
        self._chunks, response.iter_bytes = response.iter_bytes, self._copied
        self._async_chunks, response.aiter_bytes = response.aiter_bytes, self._async_copied

    def _copied(self, *arguments: Any, **options: Any) -> Iterator[bytes]:
        self._unread.clear()  # a body may be read twice
        yield from map(self._keep, self._chunks(*arguments, **options))

    async def _async_copied(self, *arguments: Any, **options: Any) -> AsyncIterator[bytes]:
        self._unread.clear()
        async with aclosing(self._async_chunks(*arguments, **options)) as chunks:
            async for chunk in chunks:
                yield self._keep(chunk)

    def _keep(self, chunk: bytes) -> bytes:
        self._unread += chunk
        if self._is_stream and b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            self._events += filter(_HAS_USAGE.search, lines)
        return chunk

    def body(self) -> object:
        """Return the parsed body, or raise `ValueError` if it is a stream, cut off or not JSON."""
        return json.loads(self._unread)

    def events(self) -> list[Any]:
        """Return a stream's events that have usage, or raise `ValueError` if one is not JSON."""
        return [json.loads(line.removeprefix(b"data:")) for line in self._events]

    def usage(self) -> Usage:
        return Usage.of(self.events() if self._is_stream else self.body())


def _on_request(request: Any, is_async: bool = False) -> None:
    if wire := listener.get():
        wire.retries += request.headers.get("x-stainless-retry-count", "0") != "0"
        if request.method == "POST":  # asking after a background job is free
            request.extensions.setdefault("trace", wire.async_trace if is_async else wire.trace)


def _on_response(response: Any) -> None:
    if (wire := listener.get()) and wire.is_open and response.is_success:
        wire.replies.append(Reply(response))


async def _on_async_request(request: Any) -> None:
    _on_request(request, is_async=True)


async def _on_async_response(response: Any) -> None:
    _on_response(response)


_ASYNC_HOOKS = _on_async_request, _on_async_response
