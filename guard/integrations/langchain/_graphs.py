"""Follows the loop of a guarded agent's graph, as no hook runs when that fails or stops at a breakpoint."""

from typing import Any

from langgraph.pregel._loop import AsyncPregelLoop, SyncPregelLoop

from guard.integrations._core import TurnDriver
from guard.integrations.langchain._spans import Span, Task, spans

_BREAKPOINTS = "interrupt_before", "interrupt_after"
_own_enter, _own_async_enter = SyncPregelLoop.__enter__, AsyncPregelLoop.__aenter__


def follow_graphs() -> None:
    SyncPregelLoop.__enter__ = _enter  # type: ignore[method-assign, assignment]
    AsyncPregelLoop.__aenter__ = _async_enter  # type: ignore[method-assign, assignment]


def _enter(loop: SyncPregelLoop) -> SyncPregelLoop:
    if graph := _guarded_graph(loop):
        loop.stack.callback(_exit, loop, graph)
    return _own_enter(loop)


async def _async_enter(loop: AsyncPregelLoop) -> AsyncPregelLoop:
    if graph := _guarded_graph(loop):
        loop.stack.push_async_callback(_async_exit, loop, graph)
    return await _own_async_enter(loop)


def _guarded_graph(loop: Any) -> Span | None:
    """Return the graph's span, with its invocation, if one of its nodes is a hook of the guard's."""
    if graph := spans.open.get(loop.manager and loop.manager.run_id):
        for node in loop.nodes.values():
            middleware = getattr(getattr(node.bound, "func", None), "__self__", None)
            if isinstance(driver := getattr(middleware, "_driver", None), TurnDriver):
                graph.guard_with(driver)
                return graph
    return None


def _exit(loop: SyncPregelLoop, graph: Span) -> None:
    if task := _last_task(loop, graph):
        task[0].call_blocking(*task[1:])


async def _async_exit(loop: AsyncPregelLoop, graph: Span) -> None:
    if task := _last_task(loop, graph):
        await task[0].call_async(*task[1:])


def _last_task(loop: Any, graph: Span) -> Task | None:
    """Return the task of charging what no turn has paid for, and of pausing for a wait."""
    assert graph.invocation
    invocation = graph.invocation
    is_waiting = loop.status in _BREAKPOINTS or invocation.waits_before_turn
    channel = loop.channels["messages"]
    messages = channel.get() if channel.is_available() else ()
    if not invocation.work.messages:  # no hook has run, but a stop may be passing through
        invocation.follow(messages)
    invocation.unpaid += graph.take_replies()
    if invocation.unpaid or is_waiting:
        return invocation.driver, invocation.leave, messages, is_waiting
    return None
