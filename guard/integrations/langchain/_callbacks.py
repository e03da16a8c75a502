"""Sees what no hook wraps: another middleware's model calls, its requests for approval, and stops."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import MethodType
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphInterrupt

from guard.integrations._core import current_scope, keep_work
from guard.integrations.langchain._invocation import Invocation
from guard.integrations.langchain._messages import stamp_as_added
from guard.integrations.langchain._model_calls import ModelCall, Unpaid
from guard.integrations.langchain._providers import watch_providers
from guard.integrations.langchain._spans import Span, Task, spans
from guard.integrations.langchain._tool_calls import note_error
from guard.integrations.langchain._updates import human_content, new_human_messages

# Only this tag tells a node from what runs inside it, which inherits the node's metadata.
NODE_TAG = "graph:step:"


def _blocking_or_async(find_task: Callable[..., Task | None]) -> Any:
    """Make a callback that is async under an event loop and blocking elsewhere.

    Given a coroutine, blocking LangChain would hide its errors and unset the thread's event loop.
    """

    def blocking(*arguments: Any, **named: Any) -> None:
        if task := find_task(*arguments, **named):
            driver, call, *given = task
            driver.call_blocking(call, *given)

    async def awaited(*arguments: Any, **named: Any) -> None:
        if task := find_task(*arguments, **named):
            driver, call, *given = task
            await driver.call_async(call, *given)

    def for_this_thread(callbacks: object) -> Callable[..., Any]:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return MethodType(blocking, callbacks)
        return MethodType(awaited, callbacks)

    return property(for_this_thread)


class GuardCallbacks(BaseCallbackHandler):
    """Follows every LangChain call in the process, to charge each model call to its guarded agent."""

    run_inline = raise_error = True
    ignore_custom_event = True

    def __init__(self) -> None:
        # A cancelled model call never ends, so only its caller and its context keep it.
        self._calls: WeakValueDictionary[UUID, ModelCall] = WeakValueDictionary()

    def _start(
        self,
        *given: Any,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: Sequence[object] | None = None,
        **__: Any,
    ) -> None:
        is_node = any(str(tag).startswith(NODE_TAG) for tag in tags or ())
        spans.open[run_id] = Span(spans.caller(parent_run_id), is_node, given[-1] if is_node else None)

    def _end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        spans.end(run_id)

    on_chain_start = on_tool_start = _start
    on_tool_end = _end

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        note_error(error)
        spans.end(run_id)

    def on_chain_end(self, outputs: object, *, run_id: UUID, **_: Any) -> None:
        """See a node's messages as they enter the history, when all middleware has had its say."""
        if (span := spans.open.get(run_id)) and span.is_node and (graph := span.parent):
            for message in new_human_messages(span.inputs, outputs):
                graph.added.append(human_content(message))
                if graph.invocation:
                    stamp_as_added(message)
            if graph.invocation:
                graph.invocation.stamp_results(outputs)
        spans.end(run_id)

    def on_retriever_start(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any) -> None:
        if caller := spans.caller(parent_run_id):
            spans.retrievers[run_id] = caller

    def on_retriever_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        spans.retrievers.pop(run_id, None)

    on_retriever_error = on_retriever_end

    @_blocking_or_async
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> Task | None:
        if not (span := spans.open.get(run_id)):
            return None
        spans.end(run_id)
        if span.invocation:  # the agent's graph, which the error leaves once all its tools have ended
            keep_work(error, span.invocation.work.read)
        invocation = span.parent.invocation if span.parent else None
        if invocation and isinstance(error, GraphInterrupt):
            if invocation.admission:
                return invocation.driver, invocation.driver.pause, invocation.admission
            invocation.waits_before_turn = True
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
        if not ((caller := spans.caller(parent_run_id)) and caller.is_in_graph()):
            return
        if payer := caller.payer():
            _refuse_in_stopped_tool(payer)
        if is_guarded := any(span.invocation for span in caller.outwards()):
            watch_providers()
        request = messages, (more.get("invocation_params") or {}).get("tools")
        model, is_batched = (metadata or {}).get("ls_model_name"), more.get("batch_size", 1) > 1
        caller.calls[run_id] = self._calls[run_id] = call = ModelCall(
            caller, request, model, is_guarded, is_batched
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
    def on_llm_error(self, *_: Any, run_id: UUID, **__: Any) -> Task | None:
        call = self._calls.get(run_id)
        return _settle(call.caller, self._close(run_id, call.fail())) if call else None

    @_blocking_or_async
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> Task | None:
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


def _settle(caller: Span, replies: list[Unpaid]) -> Task | None:
    """Return the task of charging the replies, or keep them until there is a turn to charge."""
    if replies and (payer := caller.payer()):
        return payer.driver, payer.charge, *replies
    caller.replies += replies
    return None


def _refuse_in_stopped_tool(payer: Invocation) -> None:
    """Raise the guard's error, but only in a tool: middleware may put its text in place of a summary."""
    # A tool's background work may outlast the answer.
    if payer.error and payer.admission and not payer.is_completed:
        scope = current_scope()
        if scope.run_id == payer.admission.run_id and payer.admission.lane in scope.callers:
            raise payer.error


_shared = GuardCallbacks()
guard_callbacks: ContextVar[GuardCallbacks | None] = ContextVar("turnguard_callbacks", default=_shared)
