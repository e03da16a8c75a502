"""Read what a loop hands over: the model's reply, and the messages that follow it."""

from collections.abc import Sequence
from typing import NamedTuple

from guard._loop.stops import NOT_RUN
from guard._models.reminders import is_reminder
from guard._models.results import ToolResult
from guard.limits import LEASE_SECONDS
from guard.providers import CHAT_FORMATS, MESSAGE_FORMATS
from guard.providers.message import TOOL_ERROR, Call, Message, Reply, Result, Stop
from guard.providers.transcript import Exchange, WithMedia, last_exchange


class ModelReply(NamedTuple):
    """Hold a reply in the terms that all formats share."""

    format: str
    items: Sequence[object] = ()
    pieces: Sequence[Message] = ()
    stop: Stop | None = None
    fault: str = ""

    @classmethod
    def of(cls, reply: object) -> ModelReply | None:
        for name, format in CHAT_FORMATS.items():
            if found := format.read_reply(reply):
                return cls._read(name, found)
        return None

    @classmethod
    def _read(cls, name: str, reply: Reply) -> ModelReply:
        try:
            read = [MESSAGE_FORMATS[name].read_message(item) for item in reply.items]
        except ValueError as error:
            return cls(name, fault=f"this reply can't be read: {error}")
        pieces = [it._replace(role="model", joins_last=True) for it in read if it.role != "other"]
        return cls(name, reply.items, pieces, reply.stop, reply.fault)

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @property
    def open_calls(self) -> list[Call]:
        """The calls that the loop owes a result."""
        if not any(piece.results for piece in self.pieces):  # nearly always
            return [call for piece in self.pieces for call in piece.calls if not call.by_server]
        pairs = last_exchange(self.pieces).pairs
        return [pair.call for pair in pairs if not (pair.result or pair.call.by_server)]

    @property
    def is_answer(self) -> bool:
        return self.stop in ("done", None) and not self.fault and not self.open_calls

    def closed(self) -> list[object]:
        """Return its messages, and a result for each open call, so that a provider would accept them."""
        calls = self.open_calls
        failed = CHAT_FORMATS[self.format].failed_results(calls, NOT_RUN, self.items) if calls else []
        return [*self.items, *failed]


def has_reply(news: Sequence[Message]) -> bool:
    return bool(news) and news[0].role == "model"


def is_steered(prompts: Sequence[Message]) -> bool:
    return any(prompt.role == "user" and not is_reminder(prompt.text) for prompt in prompts)


def tool_results(
    exchange: Exchange, error_prefixes: tuple[str, ...], seconds: float | None
) -> list[ToolResult]:
    """Return the outcomes of a reply's calls. Those that the loop ran share the `seconds`."""
    ran = sum(1 for pair in exchange.pairs if pair.result and not pair.call.by_server)
    each = None if seconds is None or not ran else min(max(0, seconds / ran), LEASE_SECONDS)
    results = []
    for pair in exchange.pairs:
        call, result = pair.call, pair.result
        if result:
            error = result.error or (TOOL_ERROR if _starts_with(result, error_prefixes) else None)
            took = None if call.by_server else each
            results.append(ToolResult(call.tool, call.arguments, result.content, error, seconds=took))
        elif call.by_server:  # a paused reply has only begun it
            results.append(ToolResult(call.tool, call.arguments, None))
    return results


def _starts_with(result: Result, prefixes: tuple[str, ...]) -> bool:
    content = result.content.content if isinstance(result.content, WithMedia) else result.content
    if isinstance(content, dict) and len(content) == 1:  # Gemini takes no bare text
        [content] = content.values()
    return isinstance(content, str) and content.startswith(prefixes)
