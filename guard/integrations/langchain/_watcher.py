"""Sees what no middleware hook wraps: another middleware's model calls, and its requests for approval."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import MethodType
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, UsageMetadata
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt

from guard import GuardError
from guard.integrations._steward import Admission, Steward
from guard.integrations.langchain._messages import Bill, bill, spent


@dataclass
class Invocation:
    """One call of a guarded agent."""

    steward: Steward
    place: tuple[str, str] | None = None
    """The run and lane to pause if it is interrupted."""
    admission: Admission | None = None
    is_unanswered: bool = False
    charged: list[UsageMetadata | None] = field(default_factory=list)
    """What has been charged to `admission`."""
    error: GuardError | None = None
    """Kept to be raised again, as retry middleware turns any exception into prose."""

    async def charge(self, *bills: Bill) -> None:
        """Keeps any error for the next hook: raised inside a model call, it would get that call retried."""
        assert self.admission, "a charge before any turn was admitted"
        for usage, model in bills:
            self.charged.append(usage)
            try:
                await self.steward.charge(self.admission, spent(usage), model)
            except GuardError as error:
                self.error = error

    def raise_guard_error(self) -> None:
        if self.error:
            raise self.error


@dataclass(slots=True)
class _Span:
    """A graph, node, tool or other runnable that is running."""

    parent: "_Span | None"
    invocation: Invocation | None = None
    bills: list[Bill] = field(default_factory=list)
    """Of model calls within it that had no turn to be charged to."""


Work = tuple[Steward, Callable[..., Coroutine[Any, Any, None]], tuple[Any, ...]]


def _callback(find_work: Callable[..., Work | None]) -> Any:
    """Given a coroutine, blocking LangChain would hide its errors and unset the thread's event loop."""

    def blocking(*arguments: Any, **named: Any) -> None:
        if work := find_work(*arguments, **named):
            steward, call, given = work
            steward.blocking(call, *given)

    async def awaited(*arguments: Any, **named: Any) -> None:
        if work := find_work(*arguments, **named):
            steward, call, given = work
            await steward.awaited(call, *given)

    def fitting(watcher: object) -> Callable[..., Any]:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return MethodType(blocking, watcher)
        return MethodType(awaited, watcher)

    return property(fitting)


class Watcher(BaseCallbackHandler):
    run_inline = raise_error = True
    ignore_chat_model = ignore_custom_event = True  # a chat model's end still comes, as `on_llm_end`

    def __init__(self) -> None:
        self._spans: dict[UUID | None, _Span] = {}

    def invocation(self, steward: Steward) -> Invocation:
        """That of the graph whose node is running."""
        _, graph = self._node_and_graph()
        graph.invocation = graph.invocation or Invocation(steward)
        return graph.invocation

    def take_bills(self) -> list[Bill]:
        """What that graph has spent before its first turn."""
        node, graph = self._node_and_graph()
        bills, graph.bills, node.bills = graph.bills + node.bills, [], []
        return bills

    def _node_and_graph(self) -> tuple[_Span, _Span]:
        node = self._spans.get(getattr(get_config().get("callbacks"), "parent_run_id", None)) or _Span(None)
        return node, node.parent or node

    def _start(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any) -> None:
        self._spans[run_id] = _Span(self._spans.get(parent_run_id))

    def _end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if (span := self._spans.pop(run_id, None)) and span.parent:
            span.parent.bills += span.bills

    on_chain_start = on_tool_start = on_retriever_start = _start
    on_chain_end = on_tool_end = on_tool_error = on_retriever_end = on_retriever_error = _end

    @_callback
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> Work | None:
        node = self._spans.get(run_id)
        self._end(run_id=run_id)
        invocation = node.parent.invocation if node and node.parent else None
        if invocation and invocation.place and isinstance(error, GraphInterrupt):
            return invocation.steward, invocation.steward.pause, invocation.place
        return None

    @_callback
    def on_llm_end(self, response: LLMResult, *, parent_run_id: UUID | None = None, **_: Any) -> Work | None:
        # A call that asks for several choices repeats its usage in each.
        replies = [getattr(choices[0], "message", None) for choices in response.generations if choices]
        bills = tuple(bill(reply) if isinstance(reply, AIMessage) else (None, None) for reply in replies)
        caller = span = self._spans.get(parent_run_id)
        while span:
            if (invocation := span.invocation) and invocation.admission:
                return invocation.steward, invocation.charge, bills
            span = span.parent
        if caller:
            caller.bills += bills
        return None


watcher = Watcher()
register_configure_hook(ContextVar("turnguard_watcher", default=watcher), inheritable=True)
