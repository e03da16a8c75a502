"""Connects Pydantic AI's hooks to an invocation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, CombinedCapability
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturn, UserPromptPart
from pydantic_ai.models import Model, ModelRequestContext

from guard import AsyncGuard, Guard, GuardError, Policy, RunStopped
from guard.integrations._core import Admission, Charge, HistoryTail, TurnDriver, current_scope, inside_tool
from guard.integrations.pydantic_ai._invocation import Invocation
from guard.integrations.pydantic_ai._messages import (
    Note,
    add_note,
    bookmark,
    inherited_note,
    read_history,
    tail,
    whole_history,
)
from guard.integrations.pydantic_ai._model_call import ModelCall, is_background_job
from guard.integrations.pydantic_ai._models import guard_model


class GuardCapability(AbstractCapability[Any]):
    """One instance serves any number of runs. A stop reaches the caller as `RunStopped`."""

    def __init__(self, guard: AsyncGuard | Guard, policy: Policy | None = None) -> None:
        self._driver = TurnDriver(guard, policy)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def durable_unsupported_reason(self, spec: Any) -> str:
        workflow, step = spec.durable_container_noun, spec.durable_unit_noun
        return (
            f"a replayed {workflow} would report its turns again. Leave the durability capability off this "
            f"agent, and invoke it inside one {step}, under `guarded(run_id)` with the {workflow}'s id"
        )

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        scope = current_scope()
        note = inherited_note(ctx.messages, scope)
        invocation = Invocation(self._driver, scope, self._driver.restore(bookmark(note)) if note else None)
        return CombinedCapability([_Spending(invocation), _Turns(invocation, note)])


class _Spending(AbstractCapability[Any]):
    """Runs outermost, to charge what any other capability adds to `ctx.usage`."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        invocation = self._invocation
        with invocation.additions.listening(ctx.usage):
            try:
                result: AgentRunResult[Any] = await handler()
            except BaseException:
                await invocation.abandon_job()
                raise
            finally:
                await invocation.charge()
        # Another capability may spend after the answer has been judged.
        if not (invocation.has_answered and isinstance(invocation.error, RunStopped)):
            invocation.raise_if_refused()
        return result


class _Turns(AbstractCapability[Any]):
    """Runs innermost, to see each reply and exception before another capability replaces it."""

    def __init__(self, invocation: Invocation, note: Note | None) -> None:
        self._invocation, self._note = invocation, note
        self._history = HistoryTail()
        self._unanswered: Sequence[ModelMessage] | None = None
        """This is the history, from a step's admission until its response."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return guard_model(model, self._invocation)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        await self._catch_up()
        # This is read before a history processor drops any of it.
        self._history = read_history(whole_history(ctx, request_context), self._note)
        try:
            response: ModelResponse = await handler(request_context)
        except Exception:
            self._invocation.raise_if_refused()  # a fallback may have taken it for a model's failure
            raise
        return response

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        invocation, history = self._invocation, self._history
        response, parts = tail(whole_history(ctx, request_context))
        await self._catch_up()
        if invocation.admission and not parts and is_background_job(response, request_context.model):
            invocation.admission = replace(invocation.admission, is_restored=False)  # its turn goes on
        else:
            said = [part.content for part in parts if isinstance(part, UserPromptPart)]
            if said and response and read_history(ctx.messages, self._note).is_steered:  # enqueued since
                history = history._replace(is_steered=True)
            reminder = (await invocation.admit(history)).reminder
            if reminder and reminder not in said:  # a call that is made again already has it
                ctx.enqueue(reminder)
        self._unanswered = ctx.messages
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._add_note(response)
        model, charges = request_context.model, []
        if not (self._invocation.last_call or is_background_job(response, model)):
            # Another capability's wrapper has sent it its own way, as in a batch.
            call = ModelCall(
                model, request_context.messages, request_context.model_request_parameters, response
            )
            charges = [*map(Charge, call.take_usages())]
        await self._catch_up(*charges)
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        invocation, note, scope = self._invocation, self._note, self._invocation.scope
        caller = invocation.admission or (scope.run_id and Admission(scope.run_id, scope.lane or "main"))
        if not caller:
            return await handler(args)
        try:
            if note and (ctx.tool_call_approved or caller.is_restored):
                await invocation.ask(invocation.driver.raise_if_stopped, caller)
            with inside_tool(caller, call.tool_name):
                result = await handler(args)
        except GuardError as error:
            invocation.error = error
            raise
        finally:
            await self._catch_up()
        if note and isinstance(result, ToolReturn) and result.content:
            note["attached"].append(call.tool_call_id)
        return result

    async def on_tool_execute_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **_: Any
    ) -> Any:
        if isinstance(error, GuardError):
            self._invocation.error = error
        elif self._note:
            self._note["raised"].append(call.tool_call_id)
        raise error

    async def on_run_error(self, ctx: RunContext[Any], *, error: BaseException) -> AgentRunResult[Any]:
        if isinstance(error, GuardError):
            self._invocation.error = error
        if self._unanswered and isinstance(broken_off := self._unanswered[-1], ModelResponse):
            self._add_note(broken_off)
        raise error

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        await self._catch_up()
        invocation, (response, _) = self._invocation, tail(result.all_messages())
        is_compaction = self._unanswered is not None and result.output is None
        if not self._note or is_compaction:
            return result
        if isinstance(result.output, DeferredToolRequests) or (response and response.state == "suspended"):
            await invocation.ask(invocation.driver.pause, invocation.admission)
        else:
            await invocation.ask(invocation.driver.finish, invocation.admission)
            invocation.has_answered = True
        return result

    def _add_note(self, response: ModelResponse) -> None:
        assert self._invocation.admission, "a reply to a request that was never admitted"
        self._note, self._unanswered = add_note(response, self._invocation.admission.bookmark), None

    async def _catch_up(self, *charges: Charge) -> None:
        """Charge all that has been spent, and raise the guard's error if it has given one."""
        await self._invocation.charge(*charges)
        self._invocation.raise_if_refused()
