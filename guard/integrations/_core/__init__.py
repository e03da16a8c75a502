"""Holds what the framework adapters share. `TurnDriver` is the place to start reading."""

from guard._loop.admission import Admission, Bookmark, Charge
from guard._loop.failures import failure_code
from guard._loop.history import HistoryTail, make_mark
from guard._loop.steps import maybe_await
from guard._loop.stops import (
    LANE_STUCK,
    NOT_RUN,
    STOPS,
    is_lane_stuck,
    keep_work,
    keeping_work,
    stuck_sub_agent,
)
from guard._loop.text import digest
from guard.integrations._core.driver import TurnDriver
from guard.integrations._core.scope import Scope, current_scope, guarded, inside_tool

__all__ = [
    "LANE_STUCK",
    "NOT_RUN",
    "STOPS",
    "Admission",
    "Bookmark",
    "Charge",
    "HistoryTail",
    "Scope",
    "TurnDriver",
    "current_scope",
    "digest",
    "failure_code",
    "guarded",
    "inside_tool",
    "is_lane_stuck",
    "keep_work",
    "keeping_work",
    "make_mark",
    "maybe_await",
    "stuck_sub_agent",
]
