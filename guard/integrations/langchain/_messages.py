"""Reads LangChain's messages, and stamps each reply with its place in a run."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from guard import ToolResult, is_reminder
from guard.integrations._core import LANE_STUCK, Admission, Bookmark, HistoryTail, is_lane_stuck

STAMP = "turnguard"
"""This key of a response's metadata is checkpointed with it, and never sent to a provider."""


def tail(messages: Sequence[BaseMessage]) -> tuple[AIMessage, Sequence[BaseMessage]]:
    """Return the last response, which is empty if there is none, and the messages after it."""
    for index in reversed(range(len(messages))):
        if isinstance(reply := messages[index], AIMessage):
            return reply, messages[index + 1 :]
    return AIMessage(""), ()


def add_stamp(messages: Sequence[BaseMessage], admission: Admission, is_structured: bool) -> None:
    """Stamp the reply among a model call's `messages`."""
    reply, rest = tail(messages)
    stamp: dict[str, Any] = {"run": admission.run_id, "lane": admission.lane, "token": admission.turn.token}
    if rest and not is_structured:
        stamp["refused"] = list(outcomes(rest))  # structured output that did not fit its schema
    reply.response_metadata = {**reply.response_metadata, STAMP: stamp}


def bookmark_of(messages: Sequence[BaseMessage]) -> Bookmark | None:
    """Return the place of the last reply, if it has one."""
    stamp = tail(messages)[0].response_metadata.get(STAMP)
    return Bookmark(stamp["run"], stamp["lane"], stamp.get("token")) if stamp else None


def read_history(messages: Sequence[BaseMessage]) -> HistoryTail:
    reply, rest = tail(messages)
    stamp = reply.response_metadata.get(STAMP, {})
    is_steered = any(isinstance(each, HumanMessage) and not is_reminder(each.content) for each in rest)
    results = list(_results(reply, outcomes(rest), stamp.get("refused", ())))
    return HistoryTail(results, is_steered, stamp.get("mark"))


def outcomes(messages: Sequence[BaseMessage]) -> dict[str | None, ToolMessage]:
    return {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}


def _results(
    reply: AIMessage, answers: dict[str | None, ToolMessage], refused: Sequence[str]
) -> Iterator[ToolResult]:
    for call in reply.tool_calls:
        if outcome := answers.get(call["id"]):
            code = "invalid_arguments" if call["id"] in refused else _code(call["name"], outcome)
            yield ToolResult(call["name"], call["args"], outcome.content, code)
    for unparsed in reply.invalid_tool_calls:
        yield ToolResult(unparsed.get("name") or "", unparsed.get("args"), None, "invalid_arguments")


def _code(tool: str, outcome: ToolMessage) -> str | None:
    """Return a result's error code. Only the wording tells LangChain's refusals from a tool's errors."""
    if outcome.status != "error":
        return None
    if is_lane_stuck(outcome.content):
        return LANE_STUCK
    if outcome.text.startswith(f"Error: {tool} is not a valid tool"):
        return "unknown_tool"
    if outcome.text.startswith(f"Error invoking tool '{tool}' with kwargs"):
        return "invalid_arguments"
    return "tool_error"


def has_answer(messages: Sequence[BaseMessage]) -> bool:
    """Say whether an agent has ended on its model's answer, or on a tool that returns directly."""
    reply, rest = tail(messages)
    if STAMP not in reply.response_metadata or (reply.invalid_tool_calls and not reply.tool_calls):
        return False
    if not reply.usage_metadata and reply.text.startswith("Model call failed after "):
        return False  # `ModelRetryMiddleware` gave up
    return not rest or bool(outcomes(rest))
