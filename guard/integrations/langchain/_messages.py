"""Reads LangChain's messages, and stamps each reply with its place in a run."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, UsageMetadata

from guard import ToolResult, Usage, is_reminder
from guard.integrations._core import (
    Admission,
    Bill,
    HistoryTail,
    Scope,
    TokenCounts,
    current_scope,
    make_mark,
)

STAMP = "turnguard"
"""This key of a response's metadata is checkpointed with it, and never sent to a provider."""


def tail(messages: Sequence[BaseMessage]) -> tuple[AIMessage, Sequence[BaseMessage]]:
    """Return the last response, which is empty if there is none, and the messages after it."""
    for index in reversed(range(len(messages))):
        if isinstance(reply := messages[index], AIMessage):
            return reply, messages[index + 1 :]
    return AIMessage(""), ()


def add_stamp(
    messages: Sequence[BaseMessage], admission: Admission, position: int, is_structured: bool
) -> str:
    """Stamp the reply among a model call's `messages`, and return its mark."""
    reply, rest = tail(messages)
    name = make_mark(position, [reply.id or "", *(call["id"] or "" for call in reply.tool_calls)])
    stamp: dict[str, Any] = {"run": admission.run_id, "lane": admission.lane, "mark": name}
    if rest and not is_structured:
        stamp["refused"] = list(_outcomes(rest))  # structured output that did not fit its schema
    reply.response_metadata = {**reply.response_metadata, STAMP: stamp}
    return name


def stamp_of(reply: AIMessage) -> dict[str, Any] | None:
    return reply.response_metadata.get(STAMP)


def read_history(messages: Sequence[BaseMessage]) -> tuple[Scope, str | None, HistoryTail]:
    """Return the scope of the next model call, the run that the messages were in, and their tail."""
    scope, (reply, rest) = current_scope(), tail(messages)
    stamp = stamp_of(reply)
    if not stamp or (scope.run_id and (scope.run_id, scope.lane) != (stamp["run"], stamp["lane"])):
        return scope, None, HistoryTail()
    is_steered = any(isinstance(each, HumanMessage) and not is_reminder(each.content) for each in rest)
    results = list(_results(reply, _outcomes(rest), stamp.get("refused", ())))
    return scope._replace(lane=stamp["lane"]), stamp["run"], HistoryTail(stamp["mark"], results, is_steered)


def _outcomes(messages: Sequence[BaseMessage]) -> dict[str | None, ToolMessage]:
    return {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}


def _results(
    reply: AIMessage, outcomes: dict[str | None, ToolMessage], refused: Sequence[str]
) -> Iterator[ToolResult]:
    for call in reply.tool_calls:
        if outcome := outcomes.get(call["id"]):
            code = "invalid_arguments" if call["id"] in refused else _code(call["name"], outcome)
            yield ToolResult(call["name"], call["args"], outcome.content, code)
    for unparsed in reply.invalid_tool_calls:
        yield ToolResult(unparsed.get("name") or "", unparsed.get("args"), None, "invalid_arguments")


def _code(tool: str, outcome: ToolMessage) -> str | None:
    """Return a result's error code. Only the wording tells LangChain's refusals from a tool's errors."""
    if outcome.status != "error":
        return None
    if outcome.text.startswith(f"Error: {tool} is not a valid tool"):
        return "unknown_tool"
    if outcome.text.startswith(f"Error invoking tool '{tool}' with kwargs"):
        return "invalid_arguments"
    return "tool_error"


class ReplyUsage(NamedTuple):
    """Holds a reply's usage and model until it is charged. Only then is the usage validated."""

    usage: UsageMetadata | None
    model: str

    @classmethod
    def of(cls, reply: AIMessage) -> "ReplyUsage":
        metadata = reply.response_metadata
        return cls(reply.usage_metadata, metadata.get("model_name") or metadata.get("model") or "")

    def bill(self) -> Bill:
        return _spent(self.usage), [self.model]


def _spent(usage: UsageMetadata | None) -> Usage | None:
    """Convert LangChain's usage, which names cached tokens by tier or by lifetime."""
    if not usage:
        return None
    if usage.get("total_cost") == 0:  # how it marks a reply from its own cache
        return Usage(cost=0)
    details: dict[str, Any] = {kind: n for kind, n in (usage.get("input_token_details") or {}).items() if n}
    read = sum(n for kind, n in details.items() if kind.endswith("cache_read"))
    written = details.get("cache_creation") or sum(n for k, n in details.items() if k.startswith("ephemeral"))
    return TokenCounts(usage["input_tokens"], usage["output_tokens"], read, written).usage()


def turn_to_finish(messages: Sequence[BaseMessage]) -> tuple[str, str, str] | None:
    """Return the run, lane and mark of the answer, or `None` if the agent ended without one."""
    reply, rest = tail(messages)
    stamp = stamp_of(reply)
    if not stamp or (reply.invalid_tool_calls and not reply.tool_calls):
        return None
    if not reply.usage_metadata and reply.text.startswith("Model call failed after "):
        return None  # `ModelRetryMiddleware` gave up
    return None if rest and not _outcomes(rest) else (stamp["run"], stamp["lane"], stamp["mark"])
