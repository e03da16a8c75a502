"""The hooks around each model call, each tool and the agent's end, blocking and async."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import HumanMessage

from guard import AsyncGuard, Guard, GuardError, Policy
from guard.integrations._scope import inside_tool
from guard.integrations._steward import Admission, Steward
from guard.integrations.langchain._messages import Receipt, add_stamp, answered, situation, stamp_of, tail
from guard.integrations.langchain._watcher import Invocation, watcher


class GuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """Makes each model call and its tools a turn. One instance serves any number of runs at once."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None = None) -> None:
        self._steward = Steward(guard, policy)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        invocation = watcher.invocation(self._steward)
        reminders = self._steward.blocking(self._admit, invocation, request)
        response = handler(request.override(messages=[*request.messages, *reminders]))
        if unseen := _unseen_reply(invocation, response):
            self._steward.blocking(invocation.charge, unseen)
        self._accept(invocation, request, response)
        return ModelResponse([*reminders, *response.result], response.structured_response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        invocation = watcher.invocation(self._steward)
        reminders = await self._steward.awaited(self._admit, invocation, request)
        response = await handler(request.override(messages=[*request.messages, *reminders]))
        if unseen := _unseen_reply(invocation, response):
            await self._steward.awaited(invocation.charge, unseen)
        self._accept(invocation, request, response)
        return ModelResponse([*reminders, *response.result], response.structured_response)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        run_id, has_waited = self._before_tool(request)
        if has_waited:
            self._steward.blocking(self._go_on, run_id)
        with inside_tool(run_id) if run_id else nullcontext():
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        run_id, has_waited = self._before_tool(request)
        if has_waited:
            await self._steward.awaited(self._go_on, run_id)
        with inside_tool(run_id) if run_id else nullcontext():
            return await handler(request)

    # Only here is an answer final: other middleware can send it back, and a tool can return it directly.
    def after_agent(self, state: Any, runtime: Any) -> None:
        self._steward.blocking(self._finish, state)

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await self._steward.awaited(self._finish, state)

    async def _admit(self, invocation: Invocation, request: ModelRequest[Any]) -> list[HumanMessage]:
        """Returns the turn's reminder, if it has one."""
        if invocation.has_waited:  # no later call makes up for a charge made without a turn
            invocation.raise_guard_error()
        invocation.error, invocation.has_waited = None, False
        try:
            if invocation.admission and invocation.is_unanswered:  # middleware around ours is retrying
                admission = await self._steward.again(invocation.admission)
            else:
                found = situation(request.state["messages"])
                admission = await self._steward.before_model(*found, is_first=not invocation.place)
        except GuardError as error:
            invocation.error = error
            raise
        invocation.admission, invocation.place, invocation.is_unanswered = (
            admission,
            (admission.run_id, admission.lane),
            True,
        )
        await invocation.charge(*watcher.take_replies())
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
        self._steward.keep(invocation.admission, name)
        invocation.is_unanswered = False

    def _before_tool(self, request: ToolCallRequest) -> tuple[str | None, bool]:
        """The run that called it, and whether that was in an earlier invocation."""
        if not (stamp := stamp_of(tail(request.state["messages"])[0])):
            return None, False
        invocation = watcher.invocation(self._steward)
        invocation.raise_guard_error()
        invocation.place = stamp["run"], stamp["lane"]
        if not invocation.admission:
            invocation.has_waited = True
            invocation.admission = Admission(*invocation.place)
        return stamp["run"], invocation.has_waited

    async def _go_on(self, run_id: str) -> None:
        """After a wait, other middleware may have called a model before any tool named the run."""
        await watcher.invocation(self._steward).charge(*watcher.take_replies())
        await self._steward.check(run_id)

    async def _finish(self, state: Any) -> None:
        watcher.invocation(self._steward).raise_guard_error()
        if place := answered(state["messages"]):
            await self._steward.finish(*place)


def _unseen_reply(invocation: Invocation, response: ModelResponse[Any]) -> Receipt | None:
    """The watcher has charged the reply, unless middleware got it by other means than a LangChain model."""
    reply, _ = tail(response.result)
    return None if reply.usage_metadata in invocation.seen else Receipt.of(reply)
