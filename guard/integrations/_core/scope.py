"""Says which run and lane an agent's invocation belongs to, in any framework."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from secrets import token_hex
from typing import NamedTuple

from guard._loop.admission import Admission, Bookmark
from guard.integrations._core.unguarded import refusing_unguarded_calls

STEM_CHARACTERS = 20


class Scope(NamedTuple):
    """Says where an invocation belongs. With no `run_id`, it is a run of its own."""

    run_id: str | None = None
    labels: Mapping[str, str] | None = None
    lane: str | None = None
    """This is `None` unless the caller has named one."""
    callers: tuple[str, ...] = ()
    """These are the lanes of the run's agents in whose tools the invocation is, outermost first."""
    tool: str = "agent"
    """A sub-agent's lane is named after this."""

    @property
    def is_sub_agent(self) -> bool:
        return bool(self.callers)

    def owns(self, saved: Bookmark) -> bool:
        """Say whether a history goes on here. It does not if a tool has handed on its own agent's."""
        is_named_otherwise = self.run_id not in (None, saved.run_id) or self.lane not in (None, saved.lane)
        return not is_named_otherwise and saved.lane not in self.callers

    def new_lane(self) -> str:
        """Return the lane of an agent that has no history here."""
        if self.lane:
            return self.lane
        return f"{self.tool[:STEM_CHARACTERS]}-{token_hex(5)}" if self.is_sub_agent else "main"


_find_scope: ContextVar[Callable[[], Scope]] = ContextVar("turnguard_scope", default=Scope)


def current_scope() -> Scope:
    return _find_scope.get()()


@contextmanager
def guarded(
    run_id: str | None = None, *, labels: Mapping[str, str] | None = None, lane: str = "main"
) -> Iterator[None]:
    """Name the run, labels and lane of the agents invoked inside this block.

    In a tool of a guarded agent they join that agent's run, unless `run_id` names another. It raises
    `Unguarded` as it ends if LangChain's models were called in it, and no guard saw any of the calls.
    """
    outer = current_scope()
    if outer.is_sub_agent and run_id in (None, outer.run_id):
        # In a caller's lane, a sub-agent's turns would be mixed with the caller's.
        scope = outer._replace(lane=None if lane in ("main", *outer.callers) else lane)
    elif run_id is None and lane == "main":
        scope = Scope(labels=labels)
    elif run_id is None and outer.run_id is None:
        raise ValueError(f"lane {lane!r} needs a run_id, except in a tool of a guarded agent")
    else:
        scope = Scope(outer.run_id if run_id is None else run_id, labels, lane)
    with refusing_unguarded_calls(), _find_scope.set(lambda: scope):
        yield


@contextmanager
def inside_tool(caller: Admission | Callable[[], Admission | None], tool: str = "agent") -> Iterator[None]:
    """Mark the block as a tool of an admitted call, so that an agent invoked there joins its run.

    `caller` may be a function, for a block that is entered before the call is admitted.
    """
    outer = current_scope()

    def find_scope() -> Scope:
        if not (admission := caller() if callable(caller) else caller):
            return outer._replace(lane=None) if outer.is_sub_agent else Scope()
        above = outer.callers if outer.run_id == admission.run_id else ()
        return Scope(admission.run_id, callers=(*above, admission.lane), tool=tool)

    with _find_scope.set(find_scope):
        yield
