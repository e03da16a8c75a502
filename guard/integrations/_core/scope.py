"""Lets a caller name the run, labels and lane of an agent's invocation, in any framework."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Scope(NamedTuple):
    """Says where an invocation belongs. With no `run_id`, it is a run of its own."""

    run_id: str | None = None
    labels: Mapping[str, str] | None = None
    lane: str = "main"
    find_parent: Callable[[], str | None] = lambda: None
    is_joining: bool = False
    """The run is a calling agent's, so it is never to be started."""

    @property
    def parent_id(self) -> str | None:
        return self.find_parent()


_scope: ContextVar[Scope | None] = ContextVar("turnguard_scope", default=None)


def current_scope() -> Scope:
    return _scope.get() or Scope()


@contextmanager
def guarded(
    run_id: str | None = None, *, labels: Mapping[str, str] | None = None, lane: str = "main"
) -> Iterator[None]:
    """Name the run of the agents invoked inside this block.

    In a tool of a guarded agent, a `lane` alone makes a sub-agent spend that agent's budget.
    """
    outer = current_scope()
    if run_id is None and lane != "main":
        run_id = outer.run_id or outer.parent_id
        if run_id is None:
            raise ValueError(f"lane {lane!r} needs a run_id, except in a tool of a guarded agent")
    is_joining = run_id is not None and (
        run_id == outer.parent_id or (outer.is_joining and run_id == outer.run_id)
    )
    with _entered(Scope(run_id, labels, lane, is_joining=is_joining)):
        yield


@contextmanager
def inside_tool(run_id: str | Callable[[], str | None]) -> Iterator[None]:
    """Mark the block as a tool of the given run, so that an agent invoked there gets a fresh scope.

    In its caller's lane, that agent's answer would end the run. `run_id` may be a function, for a block that
    is entered before the run has an id.
    """
    with _entered(Scope(find_parent=run_id if callable(run_id) else lambda: run_id)):
        yield


@contextmanager
def _entered(scope: Scope) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)
