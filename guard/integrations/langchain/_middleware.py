"""Hooks the guard around each model call, each tool and the agent's end, blocking and async."""

from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tracers.context import register_configure_hook
from langgraph.types import TracePolicy, omit_payload

from guard import AsyncGuard, Guard, LaneStopped, Policy
from guard.integrations._core import Admission, TurnDriver, inside_tool, stuck_sub_agent
from guard.integrations.langchain._callbacks import guard_callbacks
from guard.integrations.langchain._graphs import follow_graphs
from guard.integrations.langchain._invocation import Invocation
from guard.integrations.langchain._messages import add_stamp, tail
from guard.integrations.langchain._model_calls import Unpaid, is_among
from guard.integrations.langchain._spans import spans
from guard.integrations.langchain._tool_calls import ToolCall

register_configure_hook(guard_callbacks, inheritable=True)  # they hear every LangChain call
follow_graphs()


class GuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """Makes each model call and its tools a turn. One instance serves any number of runs at once."""

    trace_policy = TracePolicy(process_inputs=omit_payload, process_outputs=omit_payload)

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None = None) -> None:
        self._driver = TurnDriver(guard, policy)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        invocation, earlier = spans.invocation(self._driver), spans.take_replies()
        admission = self._driver.call_blocking(invocation.admit, request.state["messages"], earlier)
        reminders = _reminders(admission)
        response = handler(_with(request, reminders))
        if unseen := _unseen_reply(invocation, response):
            self._driver.call_blocking(invocation.charge, unseen)
        return _accepted(invocation, admission, reminders, response)

    async def _async_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        invocation, earlier = spans.invocation(self._driver), spans.take_replies()
        admission = await self._driver.call_async(invocation.admit, request.state["messages"], earlier)
        reminders = _reminders(admission)
        response = await handler(_with(request, reminders))
        if unseen := _unseen_reply(invocation, response):
            await self._driver.call_async(invocation.charge, unseen)
        return _accepted(invocation, admission, reminders, response)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        invocation = spans.invocation(self._driver)
        caller = _caller(invocation, request)
        if not caller or caller.is_restored:
            caller = self._driver.call_blocking(invocation.resume_tool, spans.take_replies)
        try:
            with _running(invocation, request, caller) as call:
                call.note_result(result := handler(request))
        except LaneStopped as stop:
            result = _failed_call(request, caller, stop)
        invocation.work.add_result(result)
        return result

    async def _async_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        invocation = spans.invocation(self._driver)
        caller = _caller(invocation, request)
        if not caller or caller.is_restored:
            caller = await self._driver.call_async(invocation.resume_tool, spans.take_replies)
        try:
            with _running(invocation, request, caller) as call:
                call.note_result(result := await handler(request))
        except LaneStopped as stop:
            result = _failed_call(request, caller, stop)
        invocation.work.add_result(result)
        return result

    # LangSmith would take an `async def` hook to a thread and back twice, even with tracing off.
    def awrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Coroutine[Any, Any, Any]:
        return self._async_model_call(request, handler)

    def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Coroutine[Any, Any, Any]:
        return self._async_tool_call(request, handler)

    # Only here is an answer final: other middleware can send it back, and a tool can return it directly.
    def after_agent(self, state: Any, runtime: Any) -> None:
        invocation, earlier = spans.invocation(self._driver), spans.take_replies()
        self._driver.call_blocking(invocation.finish, state["messages"], earlier)

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        invocation, earlier = spans.invocation(self._driver), spans.take_replies()
        await self._driver.call_async(invocation.finish, state["messages"], earlier)


def _reminders(admission: Admission) -> list[HumanMessage]:
    return [HumanMessage(reminder)] if (reminder := admission.reminder) else []


def _with(request: ModelRequest[Any], reminders: list[HumanMessage]) -> ModelRequest[Any]:
    return request.override(messages=[*request.messages, *reminders]) if reminders else request


def _unseen_reply(invocation: Invocation, response: ModelResponse[Any]) -> Unpaid | None:
    """Return the reply if it has usage that no callback has charged, as when no LangChain model made it."""
    reply, _ = tail(response.result)
    is_rewritten = reply.id and any(reply.id == each.id for each in invocation.seen)
    is_seen = is_rewritten or is_among(reply, invocation.seen)
    return Unpaid(reply) if reply.usage_metadata and not is_seen else None


def _accepted(
    invocation: Invocation, admission: Admission, reminders: list[HumanMessage], response: ModelResponse[Any]
) -> ModelResponse[Any]:
    add_stamp(response.result, admission, response.structured_response is not None)
    accepted = ModelResponse([*reminders, *response.result], response.structured_response)
    invocation.work.add_reply(accepted.result, accepted.structured_response)
    invocation.raise_guard_error()
    invocation.is_awaiting_reply = False
    return accepted


def _caller(invocation: Invocation, request: ToolCallRequest) -> Admission | None:
    """Return the turn whose reply called the tool."""
    invocation.follow(request.state["messages"])
    invocation.raise_guard_error()
    invocation.admission = invocation.last_turn(request.state["messages"])
    return invocation.admission


@contextmanager
def _running(
    invocation: Invocation, request: ToolCallRequest, caller: Admission | None
) -> Iterator[ToolCall]:
    call = invocation.calls.setdefault(request.tool_call["id"] or "", ToolCall())
    with (
        inside_tool(lambda: caller, request.tool_call["name"]),
        spans.running_tool(),
        call.running(),
    ):
        yield call


def _failed_call(request: ToolCallRequest, caller: Admission | None, stop: LaneStopped) -> ToolMessage:
    """Return the result of a tool whose sub-agent is stuck. A stop of the caller's own lane is raised."""
    if not (text := caller and stuck_sub_agent(stop, caller)):
        raise stop
    call = request.tool_call
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")
