"""Holds what the framework adapters share. `TurnDriver` is the place to start reading."""

from guard.integrations._core.admission import Admission, Bookmark, Charge
from guard.integrations._core.calling import maybe_await
from guard.integrations._core.calls import digest, failure_code
from guard.integrations._core.driver import TurnDriver
from guard.integrations._core.history import HistoryTail, make_mark
from guard.integrations._core.scope import Scope, current_scope, guarded, inside_tool
from guard.integrations._core.stops import (
    LANE_STUCK,
    NOT_RUN,
    STOPS,
    is_lane_stuck,
    keep_work,
    keeping_work,
    stuck_sub_agent,
)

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
