"""turnguard: loop detection and budgets that all the workers of an agent run agree on."""

from guard._asyncio import AsyncGuard, AsyncRun, AsyncTurn
from guard._errors import GuardError, GuardUnavailable, RunNotFound, RunStopped, TurnBusy, TurnDone
from guard._models import Advice, AdviceKind, Event, EventKind, Lane, Outcome, Reason, Snapshot, Verdict
from guard._policy import Policy, ToolRule
from guard._reminders import is_reminder
from guard._results import ToolResult
from guard._sync import Guard, Run, Turn
from guard._usage import Usage

__all__ = [
    "Advice",
    "AdviceKind",
    "AsyncGuard",
    "AsyncRun",
    "AsyncTurn",
    "Event",
    "EventKind",
    "Guard",
    "GuardError",
    "GuardUnavailable",
    "Lane",
    "Outcome",
    "Policy",
    "Reason",
    "Run",
    "RunNotFound",
    "RunStopped",
    "Snapshot",
    "ToolResult",
    "ToolRule",
    "Turn",
    "TurnBusy",
    "TurnDone",
    "Usage",
    "Verdict",
    "is_reminder",
]
