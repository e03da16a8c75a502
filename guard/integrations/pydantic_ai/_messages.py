"""Reads the end of a message history, and keeps the guard's note in each response."""

from collections import deque
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from pydantic_ai.messages import ModelMessage, ModelRequestPart, ModelResponse, ToolReturnPart, UserPromptPart

from guard import ToolResult, is_reminder
from guard.integrations._core import LANE_STUCK, Bookmark, HistoryTail, Scope, is_lane_stuck

_KEY = "turnguard"
_CODES = {
    "validation_error": "invalid_arguments",
    "unknown_tool": "unknown_tool",
    "unavailable_tool": "unknown_tool",
    "denied": "denied",
    "interrupted": "interrupted",
}


class Note(TypedDict):
    """Travels in a response's metadata, so that any process can go on from the messages alone."""

    run_id: str
    lane: str
    token: NotRequired[str | None]
    mark: NotRequired[str]
    """Release 0.1 saved this in place of a token."""
    raised: list[str]
    """These calls raised, as a hook may pass the exception off as a result."""
    attached: list[str]
    """These calls are followed by their `ToolReturn.content`, which looks like a person's message."""


def add_note(response: ModelResponse, saved: Bookmark) -> Note:
    note = Note(run_id=saved.run_id, lane=saved.lane, token=saved.token, raised=[], attached=[])
    response.metadata = {**(response.metadata or {}), _KEY: note}
    return note


def inherited_note(messages: Sequence[ModelMessage], scope: Scope) -> Note | None:
    """Return the last response's note, unless the messages belong to another run or lane.

    They do when a tool hands its own messages to a sub-agent.
    """
    response, _ = tail(messages)
    note: Note | None = (response.metadata or {}).get(_KEY) if response else None
    return note if note and scope.owns(bookmark(note)) else None


def bookmark(note: Note) -> Bookmark:
    return Bookmark(note["run_id"], note["lane"], note.get("token"))


def continued(sent: Sequence[ModelMessage]) -> ModelResponse | None:
    """Return the suspended response that a request goes on with, if it does."""
    return sent[-1] if sent and isinstance(sent[-1], ModelResponse) else None


def tail(messages: Sequence[ModelMessage]) -> tuple[ModelResponse | None, list[ModelRequestPart]]:
    """Return the last response and the parts that follow it."""
    parts: list[ModelRequestPart] = []
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            return message, parts
        parts[:0] = message.parts
    return None, parts


def read_history(messages: Sequence[ModelMessage], note: Note | None) -> HistoryTail:
    if note is None:
        return HistoryTail()
    response, parts = tail(messages)
    arguments = {call.tool_call_id: call.args for call in response.tool_calls} if response else {}
    said = deque(p.content for p in parts if isinstance(p, UserPromptPart) and not is_reminder(p.content))
    results = [paused_work(response)] if response and response.state == "suspended" else []
    for part in parts:
        if isinstance(part, ToolReturnPart) and part.outcome != "skipped":
            call_id = part.tool_call_id
            result = (part.content, said.popleft()) if said and call_id in note["attached"] else part.content
            failed = part.outcome != "success" or call_id in note["raised"]
            error = _CODES.get(part.retry.cause if part.retry else part.outcome, failed)
            if failed and is_lane_stuck(part.content):
                error = LANE_STUCK
            results.append(ToolResult(part.tool_name, arguments.get(call_id), result, error))
    return HistoryTail(results, bool(said), note.get("mark"))


def paused_work(response: ModelResponse) -> ToolResult:
    """Return what a paused reply holds as its turn's evidence, since the provider has run its tools."""
    work = [getattr(part, "args", None) or getattr(part, "content", None) for part in response.parts]
    return ToolResult("pause_turn", work, None)
