"""Play one recorded run."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import zip_longest
from typing import Literal
from uuid import uuid4

from guard import (
    EventKind,
    Guard,
    Lane,
    LaneStopped,
    Outcome,
    Policy,
    Run,
    RunStopped,
    Snapshot,
    ToolResult,
    Turn,
    Verdict,
    admin,
)
from guard.replay._recorded import OnProgress, RecordedRun, RecordedTurn, ignore_progress

type Effect = Literal["progress", "wait", "stale", "answer", "over budget", "saved"]


@dataclass(slots=True)
class Step:
    """Describe one turn of a timeline, with the advice it got and the warnings it raised or cleared."""

    number: int
    calls: list[str]
    steered: bool
    lane: str = "main"
    effect: Effect = "saved"
    advice: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Replayed:
    """Tell how a replay ended.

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
    guard: Guard,
    recorded: RecordedRun,
    policy: Policy | None = None,
    *,
    timeline: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Replayed:
    """Play a recorded run under the policy, and then delete the keys that it made.

    `on_progress` gets the number of turns played so far, and the total.
    """
    steps = [
        Step(number, list(map(_call_name, turn.results)), turn.steered, turn.lane)
        for number, turn in enumerate(recorded.turns if timeline else (), 1)
    ]
    run, verdict = guard.run(uuid4().hex), None
    played: list[int] = []
    try:
        guard.start(run.id, _playable(policy or Policy(), recorded))
        try:
            verdict = _play(run, recorded.turns, steps, played, on_progress)
        except RunStopped as stop:
            verdict = stop.verdict
        if steps:
            _annotate(run, recorded.turns, steps)
    finally:
        admin.delete(run)
    is_completed = verdict is not None and verdict.outcome == Outcome.COMPLETED
    reached = played[-1] + 1 if is_completed else len(recorded.turns)  # what follows an answer is not saved
    saved = [recorded.turns[index] for index in set(range(reached)).difference(played)]
    stopped = verdict is not None and not is_completed
    tokens_saved = sum(turn.tokens for turn in saved)
    return Replayed(
        recorded.id,
        recorded.success,
        verdict,
        stopped,
        len(played),
        len(saved),
        tokens_saved,
        steps if timeline else None,
    )


def _call_name(result: ToolResult) -> str:
    return f"{result.tool} ({result.code})" if result.code else result.tool


def _playable(policy: Policy, recorded: RecordedRun) -> Policy:
    """Drop the limits that a record can't be judged by, and shorten the TTL in case of a crash."""
    changes = {"shadow": False, "max_wall_time": None, "shared": (), "ttl": timedelta(minutes=10)}
    if policy.max_cost and any(turn.tokens and turn.usage.nanodollars() is None for turn in recorded.turns):
        changes["max_cost"] = None
    return policy.model_copy(update=changes)


def _play(
    run: Run, turns: list[RecordedTurn], steps: list[Step], played: list[int], on_progress: OnProgress
) -> Verdict | None:
    """Play the turns, and add the index of each to `played` as it begins."""
    turn: Turn | None = None
    lanes: dict[str, Lane] = {}
    for index, (now, following) in enumerate(zip_longest(turns, turns[1:])):
        on_progress(index, len(turns))
        begun, turn = turn, None
        with suppress(LaneStopped):  # that lane's later turns are saved
            if now.steered:
                run.steer(now.lane)
            if not begun:
                begun = run.begin(lane=now.lane)
            played.append(index)
            with _noting_effect(run, now, steps[index], lanes) if steps else nullcontext():
                if now.finish or not (following or now.results):
                    if verdict := begun.finish(text=now.text, usage=now.usage):
                        return verdict
                elif following and following.lane == now.lane and not (steps or following.steered):
                    turn = begun.next(now.results, usage=now.usage)
                else:
                    begun.end(now.results, usage=now.usage)
    return None


@contextmanager
def _noting_effect(run: Run, turn: RecordedTurn, step: Step, lanes: dict[str, Lane]) -> Iterator[None]:
    """Compare the lane with how its previous turn left it, which `lanes` remembers."""
    if turn.steered or turn.lane not in lanes:
        lanes[turn.lane] = run.snapshot().lanes[turn.lane]
    try:
        yield
    finally:
        snapshot = run.snapshot()
        step.effect = _effect(lanes[turn.lane], snapshot, turn.lane)
        lanes[turn.lane] = snapshot.lanes[turn.lane]


def _effect(before: Lane, run: Snapshot, name: str) -> Effect:
    lane, outcome = run.lanes[name], run.verdict and run.verdict.outcome
    if outcome == Outcome.STUCK or lane.stopped or lane.nothing_new > before.nothing_new:
        return "stale"
    if lane.finished:
        return "answer"
    if outcome:  # a stopping turn is judged only as far as its stop
        return "over budget"
    return "stale" if lane.no_progress > before.no_progress else "wait" if lane.waits else "progress"


def _annotate(run: Run, turns: list[RecordedTurn], steps: list[Step]) -> None:
    by_lane: dict[str | None, list[Step]] = defaultdict(list)
    for turn, step in zip(turns, steps, strict=True):
        by_lane[turn.lane].append(step)
    for event in run.events():
        if event.turn and event.kind != EventKind.TERMINATED:
            step = by_lane[event.lane][event.turn - 1]
            if event.kind == EventKind.ADVICE:
                step.advice.append(str(event.reason))
            elif event.kind in (EventKind.WARNING, EventKind.WARNING_CLEARED):
                step.warnings.append(f"{event.reason}{'' if event.kind == EventKind.WARNING else ' cleared'}")
