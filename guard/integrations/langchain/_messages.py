"""Reads LangChain's messages, and stamps each reply with its place in a run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from guard import ToolResult, is_reminder
from guard.integrations._core import LANE_STUCK, Admission, Bookmark, HistoryTail, is_lane_stuck
from guard.providers.langchain import read_message, result_content
from guard.providers.message import TOOL_ERROR

STAMP = "turnguard"
"""This key of a message's `response_metadata` is checkpointed with it, and never sent to a provider."""


class ToolStamp(TypedDict):
    seconds: float
    code: NotRequired[str]
    attached: NotRequired[str]
    """This is a digest of the messages that the tool has added after its result."""
    whole: NotRequired[str]
    """This is a digest of the result, where the message holds only a stub."""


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


def stamp_as_added(message: object) -> None:
    """Note in a message in the user's role that no person has written it."""
    if isinstance(message, HumanMessage):
        message.response_metadata = {**message.response_metadata, STAMP: {"added": True}}


def bookmark_of(messages: Sequence[BaseMessage]) -> Bookmark | None:
    """Return the place of the last reply, if it has one."""
    stamp = tail(messages)[0].response_metadata.get(STAMP)
    return Bookmark(stamp["run"], stamp["lane"], stamp.get("token")) if stamp else None


def read_history(
    messages: Sequence[BaseMessage], added: Sequence[object] = (), contents: Mapping[str, object] = {}
) -> HistoryTail:
    """Read what follows the last reply.

    `added` is the content of each message that the graph's own nodes have written in the user's role, and
    `contents` is what each call returned, as far as this process knows them.
    """
    reply, rest = tail(messages)
    stamp = reply.response_metadata.get(STAMP, {})
    said = (each for each in rest if isinstance(each, HumanMessage) and STAMP not in each.response_metadata)
    is_steered = any(not is_reminder(each.content) and each.content not in added for each in said)
    results = list(_results(reply, outcomes(rest), stamp.get("refused", ()), contents))
    return HistoryTail(results, is_steered, stamp.get("mark"))


def outcomes(messages: Sequence[BaseMessage]) -> dict[str | None, ToolMessage]:
    return {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}


def _results(
    reply: AIMessage,
    answers: dict[str | None, ToolMessage],
    refused: Sequence[str],
    contents: Mapping[str, object],
) -> Iterator[ToolResult]:
    for call in reply.tool_calls:
        if outcome := answers.get(call["id"]):
            stamp = outcome.response_metadata.get(STAMP, {})
            code = "invalid_arguments" if call["id"] in refused else _code(outcome)
            result = result_content(outcome.content)
            if "whole" in stamp:
                result = result_content(contents.get(outcome.tool_call_id)) or (result, stamp["whole"])
            if "attached" in stamp:
                result = result, stamp["attached"]
            yield ToolResult(call["name"], call["args"], result, code, seconds=stamp.get("seconds"))
    for unparsed in reply.invalid_tool_calls:
        yield ToolResult(unparsed.get("name") or "", unparsed.get("args"), None, "invalid_arguments")


def _code(outcome: ToolMessage) -> str | None:
    """Return a result's error code: the reader's, unless the guard knows more of a tool's own error."""
    code = read_message(outcome).results[0].error if outcome.status == "error" else None
    if code != TOOL_ERROR:
        return code
    if is_lane_stuck(outcome.content):
        return LANE_STUCK
    return str(outcome.response_metadata.get(STAMP, {}).get("code", code))


def has_answer(messages: Sequence[BaseMessage]) -> bool:
    """Say whether an agent has ended on its model's answer, or on a tool that returns directly."""
    reply, rest = tail(messages)
    if STAMP not in reply.response_metadata or (reply.invalid_tool_calls and not reply.tool_calls):
        return False
    if not reply.usage_metadata and reply.text.startswith("Model call failed after "):
        return False  # `ModelRetryMiddleware` gave up
    return not rest or bool(outcomes(rest))


def answer(messages: Sequence[BaseMessage]) -> object:
    """Return what an agent that has an answer has ended on."""
    reply, rest = tail(messages)
    return [result_content(each.content) for each in outcomes(rest).values()] or str(reply.text)
