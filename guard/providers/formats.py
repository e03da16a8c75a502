"""List the formats, and hand each reply or message to the one that reads it."""

from collections.abc import Sequence
from typing import Protocol

from guard.providers import (
    anthropic,
    bedrock,
    cohere,
    gemini,
    langchain,
    openai_agents,
    openai_chat,
    openai_responses,
    opentelemetry,
    pydantic_ai,
)
from guard.providers.bill import Bill
from guard.providers.message import Call, Message, Reply


class Format(Protocol):
    """What the module of each shape has. Replies and events are objects or dicts."""

    def is_reply(self, reply: object) -> bool: ...

    def bill(self, reply: object) -> Bill: ...


class StreamFormat(Format, Protocol):
    def is_event(self, event: object) -> bool: ...

    def assemble(self, events: Sequence[object]) -> object:
        """Join a stream's events into a reply, as far as its bill needs."""


class MessageFormat(Protocol):
    def is_message(self, message: object) -> bool: ...

    def read_message(self, message: object) -> Message:
        """Raise `ValueError` for calls or results that are not understood."""


class ChatFormat(StreamFormat, MessageFormat, Protocol):
    """A format in which users write loops of their own. What it makes has the types of `like`."""

    def read_reply(self, reply: object) -> Reply | None:
        """Return `None` for a reply of another format."""

    def whole_reply(self, events: Sequence[object]) -> object:
        """Join a stream's events into the reply that the call would have returned without streaming."""

    def user_message(self, words: str, like: object = None) -> object: ...

    def failed_results(self, calls: Sequence[Call], words: str, like: object = None) -> list[object]:
        """Return the messages that fail these calls, of the reply whose items are `like`."""


# Several shapes share field names, so the more distinctive come first.
STREAM_FORMATS: tuple[StreamFormat, ...] = (
    langchain,
    gemini,
    openai_chat,
    openai_responses,
    anthropic,
    bedrock,
    cohere,
)
FORMATS: list[Format] = [pydantic_ai, openai_agents, *STREAM_FORMATS]
MESSAGE_FORMATS: dict[str, MessageFormat] = {
    "pydantic_ai": pydantic_ai,
    "langchain": langchain,
    "opentelemetry": opentelemetry,
    "gemini": gemini,
    "anthropic": anthropic,
    "bedrock": bedrock,
    "openai_responses": openai_responses,
    "openai_chat": openai_chat,
}
CHAT_FORMATS: dict[str, ChatFormat] = {
    "openai_chat": openai_chat,
    "openai_responses": openai_responses,
    "bedrock": bedrock,
    "langchain": langchain,
    "gemini": gemini,
    "anthropic": anthropic,
}


def format_of(message: object) -> str | None:
    """Name a message's format. Plain text under a role, which several share, is "openai_chat"."""
    return next((name for name, format in MESSAGE_FORMATS.items() if format.is_message(message)), None)


def read_message(message: object, format: str | None = None) -> Message:
    """Read a message as an object or a dict, or raise `ValueError`. `format` is for one that shows none."""
    if isinstance(message, str):
        return Message("user", message)
    if not (name := format_of(message) or format):
        shape = list(message) if isinstance(message, dict) else type(message).__name__
        raise ValueError(f"a message of an unknown format: {shape!r:.80}")
    return MESSAGE_FORMATS[name].read_message(message)


def read_bill(reply: object) -> Bill:
    """Return what a reply, or a list of a stream's events, says it is billed for."""
    if not isinstance(reply, list | tuple):
        for format in FORMATS:
            if format.is_reply(reply):
                return format.bill(reply)
    events = reply if isinstance(reply, list | tuple) else [reply]
    for event in events:
        for stream in STREAM_FORMATS:
            if stream.is_event(event):
                return stream.bill(stream.assemble(events))
    return Bill()


def whole_reply(events: Sequence[object]) -> object:
    """Join a stream's events into a reply, or return `None` if they are of no known format."""
    for event in events:
        for format in CHAT_FORMATS.values():
            if format.is_event(event):
                return format.whole_reply(events)
    return None
