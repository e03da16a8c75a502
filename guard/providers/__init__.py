"""Reads the messages of model APIs and agent frameworks into plain data, with one module for each shape."""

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
from guard.providers.message import Message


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


def format_of(message: object) -> str | None:
    """Name a message's format. Plain text under a role, which several share, is "openai_chat"."""
    return next((name for name, format in MESSAGE_FORMATS.items() if format.is_message(message)), None)


def read_message(message: object) -> Message:
    """Read a message of any format, as an object or a dict, or raise `ValueError`."""
    if isinstance(message, str):
        return Message("user", message)
    if not (name := format_of(message)):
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
