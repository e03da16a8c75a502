"""Follows each model call from start to end, and finds what it spent itself.

A model may pass on the reply of another, as a router does, and LangChain links no call to another.
"""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import LLMResult
from langchain_core.utils.utils import LC_ID_PREFIX

from guard import Usage
from guard.integrations._core import Charge

MAX_DEPTH = 8


class Unpaid(NamedTuple):
    """Holds a reply until it is charged. Only then is it read, as it may belong to no guarded agent."""

    reply: Any
    request: object = ()
    model: str | None = None
    """This is the model that was asked for, if the reply names none."""

    @classmethod
    def of(cls, reply: AIMessage, request: object, model: str | None) -> Unpaid:
        has_input = reply.usage_metadata and reply.usage_metadata.get("input_tokens")
        has_model = reply.response_metadata.get("model_name") or reply.response_metadata.get("model")
        return cls(reply, () if has_input else request, None if has_model else model)

    def charge(self) -> Charge:
        if usage := getattr(self.reply, "usage_metadata", None):
            details = usage.get("input_token_details") or {}
            read = sum(n for kind, n in details.items() if kind.endswith("cache_read"))
            written = details.get("cache_creation") or sum(n for k, n in details.items() if "ephemeral" in k)
            output = max(usage["output_tokens"], usage["total_tokens"] - usage["input_tokens"])
            model = self.model or self.reply.response_metadata.get("model_name")
            return Charge(Usage(usage["input_tokens"] - read - written, output, read, written, model=model))
        return Charge(Usage.of_call(self.reply, self.request, model=self.model))


@dataclass(eq=False)
class ModelCall:
    caller: Any
    request: object
    model: str | None
    is_guarded: bool
    is_batched: bool
    is_open: bool = True
    chunks: list[AIMessageChunk] = field(default_factory=list)
    deltas: list[Any] = field(default_factory=list)
    """These are what a stream of protocol events has in place of chunks."""
    inner: list[AIMessage] = field(default_factory=list)
    """This holds the replies and the chunks of the calls that began while it was open."""
    outer: list[ModelCall] = field(default_factory=list)

    def start(self) -> None:
        if latest := _latest.get():
            self.outer = [call for call in [latest, *latest.outer] if call.is_open][:MAX_DEPTH]
        _latest.set(self)

    def note_chunk(self, chunk: AIMessageChunk) -> None:
        self.chunks.append(chunk)
        self._show_outer(chunk)

    def end(self, result: LLMResult) -> list[Unpaid]:
        """Return the reply to charge, if it is the call's own."""
        # A call that asks for several choices repeats its usage in each.
        first = result.generations[0][0] if result.generations and result.generations[0] else None
        if not isinstance(reply := getattr(first, "message", None), AIMessage):
            return self._completion(first.text if first else "", result.llm_output or {})
        self._show_outer(reply)
        is_cached = reply.usage_metadata and reply.usage_metadata.get("total_cost") == 0
        return [] if is_cached or self._passes_on(reply) else [Unpaid.of(reply, self.request, self.model)]

    def fail(self, result: LLMResult | None = None) -> list[Unpaid]:
        """Return what was billed all the same: a reply that could not be parsed, or part of a stream."""
        for choices in result.generations if result else ():
            for choice in choices:
                body = getattr(choice, "message", AIMessage("")).response_metadata.get("body")
                if isinstance(body, dict) and body.get("usage"):
                    return [Unpaid(body, self.request)]
        if self.chunks and not self._relays_stream():
            return [Unpaid.of(add_ai_message_chunks(*self.chunks), self.request, self.model)]
        if self.deltas and not self.chunks:
            text = "".join(
                str(value) for delta in self.deltas for key, value in delta.items() if key != "type"
            )
            return [Unpaid(AIMessage(text), self.request, self.model)]
        return []

    def close(self) -> None:
        """Let go of the messages, as the context keeps its latest call."""
        self.is_open, self.request, self.chunks, self.deltas, self.inner = False, (), [], [], []
        self.outer = [call for call in self.outer if call.is_open]

    def _completion(self, text: str, output: dict[str, Any]) -> list[Unpaid]:
        """Return the reply of a text completion model. The first of a batch has the usage of all."""
        if usage := output.get("token_usage"):
            return [Unpaid({"usage": usage}, self.request, output.get("model_name") or self.model)]
        is_counted = self.is_batched and usage is not None and "model_name" in output
        return [] if is_counted or self.inner else [Unpaid(AIMessage(text), self.request, self.model)]

    def _show_outer(self, message: AIMessage) -> None:
        for outer in self.outer:
            if outer.is_open:
                outer.inner.append(message)

    def _passes_on(self, reply: AIMessage) -> bool:
        if not self.inner:
            return False
        if self._relays_stream() or is_among(reply, self.inner):
            return True
        # Beside a stream or a batch, other calls begin that are not made by this one.
        return not (reply.usage_metadata or self.chunks or self.deltas or self.is_batched)

    def _relays_stream(self) -> bool:
        return not set(map(id, self.inner)).isdisjoint(map(id, self.chunks))


def is_among(reply: AIMessage, others: Iterable[AIMessage]) -> bool:
    """Say whether a reply is one of the others, or a copy. Of ids, only LangChain's own are unique."""
    usage, is_unique = reply.usage_metadata, (reply.id or "").startswith(LC_ID_PREFIX)
    return any(
        each is reply or (usage and each.usage_metadata is usage) or (is_unique and each.id == reply.id)
        for each in others
    )


def is_call_guarded() -> bool:
    """Say whether the model call that began last, in this context, is charged to a run."""
    call = _latest.get()
    return bool(call and call.is_open and call.is_guarded)


_latest: ContextVar[ModelCall | None] = ContextVar("turnguard_model_call", default=None)
