"""Play the demo's runs, and print their turns."""

import secrets
import time
from collections.abc import Callable
from typing import NamedTuple

from guard import Policy, Run, Snapshot, ToolRule
from guard.integrations.celery import TurnTask
from workers import tenants, transcripts
from workers.agents import agent, decide, lead
from workers.app import guard


class Scene(NamedTuple):
    title: str
    task: TurnTask
    argument: object
    policy: Policy
    on_pause: Callable[[Run, Snapshot], None] | None = None


def _approve(run: Run, paused: Snapshot) -> None:
    print("   The demo approves, as a person would.\n", flush=True)
    decide(run, paused.lanes["main"].checkpoint or "", is_approved=True)


def _raise_limit(run: Run, paused: Snapshot) -> None:
    tenant = paused.labels["tenant"]
    budget = guard.budget(tenants.BUDGET, tenant).status()
    print(f"   Tenant {tenant} has spent {budget.tokens:,} of today's {budget.max_tokens:,} tokens.")
    print("   The demo raises its limit to 5,000, as an operator would.\n", flush=True)
    tenants.raise_limit(tenant, 5_000)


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
    Scene("An approval: a refund waits for a person", agent, "Refund order-7", Policy(), _approve),
    Scene(
        "A shared budget: a tenant runs out, waits, and goes on",
        agent,
        "Explain invoices",
        tenants.policy(daily_tokens=1_000),
        _raise_limit,
    ),
]


def play() -> None:
    for number, scene in enumerate(SCENES, start=1):
        print(f"\n{number}. {scene.title}\n", flush=True)
        name = secrets.token_hex(4)
        run = guard.start(f"demo-{name}", scene.policy, {"tenant": f"acme-{name}"})
        started = scene.task.start(run, scene.argument)
        if scene.on_pause:
            scene.on_pause(run, _await_pause(run))
        verdict = started.wait(timeout=60)
        _print_turns(run.snapshot())
        print(f"\n   => {verdict} after {verdict.turns} turns and {verdict.tokens:,} tokens", flush=True)


def _await_pause(run: Run) -> Snapshot:
    deadline = time.monotonic() + 60
    while not (snapshot := run.snapshot()).paused:
        if time.monotonic() > deadline:
            raise TimeoutError(f"run {run.id} did not pause")
        time.sleep(0.05)
    lane = snapshot.lanes["main"]
    print(f"   Paused after turn {lane.turn}: it holds no worker, has no message, and its clock stands.")
    return snapshot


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
    reply = next((message for message in step.messages if message["role"] == "assistant"), None)
    if reply is None:
        return f"decided: {step.messages[0]['content']}"
    calls = [" ".join([name, *map(str, arguments.values())]) for name, arguments in reply.get("calls", ())]
    errors = [f"({message['error']})" for message in step.messages if message.get("error")]
    return " ".join(calls + errors) or f'answers "{reply["content"]}"'
