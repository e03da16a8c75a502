"""Hooks the guard around each model call, each tool and the agent's end, blocking and async."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import HumanMessage

from guard import AsyncGuard, Guard, GuardError, Policy
from guard.integrations._core import Admission, TurnDriver, inside_tool
from guard.integrations.langchain._callbacks import Invocation, guard_callbacks
from guard.integrations.langchain._messages import (
    ReplyUsage,
    add_stamp,
    read_history,
    stamp_of,
    tail,
    turn_to_finish,
)


class GuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """Makes each model call and its tools a turn. One instance serves any number of runs at once."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None = None) -> None:
        self._driver = TurnDriver(guard, policy)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        invocation = guard_callbacks.invocation(self._driver)
        reminders = self._driver.call_blocking(self._admit, invocation, request)
        response = handler(request.override(messages=[*request.messages, *reminders]))
        if unseen := _unseen_reply(invocation, response):
            self._driver.call_blocking(invocation.charge, unseen)
        self._accept(invocation, request, response)
        return ModelResponse([*reminders, *response.result], response.structured_response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        invocation = guard_callbacks.invocation(self._driver)
        reminders = await self._driver.call_async(self._admit, invocation, request)
        response = await handler(request.override(messages=[*request.messages, *reminders]))
        if unseen := _unseen_reply(invocation, response):
            await self._driver.call_async(invocation.charge, unseen)
        self._accept(invocation, request, response)
        return ModelResponse([*reminders, *response.result], response.structured_response)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        run_id, has_waited = self._before_tool(request)
        if has_waited:
            self._driver.call_blocking(self._resume_after_wait, run_id)
        with inside_tool(run_id) if run_id else nullcontext():
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        run_id, has_waited = self._before_tool(request)
        if has_waited:
            await self._driver.call_async(self._resume_after_wait, run_id)
        with inside_tool(run_id) if run_id else nullcontext():
            return await handler(request)

    # Only here is an answer final: other middleware can send it back, and a tool can return it directly.
    def after_agent(self, state: Any, runtime: Any) -> None:
        self._driver.call_blocking(self._finish, state)

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await self._driver.call_async(self._finish, state)

    async def _admit(self, invocation: Invocation, request: ModelRequest[Any]) -> list[HumanMessage]:
        """Admit the model call, and return the turn's reminder as a message, if it has one."""
        if invocation.has_waited:  # no later call makes up for a charge made without a turn
            invocation.raise_guard_error()
        invocation.error, invocation.has_waited = None, False
        try:
            if invocation.admission and invocation.is_awaiting_reply:  # middleware around ours is retrying
                admission = await self._driver.admit_retry(invocation.admission)
            else:
                found = read_history(request.state["messages"])
                admission = await self._driver.before_model(*found, is_first=not invocation.run_and_lane)
        except GuardError as error:
            invocation.error = error
            raise
        invocation.admission, invocation.run_and_lane, invocation.is_awaiting_reply = (
            admission,
            (admission.run_id, admission.lane),
            True,
        )
        await invocation.charge(*guard_callbacks.take_replies())
        invocation.raise_guard_error()
        invocation.seen.clear()
        return [HumanMessage(admission.reminder)] if admission.reminder else []

    def _accept(
        self, invocation: Invocation, request: ModelRequest[Any], response: ModelResponse[Any]
    ) -> None:
        invocation.raise_guard_error()
        assert invocation.admission, "a reply to a request that was never admitted"
        position, is_structured = len(request.state["messages"]), response.structured_response is not None
        name = add_stamp(response.result, invocation.admission, position, is_structured)
        self._driver.remember_turn(invocation.admission, name)
        invocation.is_awaiting_reply = False

    def _before_tool(self, request: ToolCallRequest) -> tuple[str | None, bool]:
        """Return the run that called the tool, and whether it did so in an earlier invocation."""
        if not (stamp := stamp_of(tail(request.state["messages"])[0])):
            return None, False
        invocation = guard_callbacks.invocation(self._driver)
        invocation.raise_guard_error()
        invocation.run_and_lane = stamp["run"], stamp["lane"]
        if not invocation.admission:
            invocation.has_waited = True
            invocation.admission = Admission(*invocation.run_and_lane)
        return stamp["run"], invocation.has_waited

    async def _resume_after_wait(self, run_id: str) -> None:
        """Charge the model calls that middleware made since the wait, and raise if the run has ended."""
        await guard_callbacks.invocation(self._driver).charge(*guard_callbacks.take_replies())
        await self._driver.raise_if_stopped(run_id)

    async def _finish(self, state: Any) -> None:
        guard_callbacks.invocation(self._driver).raise_guard_error()
        if turn := turn_to_finish(state["messages"]):
            await self._driver.finish(*turn)


def _unseen_reply(invocation: Invocation, response: ModelResponse[Any]) -> ReplyUsage | None:
    """Return the reply's usage if no callback has charged it, as when no LangChain model made it."""
    reply, _ = tail(response.result)
    return None if reply.usage_metadata in invocation.seen else ReplyUsage.of(reply)
