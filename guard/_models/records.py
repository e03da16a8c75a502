"""Define what the guard tells its callers: advice, verdicts, snapshots and events."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, field_validator
from pydantic_core import core_schema

from guard._models.budgets import Counters
from guard._models.policy import Policy
from guard._models.usage import Usage


class _OpenEnum(StrEnum):
    """An enumeration whose stored values may have been added by a later release."""

    @classmethod
    def named(cls, value: str) -> Self:
        """Return the member with this value, or a stand-in for one that is unknown here."""
        try:
            return cls(value)
        except ValueError:
            unknown = str.__new__(cls, value)
            unknown._name_, unknown._value_ = value.upper(), value
            return unknown

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self).named, (self.value,)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(cls.named, core_schema.str_schema())


class Outcome(_OpenEnum):
    COMPLETED = auto()
    STUCK = auto()
    BUDGET_EXHAUSTED = auto()
    CANCELLED = auto()
    FAILED = auto()


class Reason(_OpenEnum):
    TURNS = auto()
    WALL_TIME = auto()
    TOKENS = auto()
    COST = auto()
    PROVIDER_RETRIES = auto()
    CONTEXT_RECOVERIES = auto()
    ATTEMPTS = auto()
    UNPRICED = auto()
    SHARED_BUDGET = auto()
    SHARED_BUDGET_SPENT = auto()
    REPEATED_ROOT_CAUSE = auto()
    NO_PROGRESS = auto()
    NOTHING_NEW = auto()


class AdviceKind(_OpenEnum):
    REPEATED_CALL = auto()
    REPEATED_EVIDENCE = auto()
    REPEATED_ROOT_CAUSE = auto()
    NO_PROGRESS = auto()
    NOTHING_NEW = auto()
    SAME_RESULT = auto()
    BUDGET = auto()


class EventKind(_OpenEnum):
    STARTED = auto()
    ADVICE = auto()
    WARNING = auto()
    WARNING_CLEARED = auto()
    STEERED = auto()
    PAUSED = auto()
    RESUMED = auto()
    EXTENDED = auto()
    REPUBLISHED = auto()
    LANE_STOPPED = auto()
    TERMINATED = auto()


@dataclass(frozen=True, slots=True)
class Advice:
    """One thing to tell the model. `count` is in calls, in turns, or in percent of a `budget`."""

    kind: AdviceKind
    count: int
    tool: str | None = None
    error: str | None = None
    budget: Reason | None = None
    firm: bool = False
    waiting: bool = False
    """The repeat may be a wait, as a call was slow."""


@dataclass(frozen=True, slots=True)
class Charge:
    """Spending that Redis has counted. `cost` is in dollars, and `None` if the usage has no price."""

    run_id: str
    lane: str
    labels: dict[str, str]
    model: str | None
    tokens: int
    cost: float | None
    usage: Usage


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


def _explain_stall(facts: Mapping[str, Any]) -> str:
    if not facts.get("count"):
        return ""
    first, last = facts.get("first_turn"), facts.get("last_turn")
    turns = f" in turns {first} to {last}" if first and first != last else f" by turn {last}" if last else ""
    if not facts.get("tool"):
        return f"a streak of {facts['count']}{turns}, with no tool calls"
    failing = f" failing with `{facts['error']}`" if facts.get("error") else ""
    given = f", given {facts['preview']!r}" if facts.get("preview") else ""  # quoted, so that it stays text
    return f"a streak of {facts['count']}{turns}, ending in `{facts['tool']}`{failing}{given}"


class Verdict(Counters):
    """How a run ended, with its counters at that moment.

    A `stuck` one has the `count` of its streak, the lane's turns that it spanned, and its latest call.
    """

    outcome: Outcome
    reason: Reason | None = None
    note: str = ""
    lane: str | None = None
    worker: str
    at: datetime
    checkpoint: str | None = None
    tool: str | None = None
    error: str | None = None
    count: int | None = None
    first_turn: int | None = None
    last_turn: int | None = None
    preview: str | None = None
    """The start of that call's arguments, if the policy keeps a `preview`."""

    @property
    def explanation(self) -> str:
        """What a `stuck` run was stuck on, in words. It is empty for any other."""
        return _explain_stall(vars(self))

    def __str__(self) -> str:
        return f"{self.outcome}/{self.reason}" if self.reason else str(self.outcome)


class Lane(_Record):
    """One line of reasoning: its highest turn, its streaks, and the stall warnings that stand."""

    turn: int
    no_progress: int
    nothing_new: int = 0
    waits: int
    repeats: int
    strikes: int
    warnings: list[Reason]
    checkpoint: str | None
    finished: bool
    paused: bool
    stopped: Reason | None = None


class Snapshot(Counters):
    """A run as it is now. `warnings` has the budgets that have warned and the stalls of every lane."""

    id: str
    epoch: str
    continues: str | None = None
    policy: Policy
    labels: dict[str, str]
    cache_read_tokens: int
    estimated_tokens: int
    weighted_tokens: int
    """What `max_tokens` judges: `tokens`, with each cache read at the policy's `cache_read_weight`."""
    lanes: dict[str, Lane]
    warnings: list[Reason]
    started_at: datetime
    last_seen: datetime
    last_worker: str
    paused: bool
    waiting_for: str | None = None
    """The shared budget that has refused a turn, while the run is paused for it."""
    verdict: Verdict | None
    shadow_verdict: Verdict | None
    taken_at: datetime
    """On Redis's clock, as all the other times are."""

    @property
    def is_overdue(self) -> bool:
        """Past its time with no verdict, which means that no worker has called since."""
        return not (self.verdict or self.shadow_verdict) and is_past_time(self.elapsed, self.policy)


def is_past_time(elapsed: timedelta, policy: Policy) -> bool:
    return policy.max_wall_time is not None and elapsed > policy.max_wall_time


class Event(_Record):
    """Something that happened to a run. `worker` is the host and process whose call caused it."""

    sequence: int
    kind: EventKind
    reason: Reason | AdviceKind | None = None
    run_id: str
    labels: dict[str, str]
    lane: str | None = None
    turn: int | None = None
    at: datetime
    worker: str
    details: dict[str, Any] = {}

    @property
    def explanation(self) -> str:
        """As `Verdict.explanation`, for a `terminated` or a `lane_stopped` event."""
        is_stop = self.kind in (EventKind.TERMINATED, EventKind.LANE_STOPPED)
        return _explain_stall(self.details) if is_stop else ""

    @field_validator("reason")
    @classmethod
    def _typed(cls, reason: str | None) -> str | None:
        """Choose between the two enumerations, as each would take any name."""
        is_advice = reason in AdviceKind and reason not in Reason
        return AdviceKind(str(reason)) if is_advice else reason
