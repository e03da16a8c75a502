"""Holds what the framework adapters share. `TurnDriver` is the place to start reading."""

from guard.integrations._core.admission import Admission, Bookmark, Charge
from guard.integrations._core.calling import maybe_await
from guard.integrations._core.driver import TurnDriver
from guard.integrations._core.history import HistoryTail, make_mark
from guard.integrations._core.scope import Scope, current_scope, guarded, inside_tool
from guard.integrations._core.totals import TokenCounts, UsageTracker

__all__ = [
    "Admission",
    "Bookmark",
    "Charge",
    "HistoryTail",
    "Scope",
    "TokenCounts",
    "TurnDriver",
    "UsageTracker",
    "current_scope",
    "guarded",
    "inside_tool",
    "make_mark",
    "maybe_await",
]
