"""Sum up what one policy does to many runs, in bounded memory."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from guard import Guard, Outcome, Policy, Reason, ToolResult, ToolRule, Verdict
from guard.replay._play import Replayed, replay
from guard.replay._recorded import OnProgress, RecordedRun, ignore_progress

MOST_LISTED = 100
MOST_TRIED = 20
MOST_CULPRITS = 1000


@dataclass(slots=True)
class Culprit:
    """Name a tool that caused stalls, and suggest a `change` to the policy.

    Of the `tried` stops that were replayed with that change, `changed` came later or not at all.
    """

    tool: str
    error: str | None
    reason: Reason
    change: str
    stops: int = 0
    successful: int = 0
    tried: int = 0
    changed: int = 0


@dataclass
class Report:
    """Add up the replays of many runs under one policy.

    It keeps the timelines of up to `keeps_timelines` stopped runs, the successful ones first.
    """

    name: str
    policy: Policy
    keeps_timelines: int = 0
    totals: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    false_stops: list[Replayed] = field(default_factory=list)
    timelines: list[Replayed] = field(default_factory=list)
    _culprits: dict[tuple[str, str | None, Reason], Culprit] = field(default_factory=dict)

    def add(
        self,
        guard: Guard,
        recorded: RecordedRun,
        *,
        timeline: bool = False,
        on_progress: OnProgress = ignore_progress,
    ) -> Replayed:
        played = replay(guard, recorded, self.policy, timeline=timeline, on_progress=on_progress)
        figures = {
            "runs": 1,
            "stopped": int(played.stopped),
            "turns": len(recorded.turns),
            "turns_saved": played.turns_saved,
            "tokens": sum(turn.tokens for turn in recorded.turns),
            "tokens_saved": played.tokens_saved,
        }
        self.totals.update(figures)
        if recorded.success is not None:
            group = "successful" if recorded.success else "failed"
            self.totals.update({f"{group}_{name}": figure for name, figure in figures.items()})
        if played.stopped:
            self.reasons[str(played.verdict)] += 1
            self._record_culprit(guard, recorded, played)
            if recorded.success and len(self.false_stops) < MOST_LISTED:
                self.false_stops.append(played)
        if timeline:
            self.timelines.append(played)
        elif played.stopped:
            self._keep_timeline(guard, recorded)
        return played

    @property
    def culprits(self) -> list[Culprit]:
        return sorted(self._culprits.values(), key=lambda culprit: -culprit.stops)[:10]

    def summary(self) -> dict[str, Any]:
        names = ("runs", "stopped", "turns", "turns_saved", "tokens", "tokens_saved")
        totals = {
            group + name: self.totals[group + name]
            for group in ("", "successful_", "failed_")
            for name in names
        }
        parts = {"culprits": self.culprits, "false_stops": self.false_stops, "timelines": self.timelines}
        return {"policy": self.name, **totals, "reasons": dict(self.reasons.most_common()), **parts}

    def _keep_timeline(self, guard: Guard, recorded: RecordedRun) -> None:
        is_full = len(self.timelines) == self.keeps_timelines > 0
        if recorded.success and is_full and not self.timelines[-1].success:
            self.timelines.pop()
        if len(self.timelines) < self.keeps_timelines:
            self.timelines.append(replay(guard, recorded, self.policy, timeline=True))
            self.timelines.sort(key=lambda played: not played.success)

    def _record_culprit(self, guard: Guard, recorded: RecordedRun, played: Replayed) -> None:
        verdict = played.verdict
        if not (verdict and verdict.outcome == Outcome.STUCK and verdict.reason):
            return
        streak = _streak(recorded, verdict)
        is_root_cause = verdict.reason == Reason.REPEATED_ROOT_CAUSE
        suspects = Counter(
            (result.tool, result.code) for result in streak if result.code or not is_root_cause
        )
        if not suspects:
            return
        [((tool, error), _)] = suspects.most_common(1)
        key = (tool, error, verdict.reason)
        if key not in self._culprits and len(self._culprits) == MOST_CULPRITS:
            del self._culprits[min(self._culprits, key=lambda other: self._culprits[other].stops)]
        change, eased = _remedy(self.policy, *key)
        culprit = self._culprits.setdefault(key, Culprit(*key, change))
        culprit.stops += 1
        culprit.successful += bool(recorded.success)
        if culprit.tried < MOST_TRIED:
            again = replay(guard, recorded, eased)
            culprit.tried += 1
            culprit.changed += not again.stopped or again.turns > played.turns


def _streak(recorded: RecordedRun, verdict: Verdict) -> list[ToolResult]:
    """Return the results of the turns that a stuck run's streak spanned."""
    turns = [turn for turn in recorded.turns if turn.lane == verdict.lane]
    spanned = turns[(verdict.first_turn or 1) - 1 : verdict.last_turn]
    return [result for turn in spanned for result in turn.results]


def _remedy(policy: Policy, tool: str, error: str | None, reason: Reason) -> tuple[str, Policy]:
    """Return a change that may lift the stop, both as text and as a policy.

    Polling excuses successes and timeouts. Any other failure needs a narrower error scope, which has no
    bearing on a gist.
    """
    if error in (None, "timeout"):
        rule = policy.tools.get(tool, ToolRule()).model_copy(update={"poll": True})
        change = f"tools={{{json.dumps(tool)}: ToolRule(poll=True)}}"
        return change, policy.model_copy(update={"tools": {**policy.tools, tool: rule}})
    if reason == Reason.NOTHING_NEW:
        return "nothing_new_stop=None", policy.model_copy(update={"nothing_new_stop": None})
    change = f'error_scopes={{..., {json.dumps(error)}: "call"}}'
    return change, policy.model_copy(update={"error_scopes": {**policy.error_scopes, error: "call"}})
