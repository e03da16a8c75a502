"""Read turnguard's own format, which lists each turn's calls with their results."""

from typing import Any

from guard import ToolResult, Usage
from guard.limits import ID_BYTES, checked_count, checked_text
from guard.replay._recorded import RecordedTurn, flag, objects


def turns(record: dict[str, Any]) -> list[RecordedTurn]:
    return list(map(_turn, objects(record["turns"], "turns")))


def _turn(turn: dict[str, Any]) -> RecordedTurn:
    results = list(map(_result, objects(turn["calls"], "calls")))
    tokens, lane, text = turn.get("tokens") or 0, turn.get("lane"), turn.get("text")
    if isinstance(tokens, float) and tokens.is_integer():  # as data frames write it
        tokens = int(tokens)
    usage = Usage(checked_count("tokens", tokens), cost=turn.get("cost"))
    lane = "main" if lane is None else checked_text("lane", lane, ID_BYTES)
    if not isinstance(text, str | None):
        raise ValueError(f"text must be a string, not {text!r:.40}")
    if (finish := bool(flag(turn, "finish"))) and results:
        raise ValueError("a turn with finish is an answer, so it can have no calls")
    return RecordedTurn(results, usage, bool(flag(turn, "steered")), lane, finish, text)


def _result(call: dict[str, Any]) -> ToolResult:
    outcome = call["tool"], call.get("arguments"), call.get("result"), call.get("error")
    return ToolResult(*outcome, seconds=call.get("seconds"), progress=flag(call, "progress"))
