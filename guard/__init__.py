"""turnguard: loop detection and budgets that all the workers of an agent run agree on."""

from guard._client.asynchronous import AsyncBudget, AsyncGuard, AsyncRun, AsyncTurn
from guard._client.blocking import Budget, Guard, Run, Turn
from guard._errors import (
    BudgetSpent,
    GuardError,
    GuardUnavailable,
    LaneStopped,
    RunNotFound,
    RunStopped,
    TurnBusy,
    TurnDone,
    Unguarded,
)
from guard._models.policy import Policy, ToolRule
from guard._models.records import (
    Advice,
    AdviceKind,
    Charge,
    Event,
    EventKind,
    Lane,
    Outcome,
    Reason,
    Snapshot,
    Verdict,
)
from guard._models.reminders import is_reminder
from guard._models.results import ToolResult
from guard._models.shared import BudgetStatus, ModelSpend, SharedBudget
from guard._models.usage import Usage
lazy from guard._conversation.faces import AsyncConversation, Conversation

__all__ = [
    "Advice",
    "AdviceKind",
    "AsyncBudget",
    "AsyncConversation",
    "AsyncGuard",
    "AsyncRun",
    "AsyncTurn",
    "Budget",
    "BudgetSpent",
    "BudgetStatus",
    "Charge",
    "Conversation",
    "Event",
    "EventKind",
    "Guard",
    "GuardError",
    "GuardUnavailable",
    "Lane",
    "LaneStopped",
    "ModelSpend",
    "Outcome",
    "Policy",
    "Reason",
    "Run",
    "RunNotFound",
    "RunStopped",
    "SharedBudget",
    "Snapshot",
    "ToolResult",
    "ToolRule",
    "Turn",
    "TurnBusy",
    "TurnDone",
    "Unguarded",
    "Usage",
    "Verdict",
    "is_reminder",
]
