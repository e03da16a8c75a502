"""Follows each model call from start to end, and finds what it spent itself.

A model may pass on the reply of another, as a router does, and LangChain links no call to another.
"""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import LLMResult
from langchain_core.utils.utils import LC_ID_PREFIX

from guard import Usage
from guard.integrations._core import Charge
from guard.integrations._core.wire import Wire

MAX_DEPTH = 8


class Unpaid(NamedTuple):
    """Holds a reply until it is charged. Only then is it read, as it may belong to no guarded agent."""

    reply: object
    request: object = ()
    model: str | None = None
    """This is the model that was asked for, in case the reply names none."""
    retries: int = 0

    def charge(self) -> Charge:
        if isinstance(usage := self.reply, Usage):
            return Charge(usage if usage.model else replace(usage, model=self.model), retries=self.retries)
        return Charge(Usage.of_call(self.reply, self.request, model=self.model), retries=self.retries)


@dataclass(eq=False)
class ModelCall:
    """Holds what is known of one call of a model while it is open."""

    caller: Any
    request: object
    model: str | None
    is_guarded: bool
    is_batched: bool
    wire: Wire = field(default_factory=Wire)
    chunks: list[AIMessageChunk] = field(default_factory=list)
    deltas: list[Any] = field(default_factory=list)
    """These are what a stream of protocol events has in place of chunks."""
    inner: list[AIMessage] = field(default_factory=list)
    """This holds the replies and the chunks of the calls that began while it was open."""
    outer: list[ModelCall] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return self.wire.is_open

    def start(self) -> None:
        if latest := _latest.get():
            self.outer = [call for call in [latest, *latest.outer] if call.is_open][:MAX_DEPTH]
        _latest.set(self)

    def note_chunk(self, chunk: AIMessageChunk) -> None:
        self.chunks.append(chunk)
        self._show_outer(chunk)

    def end(self, result: LLMResult) -> list[Unpaid]:
        """Return the usage that the provider sent, or else the reply if it is the call's own."""
        # A call that asks for several choices repeats its usage in each.
        first = result.generations[0][0] if result.generations and result.generations[0] else None
        if not isinstance(reply := getattr(first, "message", None), AIMessage):
            return self._unpaid(self._completion(first.text if first else "", result.llm_output or {}))
        self._show_outer(reply)
        return self._unpaid(self._heard() or ([] if self._passes_on(reply) else [reply]))

    def fail(self) -> list[Unpaid]:
        """Return what was billed all the same: part of a stream, or a reply that could not be parsed."""
        if self.chunks:
            return self._unpaid([] if self._relays_stream() else [add_ai_message_chunks(*self.chunks)])
        if self.deltas or (self.wire.replies and not self._heard()):
            parts = (str(value) for delta in self.deltas for key, value in delta.items() if key != "type")
            return self._unpaid([AIMessage("".join(parts))])
        return self._unpaid(self._heard())

    def close(self) -> None:
        """Let go of the messages, as the context keeps its latest call."""
        self.wire.close()
        self.request, self.chunks, self.deltas, self.inner = (), [], [], []
        self.outer = [call for call in self.outer if call.is_open]

    def _heard(self) -> list[Usage]:
        """Return the usages on the wire that count their input, as the others need an estimate."""
        return [usage for usage in self.wire.usages() if usage.tokens > usage.output_tokens]

    def _unpaid(self, replies: Sequence[object]) -> list[Unpaid]:
        unpaid = [Unpaid(reply, self.request if _lacks_input(reply) else (), self.model) for reply in replies]
        if not (self.wire.retries or self.wire.unanswered):
            return unpaid
        usages = [each.charge().usage for each in unpaid]
        charges = self.wire.charges(usages, lambda: Usage.of_call(None, self.request, model=self.model))
        return [Unpaid(charge.usage, retries=charge.retries) for charge in charges]

    def _completion(self, text: str, output: dict[str, Any]) -> list[object]:
        """Return the reply of a text completion model. The first of a batch has the usage of all."""
        if usage := output.get("token_usage"):
            return [{"usage": usage, "model": output.get("model_name")}]
        is_counted = self.is_batched and usage is not None and "model_name" in output
        return [] if is_counted or self.inner else [AIMessage(text)]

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


def _lacks_input(reply: object) -> bool:
    return not (getattr(reply, "usage_metadata", None) or {}).get("input_tokens")


def guarded_call() -> ModelCall | None:
    """Return the model call that began last in this context, if it is open and is charged to a run."""
    call = _latest.get()
    return call if call and call.is_open and call.is_guarded else None


_latest: ContextVar[ModelCall | None] = ContextVar("turnguard_model_call", default=None)
