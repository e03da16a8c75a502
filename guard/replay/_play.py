"""Plays one recorded run."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal
from uuid import uuid4

from guard import EventKind, Guard, Outcome, Policy, Run, RunStopped, Verdict, admin
from guard.replay._recorded import RecordedRun

Effect = Literal["progress", "wait", "stale", "answer", "over budget", "saved"]


@dataclass(slots=True)
class Step:
    """Describes one turn of a timeline, with the advice it got and the warnings it raised or cleared."""

    number: int
    calls: list[str]
    steered: bool
    effect: Effect = "saved"
    advice: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Replayed:
    """Tells how a replay ended.

    `verdict` is `None` if the record ended first. `stopped` is true if one of the guard's rules ended it.
    """

    id: str
    success: bool | None
    verdict: Verdict | None
    stopped: bool
    turns: int
    turns_saved: int
    tokens_saved: int
    timeline: list[Step] | None


def replay(
    guard: Guard, recorded: RecordedRun, policy: Policy | None = None, *, timeline: bool = False
) -> Replayed:
    """Plays a recorded run under the policy, and then deletes the keys that it made."""
    steps = [
        Step(number, [f"{r.tool} ({r.code})" if r.code else r.tool for r in turn.results], turn.steered)
        for number, turn in enumerate(recorded.turns if timeline else (), 1)
    ]
    run, verdict = guard.run(uuid4().hex), None
    try:
        guard.start(run.id, _playable(policy or Policy(), recorded))
        try:
            verdict = _play(run, recorded, steps)
        except RunStopped as stop:
            verdict = stop.verdict
        if steps:
            _annotate(run, steps)
    finally:
        admin.delete(run)
    played = verdict.turns if verdict else len(recorded.turns)
    saved = recorded.turns[played:]
    stopped = verdict is not None and verdict.outcome != Outcome.COMPLETED
    tokens_saved = sum(turn.tokens for turn in saved)
    return Replayed(
        recorded.id,
        recorded.success,
        verdict,
        stopped,
        played,
        len(saved),
        tokens_saved,
        steps if timeline else None,
    )


def _playable(policy: Policy, recorded: RecordedRun) -> Policy:
    """Drops the limits that a record can't be judged by, and shortens the TTL in case of a crash."""
    changes = {"shadow": False, "max_wall_time": None, "shared": (), "ttl": timedelta(minutes=10)}
    if policy.max_cost and any(turn.tokens and turn.usage.nanodollars() is None for turn in recorded.turns):
        changes["max_cost"] = None
    return policy.model_copy(update=changes)


def _play(run: Run, recorded: RecordedRun, steps: list[Step]) -> Verdict | None:
    turn = None
    for index, now in enumerate(recorded.turns):
        if now.steered:
            run.steer()
        turn = turn or run.begin(index + 1)
        is_last = index + 1 == len(recorded.turns)
        if is_last and not now.results:
            if steps:
                steps[index].effect = "answer"
            return turn.finish(usage=now.usage)
        if not (steps or is_last or recorded.turns[index + 1].steered):
            turn = turn.next(now.results, usage=now.usage)
            continue
        before = run.snapshot().lanes["main"] if steps else None
        try:
            turn.end(now.results, usage=now.usage)
        finally:
            if before:
                steps[index].effect = _effect(run, before.no_progress)
        turn = None
    return None


def _effect(run: Run, streak_before: int) -> Effect:
    snapshot = run.snapshot()
    lane = snapshot.lanes["main"]
    if snapshot.verdict:  # a stopping turn is judged only as far as its stop
        return "stale" if snapshot.verdict.outcome == Outcome.STUCK else "over budget"
    return "stale" if lane.no_progress > streak_before else "wait" if lane.waits else "progress"


def _annotate(run: Run, steps: list[Step]) -> None:
    for event in run.events():
        if event.turn and event.kind != EventKind.TERMINATED:
            step = steps[event.turn - 1]
            if event.kind == EventKind.ADVICE:
                step.advice.append(str(event.reason))
            elif event.kind in (EventKind.WARNING, EventKind.WARNING_CLEARED):
                step.warnings.append(f"{event.reason}{'' if event.kind == EventKind.WARNING else ' cleared'}")
