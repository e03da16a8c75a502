"""Tells a model's own usage from what it passes on, as a router does. LangChain links no call to another."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from uuid import UUID
from weakref import WeakValueDictionary

from guard.integrations.langchain._messages import ReplyUsage

MAX_DEPTH = 8


@dataclass
class _Call:
    id: UUID
    outer: "list[_Call]"
    inner_tokens: list[int] = field(default_factory=list)


_latest: ContextVar[_Call | None] = ContextVar("turnguard_model_call", default=None)
_open: WeakValueDictionary[UUID, _Call] = WeakValueDictionary()  # a cancelled call may never end


def start_call(call_id: UUID) -> None:
    latest = _latest.get()
    outer = [call for call in [latest, *latest.outer] if call.id in _open] if latest else []
    _open[call_id] = call = _Call(call_id, outer[:MAX_DEPTH])
    _latest.set(call)


def end_call(call_id: UUID, replies: list[ReplyUsage]) -> list[ReplyUsage]:
    """Return the replies to charge, which are none if they only repeat the usage of inner calls."""
    if not (call := _open.pop(call_id, None)):
        return replies
    usages = [reply.usage for reply in replies if reply.usage]
    tokens = sum(usage.get("input_tokens", 0) + usage.get("output_tokens", 0) for usage in usages)
    if call.inner_tokens and tokens in (0, sum(call.inner_tokens), *call.inner_tokens):
        return []
    for outer in call.outer:
        outer.inner_tokens.append(tokens)
    return replies
