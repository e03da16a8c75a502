"""Works out what one request to a provider has spent."""

from asyncio import CancelledError
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from pydantic_ai import UnexpectedModelBehavior
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters

from guard import Usage
from guard.integrations._core import Charge
from guard.integrations._core.wire import Wire, listener, tap
from guard.integrations.pydantic_ai._totals import mark_charged


@dataclass(slots=True)
class ModelCall:
    model: Model
    messages: list[ModelMessage]
    parameters: ModelRequestParameters
    response: ModelResponse | None = None
    """For a stream, this is as much as had come when it was closed."""
    wire: Wire = field(default_factory=Wire)
    is_refused: bool = False
    """The request failed before the provider took it on, so it is not billed."""

    @contextmanager
    def sending(self) -> Generator[None]:
        tap(getattr(self.model, "client", None))
        try:
            with listener.set(self.wire):
                yield
        except BaseException as error:
            is_taken_on = self.wire.replies or isinstance(error, CancelledError | UnexpectedModelBehavior)
            self.is_refused = not is_taken_on
            raise

    def take_charges(self, is_retry: bool = False) -> list[Charge]:
        """Return what it spent, and mark its response as charged."""
        is_unanswered = self.wire.unanswered and not (self.response or self.wire.replies)
        usages = [] if self.is_refused or is_unanswered else self.take_usages()
        return self.wire.charges(usages, self._usage, is_retry)

    def _usage(self) -> Usage:
        parameters = self.parameters
        request = self.messages, parameters.function_tools, parameters.output_tools, parameters.output_object
        return Usage.of_call(self.response, request, model=self.model.model_name)

    def take_usages(self) -> list[Usage]:
        usage, counted = self._usage(), 0
        if self.response:
            mark_charged(self.response.usage)
            counted = self.response.usage.total_tokens
        # Where the two agree, Pydantic AI's reading is better, as it knows which provider was asked.
        sent = [each for each in self.wire.usages() if each.tokens > each.output_tokens or each.cost]
        if sum(each.tokens for each in sent) > counted or any(each.cost is not None for each in sent):
            return [replace(each, model=each.model or usage.model) for each in sent]
        return [usage]


def is_background_job(response: ModelResponse | None, model: Model) -> bool:
    """Say whether the provider is still at work on a response. Asking after it is not a model call."""
    return bool(response and response.state == "suspended" and model.continuation_delay(response) is not None)
