"""Read a trajectory in ATIF, the Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from guard import ToolResult, Usage, is_reminder
from guard.providers.message import Message, flattened, prose
from guard.replay._recorded import RecordedTurn, an_object, mark_answers, objects
from guard.replay._unread import sign_of_calls

UNNAMED_TOOL = "(unnamed)"

type Fields = dict[str, Any]


def turns(trajectory: Fields) -> list[RecordedTurn]:
    found = mark_answers(list(_turns(trajectory, "main", count(1))))
    if not found:
        raise ValueError("it has no step of an agent")
    if not any(turn.results for turn in found):
        for step in trajectory["steps"]:
            message = Message("user" if step["source"] == "user" else "model", prose(step.get("message")))
            if doubt := sign_of_calls(message, step):
                raise ValueError(doubt)
    return found


def _turns(trajectory: Fields, lane: str, numbers: Iterator[int]) -> Iterator[RecordedTurn]:
    """Yield an agent's turns. A sub-agent's come before the turn that has its result, or else the last."""
    model = agent.get("model_name") if isinstance(agent := trajectory.get("agent"), dict) else None
    children = objects(trajectory.get("subagent_trajectories"), "subagent_trajectories")
    waiting = {child.get("trajectory_id") or index: child for index, child in enumerate(children)}
    if len(waiting) < len(children):
        raise ValueError("two sub-agents have the same trajectory_id")

    def turns_of(ids: list[object]) -> Iterator[RecordedTurn]:
        for child in filter(None, (waiting.pop(id, None) for id in ids)):
            yield from _turns(child, f"agent-{next(numbers)}", numbers)

    steps = objects(trajectory["steps"], "steps")
    last = next((step for step in reversed(steps) if _is_turn(step)), None)
    has_begun = is_steered = False
    for step in steps:
        yield from turns_of(list(waiting) if step is last else _subagent_ids(step))
        if _is_turn(step):
            results = _results(step)
            text = None if results else prose(step.get("message"))
            yield RecordedTurn(results, _usage(step, model), is_steered, lane, text=text)
            has_begun, is_steered = True, False
        elif _source(step) == "user":
            is_steered |= has_begun and not is_reminder(prose(step.get("message")))
    yield from turns_of(list(waiting))


def _source(step: Fields) -> str:
    if (source := str(step["source"]).lower()) not in ("agent", "user", "system"):
        raise ValueError(f"{source!r:.60} is not a known source of a step")
    return source


def _is_turn(step: Fields) -> bool:
    return _source(step) == "agent" and not step.get("is_copied_context")


def _observed(step: Fields) -> list[Fields]:
    return objects(an_object(step.get("observation"), "an observation").get("results"), "results")


def _subagent_ids(step: Fields) -> list[object]:
    key = "subagent_trajectory_ref"
    return [ref.get("trajectory_id") for result in _observed(step) for ref in objects(result.get(key), key)]


def _usage(step: Fields, model: str | None) -> Usage:
    """Read a step's metrics, which are named as in a chat completion, with any others under `extra`."""
    metrics = an_object(step.get("metrics"), "a step's metrics")
    extra = an_object(metrics.get("extra"), "a step's extra metrics")
    usage = {**extra, **metrics, "prompt_tokens": metrics.get("prompt_tokens") or 0}
    return Usage.of({"usage": usage}, model=step.get("model_name") or model, cost=metrics.get("cost_usd"))


def _results(step: Fields) -> list[ToolResult]:
    calls, observed = objects(step.get("tool_calls"), "tool_calls"), _observed(step)
    if observed and not calls:  # the call is somewhere in the message
        seen = [flattened(result.get("content")) for result in observed]
        return [_result(UNNAMED_TOOL, step.get("message"), seen)]
    outputs: dict[str | None, list[object]] = {None: [], **{call["tool_call_id"]: [] for call in calls}}
    if len(outputs) <= len(calls):
        raise ValueError("two calls of one step have the same id, so their results can't be paired")
    for result in observed:
        if (id := result.get("source_call_id")) not in outputs:
            raise ValueError(f"the result for {id!r:.80} answers no call")
        outputs[id].append(flattened(result.get("content")))
    # A result that names no call, such as a terminal's screen, is what all the step's calls saw.
    return [
        _result(call["function_name"], call.get("arguments"), outputs[call["tool_call_id"]] or outputs[None])
        for call in calls
    ]


def _result(tool: str, arguments: object, seen: list[object]) -> ToolResult:
    return ToolResult(tool, arguments, seen[0] if len(seen) == 1 else seen)
