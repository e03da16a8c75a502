"""Wraps a model, so that each request to a provider is admitted and charged by itself.

One step of an agent may make several: a paused reply is continued, and a fallback tries other models.
"""

from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from copy import copy
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from guard.integrations.pydantic_ai._invocation import Invocation
from guard.integrations.pydantic_ai._model_call import ModelCall


def guard_model(model: Model, invocation: Invocation) -> Model:
    return (_GuardedFallback if isinstance(model, FallbackModel) else _GuardedModel)(model, invocation)


class _GuardedModel(WrapperModel):
    def __init__(self, model: Model, invocation: Invocation) -> None:
        super().__init__(model)
        self._invocation = invocation

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        call = ModelCall(self.wrapped, messages, model_request_parameters)
        async with self._invocation.admitted(call):
            with call.sending():
                call.response = await self.wrapped.request(messages, model_settings, model_request_parameters)
            call.response.usage = copy(call.response.usage)  # it gets marked, and a model may reuse it
            return call.response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncGenerator[StreamedResponse]:
        call = ModelCall(self.wrapped, messages, model_request_parameters)
        opening = self.wrapped.request_stream(messages, model_settings, model_request_parameters, run_context)
        async with self._invocation.admitted(call), AsyncExitStack() as stack:
            with call.sending():
                stream = await stack.enter_async_context(opening)
            try:
                yield stream
            finally:
                call.response = stream.get()


class _GuardedFallback(WrapperModel):
    """Sends through a copy of a `FallbackModel`, in which each model is guarded."""

    def __init__(self, model: Any, invocation: Invocation) -> None:
        super().__init__(model)
        self._chain: FallbackModel = copy(model)
        self._chain.models = [guard_model(each, invocation) for each in model.models]

    async def request(self, *arguments: Any, **options: Any) -> ModelResponse:
        return await self._chain.request(*arguments, **options)

    def request_stream(  # type: ignore[override]
        self, *arguments: Any, **options: Any
    ) -> AbstractAsyncContextManager[StreamedResponse]:
        return self._chain.request_stream(*arguments, **options)
