"""Keeps the tree of LangChain's running graphs, nodes and tools, to tell which agent a call belongs to."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.runnables.config import var_child_runnable_config

from guard.integrations._core import TurnDriver
from guard.integrations.langchain._invocation import Invocation
from guard.integrations.langchain._model_calls import ModelCall, Unpaid

type Task = tuple[TurnDriver, Callable[..., Coroutine[Any, Any, None]], *tuple[Any, ...]]
"""This is a call to be made of a guard: the driver, the function and its arguments."""


@dataclass(slots=True, weakref_slot=True)
class Span:
    """Stands for a graph, node, tool or other runnable that is running."""

    parent: Span | None
    is_node: bool = False
    inputs: object = None
    invocation: Invocation | None = None
    replies: list[Unpaid] = field(default_factory=list)
    """These come from model calls within the span that had no turn to be charged to."""
    added: list[object] = field(default_factory=list)
    """A graph's nodes have written these in the user's role, so no person has."""
    calls: dict[UUID, ModelCall] = field(default_factory=dict)
    """These model calls are open. One that is cancelled never ends."""

    def outwards(self) -> Iterator[Span]:
        span: Span | None = self
        while span:
            yield span
            span = span.parent

    def is_in_graph(self) -> bool:
        """Say whether this is inside a graph. Only there can a turn follow and pay for `replies`."""
        return any(span.is_node for span in self.outwards())

    def payer(self) -> Invocation | None:
        """Return the innermost guarded agent around this span that has had a turn."""
        found = (span.invocation for span in self.outwards())
        return next((each for each in found if each and each.admission), None)

    def guard_with(self, driver: TurnDriver) -> Invocation:
        """Return this graph's invocation, which the first call makes."""
        if not self.invocation:
            outer = self.payer()
            self.invocation = Invocation(driver, outer.admission if outer else None, self.added)
        return self.invocation

    def take_replies(self) -> list[Unpaid]:
        replies, self.replies = self.replies, []
        return replies


_tool_node: ContextVar[Span | None] = ContextVar("turnguard_tool_node", default=None)


class SpanTree:
    """Holds the process's open spans by LangChain's run ids, which have nothing to do with the guard's."""

    def __init__(self) -> None:
        self.open: dict[UUID | None, Span] = {}
        self.retrievers: WeakValueDictionary[UUID | None, Span] = WeakValueDictionary()
        """A cancelled retriever never ends, so each only borrows its caller's span."""

    def end(self, run_id: UUID) -> None:
        """Forget a span, and leave its unpaid replies to its parent."""
        if (span := self.open.pop(run_id, None)) and span.replies and span.parent and span.is_in_graph():
            span.parent.replies += span.replies

    def caller(self, parent_run_id: UUID | None = None) -> Span | None:
        """Return the span that made a call.

        A call with callbacks of its own names no parent, but is still made in its caller's context.
        """
        if parent := self._find(parent_run_id):
            return parent
        config = var_child_runnable_config.get() or {}
        parent_run_id = getattr(config.get("callbacks"), "parent_run_id", None)
        return self._find(parent_run_id) or (_tool_node.get() if parent_run_id else None)

    def invocation(self, driver: TurnDriver) -> Invocation:
        """Return the invocation of the graph whose node is running."""
        return self._up_to_graph()[-1].guard_with(driver)

    def take_replies(self) -> list[Unpaid]:
        """Remove and return the replies that this graph had before its first turn."""
        return [reply for span in self._up_to_graph() for reply in span.take_replies()]

    @contextmanager
    def running_tool(self) -> Iterator[None]:
        """Keep the running node in this context, for work that a tool leaves running in the background."""
        with _tool_node.set(self.caller()):
            yield

    def _up_to_graph(self) -> list[Span]:
        """Return the spans from the running one out to its graph, which is the parent of its node."""
        found = list((self.caller() or Span(None)).outwards())
        return found[: next((depth + 2 for depth, span in enumerate(found) if span.is_node), 1)]

    def _find(self, run_id: UUID | None) -> Span | None:
        return self.open.get(run_id) or self.retrievers.get(run_id) if run_id else None


spans = SpanTree()
