"""Guard a LangChain agent: `create_agent(model, tools, middleware=[GuardMiddleware(guard)])`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from guard import AsyncGuard, Guard, GuardError, Policy, ToolResult, Usage, is_reminder
from guard.integrations._extras import needs_extra
from guard.integrations._scope import Scope, current_scope, inside_tool
from guard.integrations._steward import History, Step, Steward, mark

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
    from langchain.agents.structured_output import MultipleStructuredOutputsError as SeveralOutputs
    from langchain.agents.structured_output import StructuredOutputValidationError as InvalidOutput
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
    from langchain_core.tracers.context import register_configure_hook
    from langgraph.config import get_config
    from langgraph.errors import GraphInterrupt

__all__ = ["GuardMiddleware"]

STAMP = "turnguard"
"""The key in a response's metadata, which is checkpointed with it and never sent to a provider."""


class GuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """Makes each model call and its tools a turn. One instance serves any number of runs at once."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None = None) -> None:
        self._steward = Steward(guard, policy)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        with _remembering_guard_errors() as invocation:
            step = self._steward.blocking(self._admit, invocation, request)
            reminders = _reminders(step)
            try:
                response = handler(request.override(messages=[*request.messages, *reminders]))
            except (InvalidOutput, SeveralOutputs) as error:  # that reply was billed too
                self._steward.blocking(self._charge, step, request, ModelResponse([error.ai_message]))
                raise
            self._steward.blocking(self._charge, step, request, response)
        invocation.unanswered = None
        return ModelResponse([*reminders, *response.result], response.structured_response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        with _remembering_guard_errors() as invocation:
            step = await self._steward.awaited(self._admit, invocation, request)
            reminders = _reminders(step)
            try:
                response = await handler(request.override(messages=[*request.messages, *reminders]))
            except (InvalidOutput, SeveralOutputs) as error:
                await self._steward.awaited(self._charge, step, request, ModelResponse([error.ai_message]))
                raise
            await self._steward.awaited(self._charge, step, request, response)
        invocation.unanswered = None
        return ModelResponse([*reminders, *response.result], response.structured_response)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        with self._in_tool(request):
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        with self._in_tool(request):
            return await handler(request)

    # Only here is an answer final: other middleware can send it back, and a tool can return it directly.
    def after_agent(self, state: Any, runtime: Any) -> None:
        if answered := _answered(state["messages"]):
            self._steward.blocking(self._steward.finish, *answered)

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        if answered := _answered(state["messages"]):
            await self._steward.awaited(self._steward.finish, *answered)

    async def _admit(self, invocation: "_Invocation", request: ModelRequest[Any]) -> Step:
        if invocation.unanswered:  # middleware around ours is retrying
            step = await self._steward.again(invocation.unanswered)
        else:
            situation = _situation(request.state["messages"])
            step = await self._steward.before_model(*situation, is_first=not invocation.place)
        invocation.unanswered, invocation.place = step, (self._steward, step.run_id, step.lane)
        return step

    async def _charge(self, step: Step, request: ModelRequest[Any], response: ModelResponse[Any]) -> None:
        reply, rest = _tail(response.result)
        name = mark(
            len(request.state["messages"]), [reply.id or "", *(c["id"] or "" for c in reply.tool_calls)]
        )
        stamp: dict[str, Any] = {"run": step.run_id, "lane": step.lane, "mark": name}
        if rest and response.structured_response is None:
            stamp["refused"] = list(_outcomes(rest))  # structured output that did not fit its schema
        metadata = reply.response_metadata
        reply.response_metadata = {**metadata, STAMP: stamp}
        model = metadata.get("model_name") or metadata.get("model")
        await self._steward.after_model(step, _usage(reply), model, name)

    def _in_tool(self, request: ToolCallRequest) -> AbstractContextManager[None]:
        if not (stamp := _stamp(_tail(request.state["messages"])[0])):
            return nullcontext()
        _watcher.invocation().place = self._steward, stamp["run"], stamp["lane"]
        return inside_tool(stamp["run"])


def _tail(messages: Sequence[BaseMessage]) -> tuple[AIMessage, Sequence[BaseMessage]]:
    """The last response, empty if there is none, and the messages after it."""
    for index in reversed(range(len(messages))):
        if isinstance(reply := messages[index], AIMessage):
            return reply, messages[index + 1 :]
    return AIMessage(""), ()


def _stamp(reply: AIMessage) -> dict[str, Any] | None:
    return reply.response_metadata.get(STAMP)


def _situation(messages: Sequence[BaseMessage]) -> tuple[Scope, str | None, History]:
    scope, (reply, rest) = current_scope(), _tail(messages)
    stamp = _stamp(reply)
    if not stamp or (scope.run_id and (scope.run_id, scope.lane) != (stamp["run"], stamp["lane"])):
        return scope, None, History()
    is_steered = any(isinstance(each, HumanMessage) and not is_reminder(each.content) for each in rest)
    results = list(_results(reply, _outcomes(rest), stamp.get("refused", ())))
    return scope._replace(lane=stamp["lane"]), stamp["run"], History(stamp["mark"], results, is_steered)


def _outcomes(messages: Sequence[BaseMessage]) -> dict[str | None, ToolMessage]:
    return {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}


def _results(
    reply: AIMessage, outcomes: dict[str | None, ToolMessage], refused: Sequence[str]
) -> Iterator[ToolResult]:
    for call in reply.tool_calls:
        if outcome := outcomes.get(call["id"]):
            code = "invalid_arguments" if call["id"] in refused else _code(call["name"], outcome)
            yield ToolResult(call["name"], call["args"], outcome.content, code)
    for unparsed in reply.invalid_tool_calls:
        yield ToolResult(unparsed.get("name") or "", unparsed.get("args"), None, "invalid_arguments")


def _code(tool: str, outcome: ToolMessage) -> str | None:
    """LangChain tells its own refusals from a tool's errors by their wording alone."""
    if outcome.status != "error":
        return None
    if outcome.text.startswith(f"Error: {tool} is not a valid tool"):
        return "unknown_tool"
    if outcome.text.startswith(f"Error invoking tool '{tool}' with kwargs"):
        return "invalid_arguments"
    return "tool_error"


def _reminders(step: Step) -> list[HumanMessage]:
    return [HumanMessage(step.reminder)] if step.reminder else []


def _usage(reply: AIMessage) -> Usage | None:
    """LangChain counts cached tokens inside its input figure, and names them by tier or by lifetime."""
    if not (usage := reply.usage_metadata):
        return None
    details: dict[str, Any] = {kind: n for kind, n in (usage.get("input_token_details") or {}).items() if n}
    read = sum(n for kind, n in details.items() if kind.endswith("cache_read"))
    written = details.get("cache_creation") or sum(n for k, n in details.items() if k.startswith("ephemeral"))
    return Usage(max(0, usage["input_tokens"] - read - written), usage["output_tokens"], read, written)


def _answered(messages: Sequence[BaseMessage]) -> tuple[str, str, str] | None:
    """The run, lane and mark to finish, unless the agent ended without an answer from its model or a tool."""
    if error := _watcher.invocation().error:
        raise error
    reply, rest = _tail(messages)
    stamp = _stamp(reply)
    if not stamp or (reply.invalid_tool_calls and not reply.tool_calls):
        return None
    if not reply.usage_metadata and reply.text.startswith("Model call failed after "):
        return None  # `ModelRetryMiddleware` gave up
    return None if rest and not _outcomes(rest) else (stamp["run"], stamp["lane"], stamp["mark"])


@contextmanager
def _remembering_guard_errors() -> Iterator["_Invocation"]:
    """Retry middleware around ours turns any exception into prose, so the agent's end raises it again."""
    invocation = _watcher.invocation()
    invocation.error = None
    try:
        yield invocation
    except GuardError as error:
        invocation.error = error
        raise


@dataclass
class _Invocation:
    place: tuple[Steward, str, str] | None = None
    """The run and lane to pause if it is interrupted."""
    unanswered: Step | None = None
    error: GuardError | None = None


class _Watcher(BaseCallbackHandler):
    """Approval is asked for in another middleware's node, which no hook wraps. Only a callback sees it."""

    run_inline = raise_error = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._parents: dict[UUID | None, UUID | None] = {}
        self._invocations: dict[UUID | None, _Invocation] = {}

    def invocation(self) -> _Invocation:
        """That of the graph whose node is running."""
        graph = self._parents.get(getattr(get_config().get("callbacks"), "parent_run_id", None))
        return self._invocations.setdefault(graph, _Invocation()) if graph else _Invocation()

    def on_chain_start(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any) -> None:
        self._parents[run_id] = parent_run_id

    def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._parents.pop(run_id, None)
        self._invocations.pop(run_id, None)

    @property
    def on_chain_error(self) -> Callable[..., Any]:
        """Given a coroutine, blocking LangChain would hide its errors and unset the thread's event loop."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return self._pause
        return self._apause

    def _pause(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if place := self._interrupted(error, run_id):
            steward, *lane = place
            steward.blocking(steward.pause, *lane)

    async def _apause(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if place := self._interrupted(error, run_id):
            steward, *lane = place
            await steward.awaited(steward.pause, *lane)

    def _interrupted(self, error: BaseException, node: UUID) -> tuple[Steward, str, str] | None:
        invocation = self._invocations.get(self._parents.get(node))
        self.on_chain_end(run_id=node)
        return invocation.place if invocation and isinstance(error, GraphInterrupt) else None


_watcher = _Watcher()
register_configure_hook(ContextVar("turnguard_watcher", default=_watcher), inheritable=True)
