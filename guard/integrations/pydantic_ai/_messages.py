"""Reads the end of a message history, and keeps the guard's note in each response."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any, NotRequired, TypedDict

from pydantic_ai.messages import ModelMessage, ModelRequestPart, ModelResponse, UserPromptPart

from guard import ToolResult, is_reminder
from guard.integrations._core import (
    LANE_STUCK,
    Bookmark,
    HistoryTail,
    Scope,
    digest,
    failure_code,
    is_lane_stuck,
)
from guard.providers.message import TOOL_ERROR
from guard.providers.pydantic_ai import read_message, read_result

_KEY = "turnguard"


class CallNote(TypedDict, total=False):
    seconds: float
    code: str
    """This is the call's code if it has failed."""
    enqueued: str
    """This is a digest of what the tool has enqueued, which is part of its result."""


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
    calls: NotRequired[dict[str, CallNote]]
    added: NotRequired[int]
    """So many messages in the user's role followed the response when its invocation paused."""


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
    arguments = {call.id: call.arguments for call in read_message(response).calls} if response else {}
    said = deque(prompts(parts))
    results = [paused_work(response)] if response and response.state == "suspended" else []
    for call_id, content, error, tool, _ in filter(None, map(read_result, parts)):
        result = (content, said.popleft()) if said and call_id in note["attached"] else content
        call = note.get("calls", {}).get(call_id, {})
        if "enqueued" in call:
            result = result, call["enqueued"]
        if error == TOOL_ERROR or (not error and call_id in note["raised"]):
            error = LANE_STUCK if is_lane_stuck(content) else call.get("code", TOOL_ERROR)
        results.append(ToolResult(tool, arguments.get(call_id), result, error, seconds=call.get("seconds")))
    return HistoryTail(results, bool(said) and len(prompts(parts)) > note.get("added", 0), note.get("mark"))


def prompts(parts: Sequence[ModelRequestPart]) -> list[object]:
    """Return what is said in the user's role, but for the guard's reminders."""
    return [p.content for p in parts if isinstance(p, UserPromptPart) and not is_reminder(p.content)]


@contextmanager
def noting_call(note: Note | None, call_id: str, queue: Sequence[Any]) -> Iterator[None]:
    """Note how long a tool takes, what it raises, and what it adds to the `queue` of pending messages."""
    call = note_of_call(note, call_id)
    started, earlier = monotonic(), {pending.enqueue_id for pending in queue}
    try:
        yield
    except Exception as error:
        call.setdefault("code", failure_code(error))
        raise
    finally:
        call["seconds"] = round(monotonic() - started, 3)
        new = (
            message for pending in queue if pending.enqueue_id not in earlier for message in pending.messages
        )
        if contents := [getattr(part, "content", None) for message in new for part in message.parts]:
            call["enqueued"] = digest(contents)


def note_of_call(note: Note | None, call_id: str) -> CallNote:
    return note.setdefault("calls", {}).setdefault(call_id, {}) if note else {}


def paused_work(response: ModelResponse) -> ToolResult:
    """Return what a paused reply holds as its turn's evidence, since the provider has run its tools."""
    work = [getattr(part, "args", None) or getattr(part, "content", None) for part in response.parts]
    return ToolResult("pause_turn", work, None)
