"""Sees what no middleware hook wraps: another middleware's model calls, and its requests for approval."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import MethodType
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, UsageMetadata
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphInterrupt

from guard import GuardError, Outcome, RunStopped
from guard.integrations._core import Admission, TurnDriver, current_scope
from guard.integrations.langchain._messages import ReplyUsage
from guard.integrations.langchain._model_calls import end_call, start_call

# Only this tag tells a node from what runs inside it, which inherits the node's metadata.
NODE_TAG = "graph:step:"


@dataclass
class Invocation:
    """Holds the state of one call of a guarded agent."""

    driver: TurnDriver
    run_and_lane: tuple[str, str] | None = None
    """This lane is paused if the invocation is interrupted."""
    admission: Admission | None = None
    is_awaiting_reply: bool = False
    has_waited: bool = False
    """`admission` is the turn of an earlier invocation, whose tools this one runs."""
    seen: list[UsageMetadata | None] = field(default_factory=list)
    """This holds the usage of each model call that has ended since the turn began."""
    error: GuardError | None = None
    """The error is kept to be raised again, as retry middleware turns any exception into prose."""

    async def charge(self, *replies: ReplyUsage) -> None:
        """Charge the replies, and keep any error for the next hook.

        Raised inside a model call, the error would get that call retried.
        """
        assert self.admission, "a charge before any turn was admitted"
        try:
            await self.driver.charge(self.admission, *map(ReplyUsage.bill, replies))
        except GuardError as error:
            self.error = error

    def raise_guard_error(self) -> None:
        if self.error:
            raise self.error

    @property
    def is_completed(self) -> bool:
        return isinstance(self.error, RunStopped) and self.error.verdict.outcome == Outcome.COMPLETED


@dataclass(slots=True, weakref_slot=True)
class _Span:
    """Stands for a graph, node, tool or other runnable that is running."""

    parent: "_Span | None"
    is_node: bool = False
    invocation: Invocation | None = None
    replies: list[ReplyUsage] = field(default_factory=list)
    """These come from model calls within the span that had no turn to be charged to."""

    def outwards(self) -> Iterator["_Span"]:
        span: _Span | None = self
        while span:
            yield span
            span = span.parent

    def is_in_graph(self) -> bool:
        """Say whether this is inside a graph. Only there can a turn follow and pay for `replies`."""
        return any(span.is_node for span in self.outwards())

    def payer(self) -> Invocation | None:
        found = (span.invocation for span in self.outwards())
        return next((each for each in found if each and each.admission), None)


Work = tuple[TurnDriver, Callable[..., Coroutine[Any, Any, None]], tuple[Any, ...]]


def _blocking_or_async(find_work: Callable[..., Work | None]) -> Any:
    """Make a callback that is async under an event loop and blocking elsewhere.

    Given a coroutine, blocking LangChain would hide its errors and unset the thread's event loop.
    """

    def blocking(*arguments: Any, **named: Any) -> None:
        if work := find_work(*arguments, **named):
            driver, call, given = work
            driver.call_blocking(call, *given)

    async def awaited(*arguments: Any, **named: Any) -> None:
        if work := find_work(*arguments, **named):
            driver, call, given = work
            await driver.call_async(call, *given)

    def for_this_thread(handler: object) -> Callable[..., Any]:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return MethodType(blocking, handler)
        return MethodType(awaited, handler)

    return property(for_this_thread)


class GuardCallbacks(BaseCallbackHandler):
    """Follows every LangChain call in the process, to charge each model call to its guarded agent."""

    run_inline = raise_error = True
    ignore_custom_event = True

    def __init__(self) -> None:
        self._spans: dict[UUID | None, _Span] = {}
        # A cancelled retriever never ends, so each only borrows its caller's span.
        self._retrievers: WeakValueDictionary[UUID | None, _Span] = WeakValueDictionary()

    def invocation(self, driver: TurnDriver) -> Invocation:
        """Return the invocation of the graph whose node is running."""
        graph = self._up_to_graph()[-1]
        graph.invocation = graph.invocation or Invocation(driver)
        return graph.invocation

    def take_replies(self) -> list[ReplyUsage]:
        """Remove and return the replies that this graph had before its first turn."""
        taken = []
        for span in self._up_to_graph():
            replies, span.replies = span.replies, []
            taken += replies
        return taken

    def _up_to_graph(self) -> list[_Span]:
        spans = list((self._caller() or _Span(None)).outwards())
        return spans[: next((depth + 2 for depth, span in enumerate(spans) if span.is_node), 1)]

    def _caller(self, parent_run_id: UUID | None = None) -> _Span | None:
        """Return the span that made a call.

        A call with callbacks of its own names no parent, but is still made in its caller's context.
        """
        if parent := self._span(parent_run_id):
            return parent
        return self._span(getattr(ensure_config().get("callbacks"), "parent_run_id", None))

    def _span(self, run_id: UUID | None) -> _Span | None:
        return self._spans.get(run_id) or self._retrievers.get(run_id)

    def _start(
        self,
        *_: Any,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: Sequence[object] | None = None,
        **__: Any,
    ) -> None:
        is_node = any(str(tag).startswith(NODE_TAG) for tag in tags or ())
        self._spans[run_id] = _Span(self._caller(parent_run_id), is_node)

    def _end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if (span := self._spans.pop(run_id, None)) and span.replies and span.parent and span.is_in_graph():
            span.parent.replies += span.replies

    on_chain_start = on_tool_start = _start
    on_chain_end = on_tool_end = on_tool_error = _end

    def on_retriever_start(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any) -> None:
        if caller := self._caller(parent_run_id):
            self._retrievers[run_id] = caller

    def on_retriever_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._retrievers.pop(run_id, None)

    on_retriever_error = on_retriever_end

    @_blocking_or_async
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> Work | None:
        node = self._spans.get(run_id)
        self._end(run_id=run_id)
        invocation = node.parent.invocation if node and node.parent else None
        if invocation and invocation.run_and_lane and isinstance(error, GraphInterrupt):
            return invocation.driver, invocation.driver.pause, invocation.run_and_lane
        return None

    def on_chat_model_start(
        self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any
    ) -> None:
        caller = self._caller(parent_run_id)
        payer = caller.payer() if caller else None
        # Only in a tool: middleware may hide the error, as by putting its text in place of a summary.
        is_in_tool = payer and payer.admission and payer.admission.run_id == current_scope().parent_id
        if payer and is_in_tool and not payer.is_completed:  # a tool's background work may outlast the answer
            payer.raise_guard_error()
        start_call(run_id)

    def on_llm_error(self, *_: Any, run_id: UUID, **__: Any) -> None:
        end_call(run_id, [])

    @_blocking_or_async
    def on_llm_end(
        self, response: LLMResult, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> Work | None:
        # A call that asks for several choices repeats its usage in each.
        found = [getattr(choices[0], "message", None) for choices in response.generations if choices]
        replies = [
            ReplyUsage.of(each) if isinstance(each, AIMessage) else ReplyUsage(None, "") for each in found
        ]
        unpaid = end_call(run_id, replies)
        if not (caller := self._caller(parent_run_id)):
            return None
        if not (payer := caller.payer()):
            if caller.is_in_graph():
                caller.replies += unpaid
            return None
        payer.seen += [reply.usage for reply in replies]
        return payer.driver, payer.charge, tuple(unpaid)


guard_callbacks = GuardCallbacks()
register_configure_hook(ContextVar("turnguard_callbacks", default=guard_callbacks), inheritable=True)
