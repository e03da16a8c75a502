"""Reads the replies of model APIs and agent frameworks into plain data, with one module for each shape."""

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
    pydantic_ai,
)
from guard.providers.bill import Bill


class Format(Protocol):
    """What the module of each shape has. Replies and events are objects or dicts."""

    def is_reply(self, reply: object) -> bool: ...

    def bill(self, reply: object) -> Bill: ...


class StreamFormat(Format, Protocol):
    def is_event(self, event: object) -> bool: ...

    def assemble(self, events: Sequence[object]) -> object:
        """Join a stream's events into a reply, as far as its bill needs."""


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
