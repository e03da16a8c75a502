"""Hooks the guard around each model request, each tool and the end of an invocation."""

from dataclasses import replace
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    RunContext,
    ToolFailed,
    UnexpectedModelBehavior,
    UsageLimitExceeded,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn, UserPromptPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext

from guard import GuardError
from guard.integrations._core import (
    NOT_RUN,
    STOPS,
    Charge,
    HistoryTail,
    failure_code,
    inside_tool,
    stuck_sub_agent,
)
from guard.integrations.pydantic_ai._inbox import Inbox
from guard.integrations.pydantic_ai._invocation import Invocation
from guard.integrations.pydantic_ai._messages import (
    Note,
    add_note,
    continued,
    note_of_call,
    noting_call,
    prompts,
    read_history,
    tail,
)
from guard.integrations.pydantic_ai._model_call import ModelCall, is_background_job
from guard.integrations.pydantic_ai._models import guard_model


class Turns(AbstractCapability[Any]):
    """Runs innermost, to see each reply and exception before another capability replaces it.

    A stop that comes with a reply or a tool's result waits for the step to end, so that the history
    has them. No tool or output function starts meanwhile.
    """

    def __init__(self, invocation: Invocation, note: Note | None, inbox: Inbox) -> None:
        self._invocation, self._note, self._inbox = invocation, note, inbox
        self._history = HistoryTail()
        self._awaits_response = False
        self._stuck: dict[str, str] = {}
        """These calls fail with these texts, whatever another hook makes of a sub-agent's `LaneStopped`."""
        self._has_failed = False
        """A result that follows a failure is a hook's, not the model's."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return guard_model(model, self._invocation)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        work = self._invocation.work
        work.messages, work.suspended = ctx.messages, continued(request_context.messages)
        await self._catch_up()
        # This is read before a history processor drops any of it.
        self._history = read_history(work.history(), self._note)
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
        response, parts = tail(invocation.work.history())
        await self._catch_up()
        if invocation.admission and not parts and is_background_job(response, request_context.model):
            invocation.admission = replace(invocation.admission, is_restored=False)  # its turn goes on
        else:
            said = [part.content for part in parts if isinstance(part, UserPromptPart)]
            # A person gives the invocation's prompt, or writes through the application while it runs.
            is_prompted = history.is_steered and bool(
                invocation.admission and invocation.admission.is_restored
            )
            history = history._replace(
                is_steered=self._inbox.take_delivered(ctx.pending_messages) or is_prompted
            )
            reminder = (await invocation.admit(history)).reminder
            if reminder and reminder not in said:  # a call that is made again already has it
                ctx.enqueue(reminder)
        self._awaits_response = True
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._add_note(response)
        self._invocation.work.suspended = None
        model, charges = request_context.model, []
        if not (self._invocation.last_call or is_background_job(response, model)):
            # Another capability's wrapper has sent it its own way, as in a batch.
            call = ModelCall(
                model, request_context.messages, request_context.model_request_parameters, response
            )
            charges = call.take_charges()
        await self._charge(*charges)
        return response

    async def before_tool_validate(self, ctx: RunContext[Any], *, args: Any, **_: Any) -> Any:
        if self._invocation.error:
            raise ToolFailed(NOT_RUN)
        return args

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        if output_context.has_function:
            self._invocation.raise_if_refused()
        return output

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        invocation, note = self._invocation, self._note
        if not (caller := invocation.caller):
            return await handler(args)
        invocation.work.messages = ctx.messages
        invocation.raise_if_refused()
        try:
            if note and (ctx.tool_call_approved or caller.is_restored):
                await invocation.ask(invocation.driver.raise_if_stopped, caller)
            queue = () if ctx.pending_messages is None else ctx.pending_messages
            with inside_tool(caller, call.tool_name), noting_call(note, call.tool_call_id, queue):
                result = await handler(args)
        except Exception as error:
            if call.tool_call_id not in self._stuck:
                if isinstance(error, GuardError):
                    invocation.error = error
                raise
        finally:
            await self._charge()
        if failure := self._stuck.pop(call.tool_call_id, None):
            raise ToolFailed(failure)
        if note and isinstance(result, ToolReturn) and result.content:
            note["attached"].append(call.tool_call_id)
        return result

    async def on_tool_execute_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **_: Any
    ) -> Any:
        if (caller := self._invocation.caller) and (failure := stuck_sub_agent(error, caller)):
            self._stuck[call.tool_call_id] = failure
        elif isinstance(error, GuardError):
            self._invocation.error = error
        elif self._note:
            self._note["raised"].append(call.tool_call_id)
            note_of_call(self._note, call.tool_call_id)["code"] = failure_code(error)
        raise error

    async def on_run_error(self, ctx: RunContext[Any], *, error: BaseException) -> AgentRunResult[Any]:
        self._has_failed = True
        if isinstance(error, GuardError):
            self._invocation.error = error
        if self._awaits_response and isinstance(
            broken_off := self._invocation.work.history()[-1], ModelResponse
        ):
            self._add_note(broken_off)
        if isinstance(error, UnexpectedModelBehavior | UsageLimitExceeded):
            self._invocation.raise_if_refused()  # the stop came first, and waited for the step to end
        raise error

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        invocation, (response, parts) = self._invocation, tail(result.all_messages())
        is_waiting = isinstance(result.output, DeferredToolRequests) or (
            response and response.state == "suspended"
        )
        if not self._has_failed:
            invocation.work.messages = result.all_messages()
            invocation.work.output = None if is_waiting else result.output
        await self._catch_up()
        is_compaction = self._awaits_response and result.output is None
        if not self._note or is_compaction:
            return result
        if is_waiting:
            self._note["added"] = len(prompts(parts))
            await invocation.ask(invocation.driver.pause, invocation.admission)
        else:
            await invocation.ask(invocation.driver.finish, invocation.admission, result.output)
            invocation.has_answered = True
        return result

    def _add_note(self, response: ModelResponse) -> None:
        assert self._invocation.admission, "a reply to a request that was never admitted"
        self._note, self._awaits_response = add_note(response, self._invocation.admission.bookmark), False

    async def _charge(self, *charges: Charge) -> None:
        """Charge all that has been spent, and raise the guard's error unless it is a stop."""
        await self._invocation.charge(*charges)
        if not isinstance(self._invocation.error, STOPS):
            self._invocation.raise_if_refused()

    async def _catch_up(self) -> None:
        """Charge all that has been spent, and raise the guard's error if it has given one."""
        await self._invocation.charge()
        self._invocation.raise_if_refused()
