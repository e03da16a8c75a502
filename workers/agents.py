"""An agent's turn, and a lead that fans out to sub-agents under one budget."""

from typing import Any, cast

import redis

from guard import ToolResult, Turn
from guard.integrations.celery import End, Finish, TurnTask
from workers import transcripts
from workers.app import LEASE, app, guard
from workers.model import Message, ProviderError, call_model
from workers.tools import run_tool

OPTIONS: dict[str, Any] = {
    "base": TurnTask,
    "guard": guard,
    "lease": LEASE,
    "autoretry_for": (ProviderError,),
    "retry_backoff": True,
    "postpone_for": (redis.ConnectionError, redis.TimeoutError),  # the transcript store is away
}


def agent_turn(turn: Turn, prompt: str) -> End | Finish:
    history = transcripts.load(turn.run_id, turn.checkpoint)
    news = turn.reminder if history else prompt
    added: list[Message] = [{"role": "user", "content": news}] if news else []
    reply = call_model(history + added)
    turn.charge(reply.usage)  # now, as a tool may crash
    results = [run_tool(name, arguments) for name, arguments in reply.calls]
    added.append({"role": "assistant", "content": reply.text, "calls": reply.calls})
    added += [{"role": "tool", "content": result.result, "error": result.code} for result in results]
    checkpoint = transcripts.save(turn, added)
    return End(results, checkpoint=checkpoint) if results else Finish(checkpoint=checkpoint)


def lead_turn(turn: Turn, prompts: dict[str, str]) -> End | Finish:
    """Start a sub-agent in each lane of `prompts`, and collect their answers. It holds no worker meanwhile.

    The run's policy needs `tools={"wait": ToolRule(poll=True)}`, or the waiting looks like a stall.
    """
    run = guard.run(turn.run_id)
    lanes = run.snapshot().lanes
    if turn.number == 1:
        for name, prompt in prompts.items():
            agent.start(run, prompt, lane=name)
    if all(name in lanes and lanes[name].finished for name in prompts):
        answers = {name: transcripts.load(run.id, lanes[name].checkpoint)[-1]["content"] for name in prompts}
        summary = "\n".join(f"{name}: {answer}" for name, answer in answers.items())
        return Finish(checkpoint=transcripts.save(turn, [{"role": "assistant", "content": summary}]))
    progress = ToolResult("wait", {}, {name: lanes[name].turn for name in prompts if name in lanes})
    checkpoint = transcripts.save(turn, [{"role": "assistant", "content": "", "calls": [("wait", {})]}])
    return End([progress], checkpoint=checkpoint, delay=min(turn.number, LEASE))


agent = cast(TurnTask, app.task(agent_turn, **OPTIONS))
lead = cast(TurnTask, app.task(lead_turn, **OPTIONS))
