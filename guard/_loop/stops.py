"""Hands an agent's work to whoever catches its stop, and words a stop for a model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from guard._errors import BudgetSpent, LaneStopped, RunStopped
from guard._loop.admission import Admission

STOPS = (RunStopped, LaneStopped, BudgetSpent)
"""These errors leave an adapter with `messages` and `output`."""

NOT_RUN = "The agent was stopped before this call had a result."
"""This answers each call that a stop leaves open, as providers refuse a history with one."""

LANE_STUCK = "lane_stuck"
_LANE_STUCK_OPENING = "The sub-agent was stopped, as it was stuck"


def keep_work(error: BaseException, read_work: Callable[[], tuple[Any, Any]]) -> None:
    """If the error is a stop, give it the messages and the output that `read_work` returns.

    A sub-agent's stop passes through its parent, whose work then replaces the sub-agent's.
    """
    if isinstance(error, STOPS):
        error.messages, error.output = read_work()


@contextmanager
def keeping_work(read_work: Callable[[], tuple[Any, Any]]) -> Iterator[None]:
    """Call `keep_work` on an error that leaves the block."""
    try:
        yield
    except STOPS as stop:
        keep_work(stop, read_work)
        raise


def stuck_sub_agent(error: BaseException, caller: Admission) -> str | None:
    """Return the text of the failed tool call, if a tool of `caller` raised because a sub-agent is stuck.

    It names no lane, so that delegating in vain again and again is one cause.
    """
    if isinstance(error, LaneStopped) and (error.run_id, error.lane) != (caller.run_id, caller.lane):
        return f"{_LANE_STUCK_OPENING} ({error.reason}). Try another way, or go on without it."
    return None


def is_lane_stuck(text: object) -> bool:
    """Say whether a failed tool call has a text from `stuck_sub_agent`, and so the code `LANE_STUCK`."""
    return isinstance(text, str) and text.startswith(_LANE_STUCK_OPENING)
