"""Define an agent's turn, with an approval step, and a lead that fans out to sub-agents under one budget."""

from typing import Any, cast

import redis

from guard import Lane, Run, ToolResult, Turn
from guard.integrations.celery import End, Finish, Pause, Started, TurnTask
from workers import approvals, transcripts
from workers.app import LEASE, app, guard
from workers.model import Call, Message, ProviderError, call_model
from workers.tools import NEED_APPROVAL, run_tool

OPTIONS: dict[str, Any] = {
    "base": TurnTask,
    "guard": guard,
    "lease": LEASE,
    "autoretry_for": (ProviderError,),
    "retry_backoff": True,
    "postpone_for": (redis.ConnectionError, redis.TimeoutError),  # the transcript store is away
}


def agent_turn(turn: Turn, prompt: str) -> End | Pause | Finish:
    history = transcripts.load(turn.run_id, turn.checkpoint)
    if history and (waiting := history[-1].get("calls")):
        return _follow_decision(turn, waiting)
    added = _from_user(turn.reminder if history else prompt)
    reply = call_model(history + added)
    turn.charge(reply.usage)  # now, as a tool may crash
    added.append({"role": "assistant", "content": reply.text, "calls": reply.calls})
    if any(name in NEED_APPROVAL for name, _ in reply.calls):
        return Pause(checkpoint=transcripts.save(turn, added))
    results = [run_tool(name, arguments) for name, arguments in reply.calls]
    checkpoint = transcripts.save(turn, added + _from_tools(results))
    return End(results, checkpoint=checkpoint) if results else Finish(checkpoint=checkpoint)


def decide(run: Run, checkpoint: str, is_approved: bool, lane: str = "main") -> Started:
    """Approve or refuse the calls that wait at a paused lane's checkpoint. Any process may call it."""
    approvals.record(run.id, checkpoint, is_approved)
    return agent.resume(run, lane)


def _follow_decision(turn: Turn, calls: list[Call]) -> End | Pause:
    is_approved = approvals.decision(turn.run_id, turn.checkpoint or "")
    if is_approved is None:  # a resume is no approval
        return Pause()
    results = [
        run_tool(name, arguments)
        if is_approved
        else ToolResult(name, arguments, "a person refused this", error="refused")
        for name, arguments in calls
    ]
    return End(results, checkpoint=transcripts.save(turn, _from_tools(results) + _from_user(turn.reminder)))


def _from_user(text: str | None) -> list[Message]:
    return [{"role": "user", "content": text}] if text else []


def _from_tools(results: list[ToolResult]) -> list[Message]:
    return [{"role": "tool", "content": result.result, "error": result.code} for result in results]


def lead_turn(turn: Turn, prompts: dict[str, str]) -> End | Finish:
    """Start a sub-agent in each lane of `prompts`, and collect their answers. It holds no worker meanwhile.

    The run's policy needs `tools={"wait": ToolRule(poll=True)}`, or the waiting looks like a stall.
    """
    run = guard.run(turn.run_id)
    lanes = run.snapshot().lanes
    if turn.number == 1:
        for name, prompt in prompts.items():
            agent.start(run, prompt, lane=name)
    if all(name in lanes and (lanes[name].finished or lanes[name].stopped) for name in prompts):
        answers = {name: _answer(run.id, lanes[name]) for name in prompts}
        summary = "\n".join(f"{name}: {answer}" for name, answer in answers.items())
        return Finish(checkpoint=transcripts.save(turn, [{"role": "assistant", "content": summary}]))
    progress = ToolResult("wait", {}, {name: lanes[name].turn for name in prompts if name in lanes})
    checkpoint = transcripts.save(turn, [{"role": "assistant", "content": "", "calls": [("wait", {})]}])
    return End([progress], checkpoint=checkpoint, delay=min(turn.number, LEASE))


def _answer(run_id: str, lane: Lane) -> str:
    if lane.stopped:
        return f"stuck/{lane.stopped}"
    return str(transcripts.load(run_id, lane.checkpoint)[-1]["content"])


agent = cast(TurnTask, app.task(agent_turn, **OPTIONS))
lead = cast(TurnTask, app.task(lead_turn, **OPTIONS))
