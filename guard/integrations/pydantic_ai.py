"""Guards a Pydantic AI agent: `Agent(model, capabilities=[GuardCapability(guard)])`."""

from collections import deque
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from guard import AsyncGuard, Guard, GuardError, Policy, RunStopped, ToolResult, Usage, is_reminder
from guard.integrations._core import (
    Admission,
    Bookmark,
    Charge,
    HistoryTail,
    Scope,
    TokenCounts,
    TurnDriver,
    UsageTracker,
    current_scope,
    inside_tool,
    make_mark,
)
from guard.integrations._extras import needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.messages import (
        ModelMessage,
        ModelRequestPart,
        ModelResponse,
        ToolCallPart,
        ToolReturn,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.usage import RequestUsage, RunUsage

__all__ = ["GuardCapability"]

_KEY = "turnguard"
_CODES = {
    "validation_error": "invalid_arguments",
    "unknown_tool": "unknown_tool",
    "unavailable_tool": "unknown_tool",
    "denied": "denied",
    "interrupted": "interrupted",
}


class _Note(TypedDict):
    """Travels in a response's metadata, so that any process can go on from the messages alone."""

    run_id: str
    lane: str
    mark: str
    token: NotRequired[str | None]
    raised: list[str]
    """These calls raised, as a hook may pass the exception off as a result."""
    attached: list[str]
    """These calls are followed by their `ToolReturn.content`, which looks like a person's message."""


class GuardCapability(AbstractCapability[Any]):
    """One instance serves any number of runs. A stop reaches the caller as `RunStopped`."""

    _tracker: UsageTracker

    def __init__(self, guard: AsyncGuard | Guard, policy: Policy | None = None) -> None:
        self._driver = TurnDriver(guard, policy)
        # The rest belongs to one invocation, and is set only on the copy that `for_run` makes.
        self._scope = Scope()
        self._messages: Sequence[ModelMessage] = ()
        self._note: _Note | None = None
        self._history = HistoryTail()
        self._admission: Admission | None = None
        self._is_awaiting_reply = self._has_answered = False
        self._resumed: Admission | None = None
        self._error: GuardError | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """Run innermost, to see each reply and exception before another capability replaces it."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> GuardCapability:
        own = copy(self)
        own._scope = current_scope()
        own._note = _inherited_note(ctx.messages, own._scope)
        own._resumed = self._driver.restore(_bookmark(own._note)) if own._note else None
        return own

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        self._tracker = UsageTracker.join(ctx.usage, _counts)
        try:
            result: AgentRunResult[Any] = await handler()
            return result
        finally:
            try:
                await self._charge_unseen_usage()
            except RunStopped:
                if not self._has_answered:  # or else another capability has spent after the answer was judged
                    raise
            finally:
                self._tracker.leave()

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        self._raise_guard_error()
        await self._charge_unseen_usage()
        self._history = _history(ctx.messages, self._note)  # before a history processor drops any of it
        response: ModelResponse = await handler(request_context)
        return response

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        history, (response, parts) = self._history, _tail(ctx.messages)
        if response and _history(ctx.messages, self._note).is_steered:  # enqueued messages are in by now
            history = history._replace(is_steered=True)
        admission = await self._driver.call_async(
            self._driver.before_model, self._scope, self._admission or self._resumed, history
        )
        self._admission, self._messages, self._is_awaiting_reply = admission, ctx.messages, True
        said = [part.content for part in parts if isinstance(part, UserPromptPart)]
        if admission.reminder and admission.reminder not in said:  # a call that is made again already has it
            ctx.enqueue(admission.reminder)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        await self._charge(response)
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        note = self._note
        caller = self._admission or self._resumed
        if not caller and self._scope.run_id:
            caller = Admission(self._scope.run_id, self._scope.lane or "main")
        if caller is None:
            return await handler(args)
        try:
            if note and (ctx.tool_call_approved or not self._admission):
                await self._driver.call_async(self._driver.raise_if_stopped, caller)
            with inside_tool(caller, call.tool_name):
                result = await handler(args)
        except GuardError as error:
            self._error = error
            raise
        finally:
            self._raise_guard_error()
        if note and isinstance(result, ToolReturn) and result.content:
            note["attached"].append(call.tool_call_id)
        return result

    async def on_tool_execute_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **_: Any
    ) -> Any:
        if isinstance(error, GuardError):
            self._error = error
        elif self._note:
            self._note["raised"].append(call.tool_call_id)
        raise error

    async def on_run_error(self, ctx: RunContext[Any], *, error: BaseException) -> AgentRunResult[Any]:
        if isinstance(error, GuardError):
            self._error = error
        elif self._is_awaiting_reply and isinstance(broken_off := self._messages[-1], ModelResponse):
            await self._charge(broken_off)
        raise error

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        self._raise_guard_error()
        await self._charge_unseen_usage()
        is_compaction = self._is_awaiting_reply and result.output is None
        driver, note, last = self._driver, self._note, self._admission or self._resumed
        if note and isinstance(result.output, DeferredToolRequests):
            await driver.call_async(driver.pause, last)
        elif note and not is_compaction:
            await driver.call_async(driver.finish, last)
            self._has_answered = True
        return result

    async def _charge(self, response: ModelResponse) -> None:
        admission = self._admission
        assert admission, "a reply to a request that was never admitted"
        ids = [response.timestamp.isoformat(), *(call.tool_call_id for call in response.tool_calls)]
        name = make_mark(len(self._messages), ids)
        run_id, lane, token = admission.bookmark
        self._note = _Note(run_id=run_id, lane=lane, token=token, mark=name, raised=[], attached=[])
        response.metadata = {**(response.metadata or {}), _KEY: self._note}
        self._is_awaiting_reply = False
        self._tracker.mark_charged(counts := _counts(response.usage))
        if (usage := counts.usage()) and response.usage.cost == 0:  # free, which is not unknown
            usage = replace(usage, cost=0)
        model = response.model_name
        usage = replace(usage, model=model) if usage else Usage.of_call(response, self._messages, model=model)
        await self._charge_unseen_usage(Charge(usage))

    async def _charge_unseen_usage(self, *bills: Charge) -> None:
        """Charge the given bills, and any usage that no hook has seen.

        That is the replies of a sub-agent that was given `ctx.usage`, and those that a fallback rejects.
        """
        payer = self._admission or self._resumed
        if payer and (growth := self._tracker.take_uncharged()):
            bills += (Charge(growth),)  # Pydantic AI has priced it, if anyone can
        if bills:
            try:
                await self._driver.call_async(self._driver.charge, payer, *bills)
            except GuardError as error:
                self._error = error
                raise

    def _raise_guard_error(self) -> None:
        """Raise the guard's last error again, as another capability may have swallowed it."""
        if self._error:
            raise self._error


def _tail(messages: Sequence[ModelMessage]) -> tuple[ModelResponse | None, list[ModelRequestPart]]:
    """Return the last response and the parts that follow it."""
    parts: list[ModelRequestPart] = []
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            return message, parts
        parts[:0] = message.parts
    return None, parts


def _inherited_note(messages: Sequence[ModelMessage], scope: Scope) -> _Note | None:
    """Return the last response's note, unless the messages belong to another run or lane.

    They do when a tool hands its own messages to a sub-agent.
    """
    response, _ = _tail(messages)
    note: _Note | None = (response.metadata or {}).get(_KEY) if response else None
    return note if note and scope.owns(_bookmark(note)) else None


def _bookmark(note: _Note) -> Bookmark:
    return Bookmark(note["run_id"], note["lane"], note.get("token"))


def _history(messages: Sequence[ModelMessage], note: _Note | None) -> HistoryTail:
    if note is None:
        return HistoryTail()
    response, parts = _tail(messages)
    arguments = {call.tool_call_id: call.args for call in response.tool_calls} if response else {}
    said = deque(p.content for p in parts if isinstance(p, UserPromptPart) and not is_reminder(p.content))
    results = []
    for part in parts:
        if isinstance(part, ToolReturnPart) and part.outcome != "skipped":
            call_id = part.tool_call_id
            result = (part.content, said.popleft()) if said and call_id in note["attached"] else part.content
            failed = part.outcome != "success" or call_id in note["raised"]
            error = _CODES.get(part.retry.cause if part.retry else part.outcome, failed)
            results.append(ToolResult(part.tool_name, arguments.get(call_id), result, error))
    return HistoryTail(results, bool(said), note["mark"])


def _counts(usage: RequestUsage | RunUsage) -> TokenCounts:
    cached = usage.cache_read_tokens, usage.cache_write_tokens
    return TokenCounts(usage.input_tokens, usage.output_tokens, *cached, usage.cost or 0)
