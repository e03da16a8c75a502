"""Works out what one request to a model is billed, however it has ended."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from agents import FunctionTool, ModelResponse, ModelSettings
from agents.usage import _extract_raw_usage_snapshot
from openai import APITimeoutError, AsyncOpenAI

from guard import Usage
from guard.integrations._core import Charge
from guard.integrations._core.wire import Wire, listener, tap


class Request:
    """Collects what comes back. The SDK drops a reply's model, its tier and the client's retries."""

    def __init__(self, model: str | None, client: AsyncOpenAI | None, arguments: dict[str, Any]) -> None:
        self._model, self._client, self._arguments = model, client, arguments
        self.reply: ModelResponse | None = None
        self.events: list[Any] = []
        self.error: BaseException | None = None
        self._wire = Wire()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Hear what the model's client sends and receives inside this block."""
        tap(self._client)
        with listener.set(self._wire if self._client else None):
            yield

    def charges(self, is_retry: bool) -> list[Charge]:
        usages = [self._usage(reply) for reply in self._billed_replies()]
        return self._wire.charges(usages, lambda: self._usage(None), is_retry)

    def _billed_replies(self) -> list[object]:
        if self.events:
            return [self._streamed_reply()]
        heard = [each for each in self._wire.replies if each.path.endswith(("/completions", "/responses"))]
        with suppress(ValueError):  # not JSON
            if bodies := [each.body() for each in heard]:
                return bodies
        if self.reply:
            return [self.reply]
        if usage := getattr(self.error, "_terminal_usage", None):
            return [{"usage": usage}]
        # A provider bills a request that it has accepted, whether or not anybody waits for the reply.
        is_given_up = isinstance(self.error, asyncio.CancelledError | APITimeoutError)
        return [None] if heard or (is_given_up and not self._wire.unanswered) else []

    def _streamed_reply(self) -> object:
        response = next(
            filter(None, (getattr(each, "response", None) for each in reversed(self.events))), None
        )
        if not (response and (usage := _extract_raw_usage_snapshot(response) or response.usage)):
            return self.events
        # On chat completions the SDK makes this response up, without the model and the tier that served it.
        chunk, asked = self._last_chunk(), extra_fields(self._arguments["model_settings"])
        model = chunk.get("model") or response.model
        tier = chunk.get("service_tier") or response.service_tier or asked.get("service_tier")
        return {**dict(response), "usage": usage, "model": model, "service_tier": tier}

    def _last_chunk(self) -> dict[str, Any]:
        """Return the event that had a stream's usage, as the provider wrote it."""
        with suppress(IndexError, TypeError, ValueError):
            return dict(self._wire.replies[-1].events()[-1])
        return {}

    def _usage(self, reply: object) -> Usage:
        usage = Usage.of_call(reply, self._sent(), model=self._model)
        if self._model and usage.model != self._model and usage.nanodollars() is None:
            return replace(usage, model=self._model)  # a gateway has answered under a name of its own
        return usage

    def _sent(self) -> object:
        given = self._arguments
        tools = (tool for tool in given["tools"] if isinstance(tool, FunctionTool))
        schemas = [(tool.name, tool.description, tool.params_json_schema) for tool in tools]
        return given["system_instructions"], given["input"], schemas


def extra_fields(settings: ModelSettings) -> dict[str, Any]:
    """Return the fields that the user has added to a request's body."""
    body = settings.extra_body
    return {**(settings.extra_args or {}), **(body if isinstance(body, dict) else {})}
