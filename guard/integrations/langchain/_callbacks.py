"""Sees what no hook wraps: another middleware's model calls, its requests for approval, and stops."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import MethodType
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphInterrupt

from guard.integrations._core import TurnDriver, current_scope, keep_work
from guard.integrations.langchain._invocation import Invocation
from guard.integrations.langchain._messages import stamp_as_added
from guard.integrations.langchain._model_calls import ModelCall, Unpaid
from guard.integrations.langchain._providers import watch_providers
from guard.integrations.langchain._tool_calls import note_error
from guard.integrations.langchain._updates import human_content, new_human_messages

# Only this tag tells a node from what runs inside it, which inherits the node's metadata.
NODE_TAG = "graph:step:"


@dataclass(slots=True, weakref_slot=True)
class _Span:
    """Stands for a graph, node, tool or other runnable that is running."""

    parent: _Span | None
    is_node: bool = False
    inputs: object = None
    invocation: Invocation | None = None
    replies: list[Unpaid] = field(default_factory=list)
    """These come from model calls within the span that had no turn to be charged to."""
    added: list[object] = field(default_factory=list)
    """A graph's nodes have written these in the user's role, so no person has."""
    calls: dict[UUID, ModelCall] = field(default_factory=dict)
    """These model calls are open. One that is cancelled never ends."""

    def outwards(self) -> Iterator[_Span]:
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


_tool_node: ContextVar[_Span | None] = ContextVar("turnguard_tool_node", default=None)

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
        # Nor does a cancelled model call end, so only its caller and its context keep it.
        self._calls: WeakValueDictionary[UUID, ModelCall] = WeakValueDictionary()

    def invocation(self, driver: TurnDriver) -> Invocation:
        """Return the invocation of the graph whose node is running."""
        graph = self._up_to_graph()[-1]
        if not graph.invocation:
            outer = graph.payer()
            graph.invocation = Invocation(driver, outer.admission if outer else None, graph.added)
        return graph.invocation

    @contextmanager
    def running_tool(self) -> Iterator[None]:
        """Keep the running node in this context, for work that a tool leaves running in the background."""
        token = _tool_node.set(self._caller())
        try:
            yield
        finally:
            _tool_node.reset(token)

    def take_replies(self) -> list[Unpaid]:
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
        parent_run_id = getattr(ensure_config().get("callbacks"), "parent_run_id", None)
        return self._span(parent_run_id) or (_tool_node.get() if parent_run_id else None)

    def _span(self, run_id: UUID | None) -> _Span | None:
        return self._spans.get(run_id) or self._retrievers.get(run_id)

    def _start(
        self,
        *given: Any,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: Sequence[object] | None = None,
        **__: Any,
    ) -> None:
        is_node = any(str(tag).startswith(NODE_TAG) for tag in tags or ())
        self._spans[run_id] = _Span(self._caller(parent_run_id), is_node, given[-1] if is_node else None)

    def _end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if (span := self._spans.pop(run_id, None)) and span.replies and span.parent and span.is_in_graph():
            span.parent.replies += span.replies

    on_chain_start = on_tool_start = _start
    on_tool_end = _end

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        note_error(error)
        self._end(run_id=run_id)

    def on_chain_end(self, outputs: object, *, run_id: UUID, **_: Any) -> None:
        """See a node's messages as they enter the history, when all middleware has had its say."""
        if (span := self._spans.get(run_id)) and span.is_node and (graph := span.parent):
            for message in new_human_messages(span.inputs, outputs):
                graph.added.append(human_content(message))
                if graph.invocation:
                    stamp_as_added(message)
            if graph.invocation:
                graph.invocation.stamp_results(outputs)
        self._end(run_id=run_id)

    def on_retriever_start(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any) -> None:
        if caller := self._caller(parent_run_id):
            self._retrievers[run_id] = caller

    def on_retriever_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._retrievers.pop(run_id, None)

    on_retriever_error = on_retriever_end

    @_blocking_or_async
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> Work | None:
        if not (span := self._spans.get(run_id)):
            return None
        self._end(run_id=run_id)
        if span.invocation:  # the agent's graph, which the error leaves once all its tools have ended
            keep_work(error, span.invocation.work.read)
        invocation = span.parent.invocation if span.parent else None
        if invocation and invocation.admission and isinstance(error, GraphInterrupt):
            return invocation.driver, invocation.driver.pause, (invocation.admission,)
        if isinstance(error, asyncio.CancelledError):
            cancelled = list(span.calls.items())
            return _settle(span, [reply for id, call in cancelled for reply in self._close(id, call.fail())])
        return None

    def on_chat_model_start(
        self,
        serialized: Any,
        *messages: Any,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **more: Any,
    ) -> None:
        if not ((caller := self._caller(parent_run_id)) and caller.is_in_graph()):
            return
        if payer := caller.payer():
            _refuse_in_stopped_tool(payer)
            watch_providers()
        request = messages, (more.get("invocation_params") or {}).get("tools")
        model, is_batched = (metadata or {}).get("ls_model_name"), more.get("batch_size", 1) > 1
        caller.calls[run_id] = self._calls[run_id] = call = ModelCall(
            caller, request, model, bool(payer), is_batched
        )
        call.start()

    def on_llm_start(self, *arguments: Any, **named: Any) -> None:
        self.on_chat_model_start(*arguments, **named)

    def on_llm_new_token(self, *_: Any, run_id: UUID, chunk: Any = None, **__: Any) -> None:
        if (call := self._calls.get(run_id)) and isinstance(getattr(chunk, "message", None), AIMessageChunk):
            call.note_chunk(chunk.message)

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        if (call := self._calls.get(run_id)) and event["event"] == "content-block-delta":
            call.deltas.append(event["delta"])

    @_blocking_or_async
    def on_llm_error(self, *_: Any, run_id: UUID, **__: Any) -> Work | None:
        call = self._calls.get(run_id)
        return _settle(call.caller, self._close(run_id, call.fail())) if call else None

    @_blocking_or_async
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> Work | None:
        if not (call := self._calls.get(run_id)):
            return None
        if payer := call.caller.payer():
            found = (
                getattr(choice, "message", None) for choices in response.generations for choice in choices
            )
            payer.seen += [each for each in found if isinstance(each, AIMessage)]
        return _settle(call.caller, self._close(run_id, call.end(response)))

    def _close(self, run_id: UUID, replies: list[Unpaid]) -> list[Unpaid]:
        """Forget a model call, and pass on its replies."""
        self._calls.pop(run_id).caller.calls.pop(run_id).close()
        return replies


def _settle(caller: _Span, replies: list[Unpaid]) -> Work | None:
    """Return the work of charging the replies, or keep them until there is a turn to charge."""
    if replies and (payer := caller.payer()):
        return payer.driver, payer.charge, tuple(replies)
    caller.replies += replies
    return None


def _refuse_in_stopped_tool(payer: Invocation) -> None:
    """Raise the guard's error, but only in a tool: middleware may put its text in place of a summary."""
    # A tool's background work may outlast the answer.
    if payer.error and payer.admission and not payer.is_completed:
        scope = current_scope()
        if scope.run_id == payer.admission.run_id and payer.admission.lane in scope.callers:
            raise payer.error


guard_callbacks = GuardCallbacks()
register_configure_hook(ContextVar("turnguard_callbacks", default=guard_callbacks), inheritable=True)
