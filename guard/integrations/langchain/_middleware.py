"""Hooks the guard around each model call, each tool and the agent's end, blocking and async."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import HumanMessage

from guard import AsyncGuard, Guard, Policy
from guard.integrations._core import Admission, TurnDriver, inside_tool
from guard.integrations.langchain._callbacks import guard_callbacks
from guard.integrations.langchain._invocation import Invocation
from guard.integrations.langchain._messages import add_stamp, tail
from guard.integrations.langchain._model_calls import Unpaid, is_among


class GuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """Makes each model call and its tools a turn. One instance serves any number of runs at once."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None = None) -> None:
        self._driver = TurnDriver(guard, policy)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        invocation, earlier = guard_callbacks.invocation(self._driver), guard_callbacks.take_replies()
        admission = self._driver.call_blocking(invocation.admit, request.state["messages"], earlier)
        reminders = _reminders(admission)
        response = handler(_with(request, reminders))
        if unseen := _unseen_reply(invocation, response):
            self._driver.call_blocking(invocation.charge, unseen)
        return _accepted(invocation, admission, reminders, response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        invocation, earlier = guard_callbacks.invocation(self._driver), guard_callbacks.take_replies()
        admission = await self._driver.call_async(invocation.admit, request.state["messages"], earlier)
        reminders = _reminders(admission)
        response = await handler(_with(request, reminders))
        if unseen := _unseen_reply(invocation, response):
            await self._driver.call_async(invocation.charge, unseen)
        return _accepted(invocation, admission, reminders, response)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        invocation = guard_callbacks.invocation(self._driver)
        if not (caller := _caller(invocation, request)):
            return handler(request)
        if caller.is_restored:
            self._driver.call_blocking(invocation.resume_tool, guard_callbacks.take_replies())
        with inside_tool(caller, request.tool_call["name"]), guard_callbacks.running_tool():
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        invocation = guard_callbacks.invocation(self._driver)
        if not (caller := _caller(invocation, request)):
            return await handler(request)
        if caller.is_restored:
            await self._driver.call_async(invocation.resume_tool, guard_callbacks.take_replies())
        with inside_tool(caller, request.tool_call["name"]), guard_callbacks.running_tool():
            return await handler(request)

    # Only here is an answer final: other middleware can send it back, and a tool can return it directly.
    def after_agent(self, state: Any, runtime: Any) -> None:
        invocation, earlier = guard_callbacks.invocation(self._driver), guard_callbacks.take_replies()
        self._driver.call_blocking(invocation.finish, state["messages"], earlier)

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        invocation, earlier = guard_callbacks.invocation(self._driver), guard_callbacks.take_replies()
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
    invocation.raise_guard_error()
    invocation.is_awaiting_reply = False
    add_stamp(response.result, admission, response.structured_response is not None)
    return ModelResponse([*reminders, *response.result], response.structured_response)


def _caller(invocation: Invocation, request: ToolCallRequest) -> Admission | None:
    """Return the turn whose reply called the tool."""
    invocation.raise_guard_error()
    invocation.admission = invocation.last_turn(request.state["messages"])
    return invocation.admission
