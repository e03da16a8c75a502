"""Builds a recorded run from one JSON value, in any of the known formats."""

from typing import Any

from guard import ToolResult, Usage, is_reminder
from guard.limits import ID_BYTES, checked_text
from guard.replay import _messages
from guard.replay._recorded import RecordedRun, RecordedTurn, content, objects

NOT_A_RUN = "a run must be a list of messages, or an object with messages, steps or turns"


def is_run(value: object) -> bool:
    return isinstance(value, list) or (
        isinstance(value, dict) and bool({"turns", "steps", "messages"} & value.keys())
    )


def recorded_run(record: Any, place: str, source: str, error_prefixes: tuple[str, ...]) -> RecordedRun:
    """Builds the run, or raises a `ValueError` or `TypeError` that says what is wrong with the record."""
    if isinstance(record, list):
        record = {"messages": record}
    try:
        if record.get("messages") is not None:
            turns = _messages.turns_of(objects(record["messages"], "messages"))
        elif record.get("steps") is not None:
            turns = _atif_turns(objects(record["steps"], "steps"), record.get("agent"))
        elif record.get("turns") is not None:
            turns = list(map(_native_turn, objects(record["turns"], "turns")))
        else:
            raise ValueError("its messages, steps or turns are null")
    except KeyError as missing:
        raise ValueError(f"a step, turn or call has no {missing}") from None

    for result in (result for turn in turns for result in turn.results) if error_prefixes else ():
        if isinstance(result.result, str) and result.result.lstrip().startswith(error_prefixes):
            result.error = result.error or True
    id = next((record[name] for name in ("id", "session_id") if record.get(name) is not None), place)
    return RecordedRun(str(id), str(record.get("source") or source), _flag(record, "success"), turns)


def _flag(record: dict[str, Any], name: str) -> bool | None:
    if not isinstance(value := record.get(name), bool | None):
        raise ValueError(f"{name} must be true, false or null, not {value!r:.40}")
    return value


def _native_turn(turn: dict[str, Any]) -> RecordedTurn:
    """Builds a turn from turnguard's own format, which lists calls with their results."""
    results = list(map(_native_result, objects(turn["calls"], "calls")))
    usage = Usage(turn.get("tokens") or 0, cost=turn.get("cost"))
    lane, text = turn.get("lane"), turn.get("text")
    lane = "main" if lane is None else checked_text("lane", lane, ID_BYTES)
    if not isinstance(text, str | None):
        raise ValueError(f"text must be a string, not {text!r:.40}")
    if (finish := bool(_flag(turn, "finish"))) and results:
        raise ValueError("a turn with finish is an answer, so it can have no calls")
    return RecordedTurn(results, usage, bool(_flag(turn, "steered")), lane, finish, text)


def _native_result(call: dict[str, Any]) -> ToolResult:
    outcome = call["tool"], call.get("arguments"), call.get("result"), call.get("error")
    return ToolResult(*outcome, seconds=call.get("seconds"), progress=_flag(call, "progress"))


def _atif_turns(steps: list[dict[str, Any]], agent: object) -> list[RecordedTurn]:
    turns: list[RecordedTurn] = []
    is_steered = False
    model = agent.get("model_name") if isinstance(agent, dict) else None
    for step in steps:
        source = str(step["source"]).lower()
        if source == "user":
            is_steered |= bool(turns) and not is_reminder(content(step.get("message")))
        elif source == "agent" and not step.get("is_copied_context"):
            turns.append(RecordedTurn(_atif_results(step), _atif_usage(step, model), is_steered))
            is_steered = False
        elif source not in ("agent", "system"):
            raise ValueError(f"{source!r} is not a known source of a step")
    return turns


def _atif_usage(step: dict[str, Any], model: str | None) -> Usage:
    """A step's metrics have the names of a chat completion's usage, with any others under `extra`."""
    [metrics] = objects([step.get("metrics") or {}], "a step's metrics")
    [extra] = objects([metrics.get("extra") or {}], "a step's extra metrics")
    usage = {**extra, **metrics, "prompt_tokens": metrics.get("prompt_tokens") or 0}
    return Usage.of({"usage": usage}, model=step.get("model_name") or model, cost=metrics.get("cost_usd"))


def _atif_results(step: dict[str, Any]) -> list[ToolResult]:
    calls = objects(step.get("tool_calls"), "tool_calls")
    [observation] = objects([step.get("observation") or {}], "a step's observation")
    outputs: dict[str | None, list[object]] = {None: [], **{call["tool_call_id"]: [] for call in calls}}
    if len(outputs) <= len(calls):
        raise ValueError("two calls of one step have the same id, so their results can't be paired")
    for result in objects(observation.get("results"), "results"):
        if (id := result.get("source_call_id")) not in outputs:
            raise ValueError(f"the result for {id!r} answers no call")
        outputs[id].append(content(result.get("content")))
    results = []
    for call in calls:
        # A result that names no call, such as a terminal's screen, is what all the step's calls saw.
        seen = outputs[call["tool_call_id"]] or outputs[None]
        results.append(
            ToolResult(call["function_name"], call.get("arguments"), seen[0] if len(seen) == 1 else seen)
        )
    return results
