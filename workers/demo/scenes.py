"""The demo's runs, and how they are printed."""

import secrets
from typing import NamedTuple

from guard import Policy, Snapshot, ToolRule
from guard.integrations.celery import TurnTask
from workers import transcripts
from workers.agents import agent, lead
from workers.app import guard


class Scene(NamedTuple):
    title: str
    task: TurnTask
    argument: object
    policy: Policy


SCENES = [
    Scene("A healthy run: each turn learns something new", agent, "Explain billing", Policy()),
    Scene("A stall: the agent reads A, B, A, B and learns nothing", agent, "Find the timeout", Policy()),
    Scene(
        "One root cause: each write is new, and each is denied (50 turns allowed)",
        agent,
        "Publish the site",
        Policy(max_turns=50),
    ),
    Scene(
        "A fan-out: three sub-agents share one budget of 6,000 tokens",
        lead,
        {name: f"Audit {name}" for name in ("api", "db", "web")},
        Policy(max_tokens=6_000, tools={"wait": ToolRule(poll=True)}),
    ),
]


def play() -> None:
    for number, scene in enumerate(SCENES, start=1):
        print(f"\n{number}. {scene.title}\n", flush=True)
        run = guard.start(f"demo-{secrets.token_hex(4)}", scene.policy)
        verdict = scene.task.start(run, scene.argument).wait(timeout=60)
        _print_turns(run.snapshot())
        print(f"\n   => {verdict} after {verdict.turns} turns and {verdict.tokens:,} tokens", flush=True)


def _print_turns(run: Snapshot) -> None:
    steps = {(step.number, step.lane): step for step in transcripts.steps(run.id).values()}
    turns = [(number + 1, name) for name, lane in run.lanes.items() for number in range(lane.turn)]
    rows = [("lane", "turn", "worker", "action", "reminder given")]
    for number, lane in sorted(turns, key=lambda turn: (turn[1] != "main", turn)):
        if step := steps.get((number, lane)):
            worker = step.worker.removeprefix("celery@").removesuffix("@demo")
            rows.append((lane, str(number), worker, _action(step), ", ".join(step.advice)))
        else:
            rows.append((lane, str(number), "-", "stopped before its tools ran", ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ", "  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


def _action(step: transcripts.Step) -> str:
    reply = next(message for message in step.messages if message["role"] == "assistant")
    calls = [" ".join([name, *map(str, arguments.values())]) for name, arguments in reply.get("calls", ())]
    errors = [f"({message['error']})" for message in step.messages if message.get("error")]
    return " ".join(calls + errors) or f'answers "{reply["content"]}"'
